#include "sylvite/quaternion.h"
#include "wrappers/python/binding.h"

namespace sylvite::python {
namespace {

/// A Padding, "same" or "valid".
struct NamedPadding : Object {
  [[nodiscard]] Padding around(Size2d kernel_size, Size2d dilation) const {
    if (!nb::isinstance<nb::str>(value)) {
      return to_padding(*this);
    }
    return Choice{*this}.among<Padding>(
        {{"same", same_padding(kernel_size, dilation)}, {"valid", 0}});
  }
};

}  // namespace

template <>
struct Parameter<NamedPadding> {
  static std::string annotation() { return Parameter<Padding>::annotation().append(" | str"); }
  static NamedPadding convert(Call& /*call*/, const Object& argument) { return {argument}; }
};

namespace {

QuaternionOptions options_of(Size2d kernel_size, Size2d stride, const NamedPadding& padding,
                             Size2d dilation, int64_t groups, const Choice& mode,
                             const Choice& side, const Choice& precision) {
  return {
      stride,
      padding.around(kernel_size, dilation),
      side.among<WeightSide>({{"right", WeightSide::right}, {"left", WeightSide::left}}),
      precision.among<Precision>({{"double", Precision::float64}, {"single", Precision::float32}}),
      dilation,
      groups,
      mode.among<PaddingMode>({{"zeros", PaddingMode::zeros},
                               {"reflect", PaddingMode::reflect},
                               {"replicate", PaddingMode::replicate},
                               {"circular", PaddingMode::circular}})};
}

/// An operator whose result has the shape of y.
template <auto op, auto shape_of>
nb::object gather(Call& call, const Quaternions& x, const Quaternions& w, Size2d stride,
                  const NamedPadding& padding, Size2d dilation, int64_t groups, const Choice& mode,
                  const Choice& side, const Choice& precision, const Out& out) {
  const QuaternionOptions options = options_of({w.extent(0), w.extent(1)}, stride, padding,
                                               dilation, groups, mode, side, precision);
  const MutableQuaternions result = call.output<float>(out, shape_of(x, w, options));
  return call.run([&] { op(x, w, result, options, call.context()); });
}

/// An operator whose result has the shape of x.
template <auto op, auto shape_of>
nb::object scatter(Call& call, const Quaternions& y, const Quaternions& w, Size2d size,
                   Size2d stride, const NamedPadding& padding, Size2d dilation, int64_t groups,
                   const Choice& mode, const Choice& side, const Choice& precision,
                   const Out& out) {
  const QuaternionOptions options = options_of({w.extent(0), w.extent(1)}, stride, padding,
                                               dilation, groups, mode, side, precision);
  const MutableQuaternions result = call.output<float>(out, shape_of(y, w, size, options));
  return call.run([&] { op(y, w, result, options, call.context()); });
}

nb::object weight_grad(Call& call, const Quaternions& x, const Quaternions& y, Size2d kernel_size,
                       Size2d stride, const NamedPadding& padding, bool transpose, Size2d dilation,
                       int64_t groups, const Choice& mode, const Choice& side,
                       const Choice& precision, const Out& out) {
  const QuaternionOptions options =
      options_of(kernel_size, stride, padding, dilation, groups, mode, side, precision);
  const MutableQuaternions result =
      call.output<float>(out, quaternion_conv2d_weight_grad_shape(x, y, kernel_size, options));
  return call.run(
      [&] { quaternion_conv2d_weight_grad(x, y, result, transpose, options, call.context()); });
}

constexpr const char* conv_doc = R"(A quaternion convolution: y = the sum of x * w over each window.

Arrays are float32, and a quaternion is a last axis of (r, i, j, k). In all the quaternion
functions x is [N, H, W, CI, 4], y is [N, OH, OW, CO, 4] and w is [KH, KW, CO, CI, 4].
Sizes are an int or (y, x), and `padding` may also be (top, left, bottom, right), "valid"
or "same". `dilation`, `groups` and `padding_mode` are as in torch.nn.Conv2d; with groups, w
has CI / groups inputs.

`weight_side="left"` swaps the factors of every product. `precision` is that of the sums:
"single" is up to twice as fast on narrow, strided or 1x1 layers, but its errors follow the
size of the whole quaternion. A component a thousandth of that size keeps three or four
digits, where a float framework can keep six or seven. "double" keeps them.

>>> one, i, j, k = np.eye(4, dtype=np.float32).reshape(4, 1, 1, 1, 1, 4)
>>> np.array_equal(sylvite.quaternion_conv2d(i, j), k)
True
>>> np.array_equal(sylvite.quaternion_conv2d(i, j, weight_side="left"), -k)
True
)";

constexpr const char* conv_grad_doc =
    R"(The gradient of quaternion_conv2d for its input: dx = the sum of dy * conj(w).

`input_size` is the (H, W) of x. Pixels that no window covers get 0. The other arguments
are those of quaternion_conv2d.

>>> dy, w = np.ones((1, 2, 2, 5, 4), np.float32), np.ones((3, 3, 5, 2, 4), np.float32)
>>> sylvite.quaternion_conv2d_input_grad(dy, w, (6, 5), stride=2).shape
(1, 6, 5, 2, 4)
)";

