// Average and max pooling of 8-bit or 16-bit codes, signed or not. A code q stands for
// scale * (q - zero_point). Over the cells of a window that lie in the image,
//
//   average:  S = sum of (q - zero_point),   D = the number of cells counted
//   max:      S = (max of q) - zero_point,   D = 1
//   out = clamp(out_zero_point + round(S * scale / (D * out_scale)))
//
// The quotient is exact and is rounded once. Results are the same on every CPU and thread count.
#pragma once

#include <cstdint>
#include <optional>
#include <variant>

#include "sylvite/context.h"
#include "sylvite/view.h"
#include "sylvite/window.h"

namespace sylvite {

/// The order of the axes of the input and the output. NHWC is the faster.
enum class PoolLayout : uint8_t { nchw, nhwc };

/// The limit on the height times the width of a pooling window, in taps.
inline constexpr int64_t max_pool_cells = int64_t{1} << 24;

/// Scales are positive, finite and not subnormal. Zero points are codes of the array's type.
struct Quantization {
  float scale = 1;
  int64_t zero_point = 0;
  std::optional<float> out_scale = {};         ///< The input's by default.
  std::optional<int64_t> out_zero_point = {};  ///< The input's by default.
};

/// The form of Arm Compute Library's Requantize32: the offsets are the zero points, and
/// scale / out_scale is exactly multiplier * 2^(shift - 31).
struct FixedPointQuantization {
  int64_t input_offset = 0;
  int64_t output_offset = 0;
  int32_t multiplier = 0;  ///< Positive. It must be given.
  int32_t shift = 0;       ///< To the left if positive, to the right if negative.
};

/// Output codes. Both ends are included.
struct Clamp {
  int64_t lowest, highest;
};

enum class Rounding : uint8_t {
  /// Ties go to the even integer, before the output's zero point is added.
  nearest_even,
  /// TFLite's average: that of the codes themselves, with ties away from code 0. As in TFLite, the
  /// quantization must not change and padding must not be counted.
  tflite,
};

struct PoolOptions {
  /// The whole image by default, which is global pooling.
  std::optional<Size2d> kernel_size = {};
  /// The kernel size by default.
  std::optional<Size2d> stride = {};
  /// Smaller than the kernel's span. Padding is real 0 in an average, and never wins a max.
  Padding padding = 0;
  /// Adds a last window that overhangs the padded image, if it starts before the image ends.
  bool ceil_mode = false;
  /// Whether D counts padding. It never counts the overhang of ceil_mode. Averages only.
  bool count_include_pad = true;
  std::variant<Quantization, FixedPointQuantization> quantization = {};
  std::optional<Clamp> clamp = {};
  /// A max takes only the default.
  Rounding rounding = Rounding::nearest_even;
  /// The step between taps. An average takes only 1. A window whose taps all miss the image holds
  /// the type's lowest code, as in PyTorch.
  Size2d dilation = 1;
  /// Takes the place of D in an average. It is not 0, and at most max_extent in size.
  std::optional<int64_t> divisor_override = {};
};

/// The shape of the output. The two differ only in the name that their errors give.
Shape avg_pool2d_shape(const Shape& x, PoolLayout layout, const PoolOptions& options = {});
Shape max_pool2d_shape(const Shape& x, PoolLayout layout, const PoolOptions& options = {});

/// `x` and `out` have the same type and layout. They have rank 4, or rank 3 with no batch axis.
void avg_pool2d(const AnyConstView& x, const AnyView& out, PoolLayout layout,
                const PoolOptions& options = {}, const Context& context = {});

/// Takes the same arrays as avg_pool2d.
void max_pool2d(const AnyConstView& x, const AnyView& out, PoolLayout layout,
                const PoolOptions& options = {}, const Context& context = {});

}  // namespace sylvite
