#pragma once

#include <cstdint>
#include <string>

#include "sylvite/image_to_tensor.h"
#include "tests/cases/case.h"
#include "tests/cases/guarded_array.h"

namespace sylvite::cases {

/// How the image is cut from its frame.
enum class Framing : uint8_t {
  whole,
  crop,       ///< Without the first two columns.
  no_alpha,   ///< Without the last channel.
  backwards,  ///< With the channels in reverse.
};

struct ImageSpec {
  int64_t batch = 1, height = 1, width = 1, channels = 3;
  ImageOptions options = {};
  Framing framing = Framing::whole;
  Placement in_placement = Placement::at_start, out_placement = Placement::at_start;
  Type type = type_of<uint8_t>;
};

std::string to_string(const ImageSpec& spec);

ImageOptions random_image_options(int64_t channels, Random& random);

/// A small call that resizes, or whose pixels are not bytes.
ImageSpec random_resizing_spec(Random& random);

class ImageToTensorCase : public Case {
 public:
  explicit ImageToTensorCase(const ImageSpec& spec);

  void run(const Context& context) override;
  [[nodiscard]] std::string check(const Context& context) override;
  [[nodiscard]] double work() const override;

 private:
  ImageSpec spec_;
  GuardedArray frame_, out_;
};

}  // namespace sylvite::cases
