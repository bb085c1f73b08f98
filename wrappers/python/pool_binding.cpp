#include <optional>
#include <vector>

#include "sylvite/pool.h"
#include "wrappers/python/binding.h"

namespace sylvite::python {

/// (lowest, highest)
template <>
struct Parameter<Clamp> {
  // NOLINTNEXTLINE(modernize-use-string-view): it is joined into a longer one.
  static std::string annotation() { return "collections.abc.Sequence[typing.SupportsIndex]"; }
  static Clamp convert(Call& call, const Object& argument) {
    const auto codes = Parameter<std::vector<int64_t>>::convert(call, argument);
    if (codes.size() != 2) {
      argument.refuse(ErrorCode::bad_value, "(lowest, highest)");
    }
    return {codes[0], codes[1]};
  }
};

namespace {

template <auto pool, auto shape_of>
nb::object run_pool(Call& call, const AnyConstView& x, const Choice& layout,
                    const PoolOptions& options, const Out& out) {
  // First, as `out` would otherwise be blamed for not having this type.
  const auto [kind, bytes] = x.type();
  if ((kind != TypeKind::unsigned_integer && kind != TypeKind::signed_integer) || bytes > 2) {
    Object{layout.function, "x", {}}.fail(
        ErrorCode::bad_type,
        "has type " + to_string(x.type()) + " but must be uint8 or int8, or uint16 or int16");
  }
  const auto order =
      layout.among<PoolLayout>({{"NHWC", PoolLayout::nhwc}, {"NCHW", PoolLayout::nchw}});
  const AnyView result = call.output(out, x.type(), shape_of(x.extents(), order, options));
  return call.run([&] { pool(x, result, order, options, call.context()); });
}

constexpr const char* average_doc = R"(The exact average of each window of 8-bit or 16-bit codes.

A code q stands for scale * (q - zero_point). The real average is rounded once to a
code of `out_scale` and `out_zero_point`, which default to the input's, and limited to
`clamp`, a pair (lowest, highest) of output codes. Scales are taken as float32.

`layout` is "NHWC" or "NCHW"; the batch axis may be absent. Sizes are an int or (y, x),
and `padding` may also be (top, left, bottom, right). A `kernel_size` of None is the
whole image, and `stride` defaults to the kernel size. Padding is real 0; it is part of
the divisor if `count_include_pad`. `ceil_mode` adds a last window that overhangs.
`divisor_override` takes the place of the number of cells.

With `rounding="nearest_even"`, ties go to the even integer before the zero point is
added. "tflite" equals TFLite, so it takes no change of quantization or counted padding.

>>> x = np.array([[[0, 1, 1, 2, 2, 3]]], np.uint8)
>>> sylvite.avg_pool2d(x, (1, 2), layout="NCHW")
array([[[0, 2, 2]]], dtype=uint8)
>>> sylvite.avg_pool2d(x, (1, 2), layout="NCHW", rounding="tflite")
array([[[1, 2, 3]]], dtype=uint8)
>>> sylvite.avg_pool2d(x, None, layout="NCHW", out_scale=0.1, out_zero_point=100)
array([[[115]]], dtype=uint8)
)";

nb::object average(Call& call, const AnyConstView& x, std::optional<Size2d> kernel_size,
                   PoolStride stride, Padding padding, bool ceil_mode, bool count_include_pad,
                   std::optional<int64_t> divisor_override, const Choice& layout, float scale,
                   int64_t zero_point, std::optional<float> out_scale,
                   std::optional<int64_t> out_zero_point, std::optional<Clamp> clamp,
                   const Choice& rounding, const Out& out) {
  const auto rule = rounding.among<Rounding>(
      {{"nearest_even", Rounding::nearest_even}, {"tflite", Rounding::tflite}});
  const Quantization quantization{scale, zero_point, out_scale, out_zero_point};
  return run_pool<avg_pool2d, avg_pool2d_shape>(
      call, x, layout,
      {kernel_size, stride, padding, ceil_mode, count_include_pad, quantization, clamp, rule,
       /*dilation=*/1, divisor_override},
      out);
}

constexpr const char* max_doc = R"(The maximum of each window of 8-bit or 16-bit codes.

The arguments are those of avg_pool2d. Padding never wins. If the output's scale or zero
point differs from the input's, the maximum is requantized exactly, with ties to even.
`dilation` is the step between taps.

>>> x = np.array([[[-5, -3, 7], [-4, -9, 1]]], np.int8)
>>> sylvite.max_pool2d(x, 2, ceil_mode=True, layout="NCHW")
array([[[-3,  7]]], dtype=int8)
>>> sylvite.max_pool2d(x, 2, ceil_mode=True, layout="NCHW", out_scale=2.0, clamp=(0, 127))
array([[[0, 4]]], dtype=int8)
)";

nb::object maximum(Call& call, const AnyConstView& x, std::optional<Size2d> kernel_size,
                   PoolStride stride, Padding padding, bool ceil_mode, Size2d dilation,
                   const Choice& layout, float scale, int64_t zero_point,
                   std::optional<float> out_scale, std::optional<int64_t> out_zero_point,
                   std::optional<Clamp> clamp, const Out& out) {
  const Quantization quantization{scale, zero_point, out_scale, out_zero_point};
  return run_pool<max_pool2d, max_pool2d_shape>(call, x, layout,
                                                {.kernel_size = kernel_size,
                                                 .stride = stride,
                                                 .padding = padding,
                                                 .ceil_mode = ceil_mode,
                                                 .quantization = quantization,
                                                 .clamp = clamp,
                                                 .dilation = dilation},
                                                out);
}

const Bindings bindings([](nb::module_& module) {
  define<average>(module, "avg_pool2d", average_doc, "x"_a, "kernel_size"_a,
                  "stride"_a = nb::none(), "padding"_a = 0, "ceil_mode"_a = false,
                  "count_include_pad"_a = true, "divisor_override"_a = nb::none(), nb::kw_only(),
                  "layout"_a, "scale"_a = 1.0, "zero_point"_a = 0, "out_scale"_a = nb::none(),
                  "out_zero_point"_a = nb::none(), "clamp"_a = nb::none(),
                  "rounding"_a = "nearest_even", "out"_a = nb::none());
  define<maximum>(module, "max_pool2d", max_doc, "x"_a, "kernel_size"_a, "stride"_a = nb::none(),
                  "padding"_a = 0, "ceil_mode"_a = false, nb::kw_only(), "dilation"_a = 1,
                  "layout"_a, "scale"_a = 1.0, "zero_point"_a = 0, "out_scale"_a = nb::none(),
                  "out_zero_point"_a = nb::none(), "clamp"_a = nb::none(), "out"_a = nb::none());
});

}  // namespace
}  // namespace sylvite::python