constexpr const char* transposed_doc =
    R"(A transposed quaternion convolution: x = the sum of y * w over the windows that cover it.

`output_size` is the (H, W) of x, which a convolution with the same arguments must turn
into the size of y. The other arguments are those of quaternion_conv2d.

>>> y, w = np.ones((1, 4, 4, 5, 4), np.float32), np.ones((4, 4, 5, 2, 4), np.float32)
>>> sylvite.quaternion_conv_transpose2d(y, w, 8, stride=2, padding=1).shape
(1, 8, 8, 2, 4)
)";

constexpr const char* transposed_grad_doc =
    R"(The gradient of quaternion_conv_transpose2d for its input: dy = the sum of dx * conj(w).

The other arguments are those of quaternion_conv2d.

>>> dx, w = np.ones((1, 8, 8, 2, 4), np.float32), np.ones((4, 4, 5, 2, 4), np.float32)
>>> sylvite.quaternion_conv_transpose2d_input_grad(dx, w, stride=2, padding=1).shape
(1, 4, 4, 5, 4)
)";

constexpr const char* weight_grad_doc =
    R"(The gradient of a quaternion convolution for its weight: dw = the sum of conj(x) * y.

x is the layer's input and y the incoming gradient. With `transpose` the layer is the
transposed convolution: x is the incoming gradient, y the input, and dw the sum of
conj(y) * x. The sum runs over the batch too. The other arguments are those of
quaternion_conv2d.

>>> one, i, j, k = np.eye(4, dtype=np.float32).reshape(4, 1, 1, 1, 1, 4)
>>> np.array_equal(sylvite.quaternion_conv2d_weight_grad(i, k, 1), j)
True
)";

const Bindings bindings([](nb::module_& module) {
  const auto stride = "stride"_a = 1, padding = "padding"_a = 0;
  const auto dilation = "dilation"_a = 1, groups = "groups"_a = 1;
  const auto mode = "padding_mode"_a = "zeros";
  const auto out = "out"_a = nb::none();
  const auto side = "weight_side"_a = "right";
  const auto precision = "precision"_a = "double";
  define<gather<quaternion_conv2d, quaternion_conv2d_shape>>(
      module, "quaternion_conv2d", conv_doc, "x"_a, "w"_a, stride, padding, nb::kw_only(), dilation,
      groups, mode, side, precision, out);
  define<scatter<quaternion_conv2d_input_grad, quaternion_conv2d_input_grad_shape>>(
      module, "quaternion_conv2d_input_grad", conv_grad_doc, "dy"_a, "w"_a, "input_size"_a, stride,
      padding, nb::kw_only(), dilation, groups, mode, side, precision, out);
  define<scatter<quaternion_conv_transpose2d, quaternion_conv_transpose2d_shape>>(
      module, "quaternion_conv_transpose2d", transposed_doc, "y"_a, "w"_a, "output_size"_a, stride,
      padding, nb::kw_only(), dilation, groups, mode, side, precision, out);
  define<
      gather<quaternion_conv_transpose2d_input_grad, quaternion_conv_transpose2d_input_grad_shape>>(
      module, "quaternion_conv_transpose2d_input_grad", transposed_grad_doc, "dx"_a, "w"_a, stride,
      padding, nb::kw_only(), dilation, groups, mode, side, precision, out);
  define<weight_grad>(module, "quaternion_conv2d_weight_grad", weight_grad_doc, "x"_a, "y"_a,
                      "kernel_size"_a, stride, padding, nb::kw_only(), "transpose"_a = false,
                      dilation, groups, mode, side, precision, out);
});

}  // namespace
}  // namespace sylvite::python
