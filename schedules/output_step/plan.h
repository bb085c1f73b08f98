// Finishes a layer of a network: takes each element through the steps that follow the layer, and
// encodes the result for the binary layers that read it.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "generators/output_step/layout.h"
#include "schedules/binary_conv/plan.h"
#include "schedules/layers/plan/conv.h"
#include "schedules/plan/aligned_bytes.h"
#include "sylvite/layers.h"

namespace sylvite::output_step {

struct Step {
  int slot;
  std::vector<float> constants = {};  ///< One for all channels, or one for each.
};

/// The first slot after `earlier` steps that does this, if there is one.
std::optional<int> next_slot(std::span<const Step> earlier, Arithmetic arithmetic);

/// Steps, and the thresholds of each plane of bits, laid out for the kernels.
class Program {
 public:
  /// A row is `pixels` pixels, each of `channels`. With planes, it is one pixel.
  Program(std::span<const Step> steps, std::span<const Thresholds> planes, int64_t channels,
          int64_t pixels = 1);

  [[nodiscard]] uint32_t wanted() const { return wanted_; }
  [[nodiscard]] int64_t width() const { return width_; }
  [[nodiscard]] int64_t planes() const { return planes_; }
  [[nodiscard]] FloatRows constants() const { return {storage_.data<float>(), {rows_, pitch_}}; }
  [[nodiscard]] FloatRows levels() const {
    return {storage_.data<float>() + rows_ * pitch_, {planes_, pitch_}};
  }
  [[nodiscard]] View<const uint32_t, 2> flip() const {
    return {flip_.data(), {planes_, pitch_ / word_bits}};
  }
  [[nodiscard]] int64_t bytes() const { return (rows_ + planes_) * pitch_ * int64_t{sizeof(float)}; }

 private:
  uint32_t wanted_ = 0;
  int64_t width_, pitch_, rows_, planes_;
  AlignedBytes storage_;
  std::vector<uint32_t> flip_;
};

/// The matrices have a row for each pixel. Those that no step reads are empty.
struct Arrays {
  const Program& program;
  /// It may be `first`, `second` or the input. Without data, the floats are only encoded.
  View<float, 2> out;
  FloatRows first = {}, second = {}, factor = {};
  /// The rows that share one of `factor`, as the pixels of an image share a gate.
  int64_t rows_per_factor = 1;
  /// Where each plane of bits goes.
  std::function<View<uint32_t, 2>(int64_t plane)> bits = {};
};

void finish(const FloatRows& x, const Arrays& arrays, const Context& context);

// The rest end convolutions, whose sums are then finished before they are first stored. Any others
// must write their floats, and then finish() them.

bool can_convolve(const layers::ConvPlan& conv);
/// Takes the place of the kernels of a ConvPlan.
void finish_sums(runtime::Call& call, const layers::Product& product, const Arrays& arrays);

bool can_convolve(const FilterLayout& filters);

/// A binary convolution of images of one size.
class BinaryConv {
 public:
  /// It borrows the filters, which can_convolve.
  BinaryConv(const FilterLayout& filters, const WindowAxes& axes);

  [[nodiscard]] int64_t scratch_bytes_per_image() const;
  /// The images are dense. It ignores layer.output.
  void run(const Convolution& layer, const Arrays& arrays, uint32_t* scratch,
           const Context& context) const;

 private:
  /// The ways in which windows overlap the padding along one axis.
  struct Overlaps {
    explicit Overlaps(const WindowAxis<int64_t>& axis, bool matter);

    std::vector<Range> kinds;     ///< The taps that lie in the image.
    std::vector<int32_t> places;  ///< For each position, its kind.
  };

  void find_peaks();
  void pad(const uint32_t* images, int64_t count, uint32_t* copy) const;
  void run_in_place(const Convolution& layer, const Arrays& arrays, uint32_t* scratch,
                    const Context& context) const;

  const FilterLayout* filters_;
  WindowAxes axes_;
  Overlaps down_, across_;
  int64_t words_;  ///< Of a pixel.
  Size2d padded_;
  /// The rest is empty unless the patches can be read in place.
  std::vector<int32_t> depth_offsets_;
  AlignedBytes peaks_;
};

}  // namespace sylvite::output_step
