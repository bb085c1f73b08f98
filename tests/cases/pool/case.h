#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sylvite/pool.h"
#include "tests/cases/case.h"
#include "tests/cases/guarded_array.h"

namespace sylvite::cases {

struct PoolSpec {
  int64_t images = 1, height = 1, width = 1, channels = 1;
  bool is_max = false;
  PoolOptions options = {};
  PoolLayout layout = PoolLayout::nhwc;
  Type type = type_of<uint8_t>;
  Placement placement = Placement::at_start;
  Placement out_placement = Placement::at_start;
  uint64_t seed = 0;

  [[nodiscard]] Shape shape() const {
    return layout == PoolLayout::nhwc ? Shape{images, height, width, channels}
                                      : Shape{images, channels, height, width};
  }
};

std::string to_string(const PoolSpec& spec);

/// Draws all that the geometry and the reduction leave open.
PoolSpec varied(PoolSpec spec, Random& random);

/// Draws an image, a layout and a window. Returns nothing if the window does not fit.
std::optional<PoolSpec> random_pool_geometry(Random& random, int64_t largest_image,
                                             int64_t largest_window);

/// Draws a whole call that has at least one of 16-bit codes, a dilation and a given divisor.
PoolSpec random_pool_with_options(Random& random);

class PoolCase : public Case {
 public:
  /// The input is random, with a bias towards low codes so that maxima differ.
  explicit PoolCase(const PoolSpec& spec);
  /// The input's codes, in the order of its axes, are the results of `next`.
  PoolCase(const PoolSpec& spec, const std::function<int64_t()>& next);

  void run(const Context& context) override;
  [[nodiscard]] std::string check(const Context& context) override;
  [[nodiscard]] double work() const override;

  /// The codes of the output, in the order of its axes.
  [[nodiscard]] std::vector<int64_t> result() const;

 private:
  PoolSpec spec_;
  GuardedArray x_, out_;
};

/// Pools one window for each sum that `rows` by `columns` codes can have. The other fields of
/// `spec` are kept.
std::unique_ptr<PoolCase> case_of_every_sum(PoolSpec spec, int64_t rows, int64_t columns);

}  // namespace sylvite::cases
