// Quaternion convolutions and their gradients. A quaternion is four floats (r, i, j, k), and
//
//   x is [N][H][W][CI][4]      y is [N][OH][OW][CO][4]      w is [KH][KW][CO][CI][4]
//
// in every function. Below, X is x[n][oy * stride - top + ky * dilation][likewise across][ci], or
// the padding outside the image; Y is y[n][oy][ox][co]; W is w[ky][kx][co][ci]; and * is the
// Hamilton product. OH and OW follow from H and W as in window.h.
//
// Outputs are overwritten, and must not overlap an input. Results do not depend on the number of
// threads, but their last bits may differ between instruction sets and devices.
#pragma once

#include <algorithm>
#include <cstdint>

#include "sylvite/context.h"
#include "sylvite/view.h"
#include "sylvite/window.h"

namespace sylvite {

using Quaternions = View<const float, 5>;
using MutableQuaternions = View<float, 5>;

/// The limit on the height times the width of the kernel.
inline constexpr int64_t max_quaternion_taps = int64_t{1} << 20;

/// The limit on the size of each array on a GPU, which is 32 GB.
inline constexpr int64_t max_gpu_quaternions = 2'000'000'000;

enum class WeightSide : uint8_t {
  right,  ///< X * W, as in TensorShader and in the formulas here.
  left,   ///< W * X, as in most PyTorch layers. Swap the factors in every formula.
};

/// The type of the products and sums. docs/quaternions.md bounds the error of each.
enum class Precision : uint8_t { float64, float32 };

/// What the padding of x holds, as in PyTorch. The comments pad a b c by two on the left.
enum class PaddingMode : uint8_t {
  zeros,
  reflect,    ///< c b | a b c. The padding must be smaller than the image.
  replicate,  ///< a a | a b c
  circular,   ///< b c | a b c. The padding must be no larger than the image.
};

/// The padding with which y has the size of x divided by the stride, rounded up. Any odd cell goes
/// after the image.
constexpr Padding same_padding(Size2d kernel_size, Size2d dilation = 1) {
  const auto total = [](int64_t taps, int64_t apart) {
    return (std::clamp<int64_t>(taps, 1, max_extent) - 1) *
           std::clamp<int64_t>(apart, 1, max_extent);
  };
  const int64_t y = total(kernel_size.y, dilation.y), x = total(kernel_size.x, dilation.x);
  return {y / 2, x / 2, y - y / 2, x - x / 2};
}

struct QuaternionOptions {
  Size2d stride = 1;
  Padding padding = 0;
  WeightSide weight_side = WeightSide::right;
  Precision precision = Precision::float64;
  Size2d dilation = 1;
  /// Cuts CI and CO into this many runs, each of which meets only its partner. w then has
  /// CI / groups inputs.
  int64_t groups = 1;
  /// A function that computes x adds what lands on the padding to the pixel that it shows.
  PaddingMode padding_mode = PaddingMode::zeros;
};

/// The shape of y.
Quaternions::Extents quaternion_conv2d_shape(const Quaternions& x, const Quaternions& w,
                                             const QuaternionOptions& options = {});

/// Y = sum of X * W.
void quaternion_conv2d(const Quaternions& x, const Quaternions& w, const MutableQuaternions& out,
                       const QuaternionOptions& options = {}, const Context& context = {});

/// The shape of x, whose images have `input_size`.
Quaternions::Extents quaternion_conv2d_input_grad_shape(const Quaternions& dy, const Quaternions& w,
                                                        Size2d input_size,
                                                        const QuaternionOptions& options = {});

/// X = sum of Y * conj(W), over the windows that cover X.
void quaternion_conv2d_input_grad(const Quaternions& dy, const Quaternions& w,
                                  const MutableQuaternions& out,
                                  const QuaternionOptions& options = {},
                                  const Context& context = {});

/// The shape of x, whose images have `output_size`.
Quaternions::Extents quaternion_conv_transpose2d_shape(const Quaternions& y, const Quaternions& w,
                                                       Size2d output_size,
                                                       const QuaternionOptions& options = {});

/// X = sum of Y * W, over the windows that cover X.
void quaternion_conv_transpose2d(const Quaternions& y, const Quaternions& w,
                                 const MutableQuaternions& out,
                                 const QuaternionOptions& options = {},
                                 const Context& context = {});

/// The shape of y.
Quaternions::Extents quaternion_conv_transpose2d_input_grad_shape(
    const Quaternions& dx, const Quaternions& w, const QuaternionOptions& options = {});

/// Y = sum of X * conj(W).
void quaternion_conv_transpose2d_input_grad(const Quaternions& dx, const Quaternions& w,
                                            const MutableQuaternions& out,
                                            const QuaternionOptions& options = {},
                                            const Context& context = {});

/// The shape of w.
Quaternions::Extents quaternion_conv2d_weight_grad_shape(const Quaternions& x, const Quaternions& y,
                                                         Size2d kernel_size,
                                                         const QuaternionOptions& options = {});

/// W = sum of conj(X) * Y over the batch and the image: the convolution's gradient, with the
/// incoming gradient in y. With `transpose`, W = sum of conj(Y) * X: the transposed convolution's,
/// with the incoming gradient in x.
void quaternion_conv2d_weight_grad(const Quaternions& x, const Quaternions& y,
                                   const MutableQuaternions& out, bool transpose = false,
                                   const QuaternionOptions& options = {},
                                   const Context& context = {});

}  // namespace sylvite
