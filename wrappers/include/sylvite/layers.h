// The layers of a binary network that are not binary, on the CPU. network.h joins them up.
//
// Images are [N, H, W, C]. Every step is rounded, in the order given here, so results are the same
// on every instruction set, thread count and batch size. A NaN reaches every float that depends on
// it. No call allocates, and a CUDA context is refused.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>

#include "sylvite/context.h"
#include "sylvite/view.h"
#include "sylvite/window.h"

namespace sylvite {

/// The limit on the elements of one image, and on the weights of one layer. A convolution's padding
/// counts too, unless its windows skip most of it.
inline constexpr int64_t max_layer_elements = int64_t{1} << 30;

using FloatImages = View<const float, 4>;
/// A row for each pixel or sample, and a column for each channel.
using FloatRows = View<const float, 2>;

/// Padding that follows the image, so that there are ceil(size / stride) windows. Of an odd number
/// of cells, the extra one comes after the image (`upper`) or before it (`lower`).
enum class SamePadding : uint8_t { none, upper, lower };

struct ConvOptions {
  Size2d stride = 1;
  Padding padding = 0;
  Size2d dilation = 1;
  /// Divides both the channels and the filters.
  int64_t groups = 1;
  float pad_value = 0;                   ///< Finite.
  SamePadding same = SamePadding::none;  ///< Any other replaces `padding`.
};

/// Channel c gives the bit (value > levels[c]) xor bit c of `flip`, packed as by pack_bits. A NaN
/// is above no level.
struct Thresholds {
  View<const float, 1> levels;   ///< [C]
  View<const uint32_t, 1> flip;  ///< [packed_words(C)], with spare bits of 0.
};

/// [OH, OW, O], for one `image` [H, W, C] and weights [O, KH, KW, C / groups].
Shape float_conv_shape(const Shape& image, const Shape& weights, const ConvOptions& options = {});

/// A convolution, prepared for images of one size. A dense layer is one on images of one pixel.
/// It is immutable, so copies share their memory and any threads may use it.
///
/// Products are rounded to float, and added in the order of the weights. Up to 256 are added in
/// float. More are added so in runs of 64, whose sums are added in double and then rounded.
class FloatConv {
 public:
  /// With `thresholds`, which need `groups` to be 1, the output is bits. If the weights are then
  /// small integers, such as +1 and -1, images that hold only uint8 or only int8 values take a
  /// faster kernel with the same results. The arrays are copied.
  ///
  /// With thresholds, a `pool` takes the greatest sum in each window before them, passing over any
  /// NaN. Windows lie side by side, and rows and columns that fill none are dropped from OH and OW.
  FloatConv(const Shape& image, const View<const float, 4>& weights,
            const ConvOptions& options = {}, const std::optional<Thresholds>& thresholds = {},
            Size2d pool = 1);
  // A move would leave it without its weights.
  FloatConv(const FloatConv&) = default;
  FloatConv& operator=(const FloatConv&) = default;
  ~FloatConv() = default;

  [[nodiscard]] int64_t scratch_bytes() const;
  /// The memory that the prepared weights take.
  [[nodiscard]] int64_t weight_bytes() const;
  [[nodiscard]] bool has_pixel_kernel() const;

  /// `out` is [N, OH, OW, O] floats, or with thresholds [N, OH, OW, packed_words(O)] uint32 words.
  /// Both arrays are dense. `scratch` has scratch_bytes(), and is aligned as a float is.
  void run(const FloatImages& x, const AnyView& out, std::span<std::byte> scratch,
           const Context& context = {}) const;

 private:
  struct State;

  std::shared_ptr<const State> state_;
};

/// The steps of `pointwise`, in their order. Absent ones are skipped.
struct PointwiseSteps {
  std::optional<View<const float, 1>> scale = std::nullopt;  ///< [C], a factor.
  bool divide = false;                                       ///< Makes the scale a divisor.
  std::optional<View<const float, 1>> bias = std::nullopt;   ///< [C], added.
  std::optional<FloatRows> residual = std::nullopt;          ///< The shape of x, added.
  std::optional<View<const float, 1>> slope = std::nullopt;  ///< [C], a factor where not positive.
  float lowest = -std::numeric_limits<float>::infinity();
  float highest = std::numeric_limits<float>::infinity();
};

/// A batch norm, a residual add, PReLU and a clip or ReLU, in one pass.
void pointwise(const FloatRows& x, const PointwiseSteps& steps, const View<float, 2>& out,
               const Context& context = {});

/// `out` is [rows, packed_words(C)].
void threshold_bits(const FloatRows& x, const Thresholds& thresholds, const View<uint32_t, 2>& out,
                    const Context& context = {});

/// The values of the bytes.
void to_floats(const View<const uint8_t, 2>& x, const View<float, 2>& out,
               const Context& context = {});
void to_floats(const View<const int8_t, 2>& x, const View<float, 2>& out,
               const Context& context = {});

/// Along each row. Each element less the row's greatest is rounded to float, and the rest is right
/// to a few last places. In softmax, a difference below -87.7 gives 0.
void softmax(const FloatRows& x, const View<float, 2>& out, const Context& context = {});
void log_softmax(const FloatRows& x, const View<float, 2>& out, const Context& context = {});

struct PoolWindow {
  /// The whole image by default, which is global pooling.
  std::optional<Size2d> kernel_size = {};
  /// The kernel size by default.
  std::optional<Size2d> stride = {};
  /// Smaller than the kernel on every side. It never wins a max, and is 0 in an average.
  Padding padding = 0;
  /// Adds a last window that overhangs the padded image, if it starts before the image ends.
  bool ceil_mode = false;
  /// Whether an average's divisor counts padding. It never counts the overhang of ceil_mode.
  bool count_include_pad = true;
  SamePadding same = SamePadding::none;  ///< Any other replaces `padding`.
};

/// [OH, OW, C], for one `image` [H, W, C].
Shape float_pool_shape(const Shape& image, const PoolWindow& window = {});

/// A window that holds a NaN gives NaN.
void float_max_pool(const FloatImages& x, const View<float, 4>& out, const PoolWindow& window = {},
                    const Context& context = {});
/// Adds the cells row by row, then divides: in float if the kernel has at most 256 cells, and
/// otherwise in double, which is then rounded.
void float_avg_pool(const FloatImages& x, const View<float, 4>& out, const PoolWindow& window = {},
                    const Context& context = {});

}  // namespace sylvite
