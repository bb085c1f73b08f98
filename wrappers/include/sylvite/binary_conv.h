// Convolution of images of +1 and -1 with filters of +1 and -1, both held as bits. It is exact.
//
// Images are [N, H, W, packed_words(C)], as pack_bits makes of NHWC: each pixel starts a word, and
// channel c is bit c % 32 of word c / 32. Spare bits of inputs are ignored, and those of outputs
// are 0. With the geometry of window.h, filter o of group g gives
//
//   dot[n][y][x][o] = sum over ky, kx and c < C / groups of
//                     image[n][tap ky of y][tap kx of x][g * C / groups + c] * filter[o][ky][kx][c]
//
// A dense layer is a 1x1 filter on 1x1 images, or a filter as large as the image. On the CPU a
// call on one thread allocates nothing while a filter has at most max_stack_depth bits or, in
// a depthwise layer, 128 taps. Those too count once for each cell of a fused pool.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "sylvite/binary_gemm.h"
#include "sylvite/context.h"
#include "sylvite/view.h"
#include "sylvite/window.h"

namespace sylvite {

using BitImages = View<const uint32_t, 4>;

/// The limit on the height times the width of the pooling window of ConvThresholds.
inline constexpr int64_t max_fused_pool_cells = 64;

/// Counted with the channels of a tap rounded up to 8, and once for each cell of a fused pool.
inline constexpr int64_t max_stack_depth = int64_t{1} << 18;

struct BinaryConvOptions {
  Size2d stride = 1;
  Size2d dilation = 1;
  Padding padding = 0;
  /// What the padding holds: 0, +1 or -1.
  int64_t pad_value = 0;
  /// Divides both the channels and the filters.
  int64_t groups = 1;
};

/// A layer's filters and geometry, prepared once for images of any size. It serves every CPU
/// context, or if a CUDA context made it, that device. It is immutable, so copies share their
/// memory and any threads may use it.
class BinaryFilters {
 public:
  /// `filters` is [O, KH, KW, packed_words(channels / groups)], as pack_bits makes of OHWI, and is
  /// copied. `channels` is C, that of the images. A filter has at most max_depth weights.
  BinaryFilters(const View<const uint32_t, 4>& filters, int64_t channels,
                const BinaryConvOptions& options = {}, const Context& context = {});
  // A move would leave filters without their weights.
  BinaryFilters(const BinaryFilters&) = default;
  BinaryFilters& operator=(const BinaryFilters&) = default;
  ~BinaryFilters() = default;

  [[nodiscard]] int64_t outputs() const;
  [[nodiscard]] int64_t channels() const;
  [[nodiscard]] Size2d kernel_size() const;
  [[nodiscard]] const BinaryConvOptions& options() const;
  /// The memory that the prepared weights take.
  [[nodiscard]] int64_t bytes() const;
  [[nodiscard]] Memory memory() const;
  [[nodiscard]] int device() const;

  /// Writes the constructor's `filters` with zero spare bits, a form that is safe to store. Both
  /// must be in host memory.
  void copy_to(const View<uint32_t, 4>& out) const;

 private:
  friend struct FilterLayout;

  std::shared_ptr<const struct FilterLayout> layout_;
};

/// [N, OH, OW, O], the shape of the int32 and float outputs. Throws if `x` does not fit `filters`.
BitImages::Extents binary_conv2d_shape(const BitImages& x, const BinaryFilters& filters);

/// [N, OH / pool.y, OW / pool.x, packed_words(O)], the shape of the thresholded output.
BitImages::Extents binary_conv2d_bits_shape(const BitImages& x, const BinaryFilters& filters,
                                            Size2d pool = 1);

/// out = dot.
void binary_conv2d(const BitImages& x, const BinaryFilters& filters, const View<int32_t, 4>& out,
                   const Context& context = {});

struct ConvFloatOutput {
  std::optional<View<const float, 1>> scale = std::nullopt;  ///< [O]
  std::optional<View<const float, 1>> bias = std::nullopt;   ///< [O]
  /// The shape of the output. It may be the output itself, but must not otherwise overlap it.
  std::optional<View<const float, 4>> residual = std::nullopt;
};

/// out = ((dot * scale[o]) + bias[o]) + residual, each step rounded to float and absent ones
/// skipped.
void binary_conv2d(const BitImages& x, const BinaryFilters& filters, const View<float, 4>& out,
                   const ConvFloatOutput& output = {}, const Context& context = {});

struct ConvThresholds {
  View<const int32_t, 1> thresholds;  ///< [O]
  /// [packed_words(O)]: a bit for each filter, set where a negative scale reverses the comparison.
  std::optional<View<const uint32_t, 1>> flip = std::nullopt;
  /// Max pooling of the dot products, before the threshold. Windows of this size lie side by side,
  /// and rows and columns that fill no window are dropped. Without a flip, that equals pooling the
  /// bits. To pool a flipped filter's bits, negate it, use -1 - threshold, and clear its flip.
  Size2d pool = 1;
};

/// Bit o of out = (max of dot over the pool's window > thresholds[o]) xor flip[o]: the next
/// layer's input.
void binary_conv2d(const BitImages& x, const BinaryFilters& filters, const View<uint32_t, 4>& out,
                   const ConvThresholds& output, const Context& context = {});

/// Writes the `thresholds` and `flip` with which binary_conv2d gives the bit
/// gain[o] * dot + offset[o] > 0, or >= 0 if `zero_is_positive`: a batch norm and then a sign. For
/// every dot, it is the bit that double arithmetic gives. `gain` and `offset` are [O] and must be
/// finite. It runs on the CPU only.
void sign_thresholds(const View<const double, 1>& gain, const View<const double, 1>& offset,
                     const View<int32_t, 1>& thresholds, const View<uint32_t, 1>& flip,
                     bool zero_is_positive = false, const Context& context = {});

/// [N, OH, OW, words]. The window's padding must be less than its size, and it has no dilation.
BitImages::Extents max_pool_bits_shape(const BitImages& x, const Window& window);

/// The OR of the bits in each window; padding never wins. Channels whose bit is set in `flip`,
/// which has as many words as a pixel, take the AND instead: that is pooling before a reversed
/// threshold. Spare bits are pooled like any others. Note that a Window's stride is 1 unless it is
/// given.
void max_pool_bits(const BitImages& x, const View<uint32_t, 4>& out, const Window& window,
                   const std::optional<View<const uint32_t, 1>>& flip = std::nullopt,
                   const Context& context = {});

}  // namespace sylvite
