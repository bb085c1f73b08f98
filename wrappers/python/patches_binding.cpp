#include <cmath>
#include <complex>
#include <optional>
#include <vector>

#include "sylvite/patches.h"
#include "wrappers/python/binding.h"
#include "wrappers/python/movement.h"

namespace sylvite::python {
namespace {

/// A number, whose conversion depends on the type of the array.
struct Fill : Object {};

/// Sizes along two axes or three, which only the kernel size can tell.
struct Sizes : Object {};

}  // namespace

template <>
struct Parameter<Fill> {
  static std::string annotation() {
    return Parameter<int64_t>::annotation().append(
        " | typing.SupportsFloat | typing.SupportsComplex");
  }
  static Fill convert(Call& /*call*/, const Object& argument) { return {argument}; }
};

template <>
struct Parameter<Sizes> {
  static std::string annotation() { return Parameter<Size2d>::annotation(); }
  static Sizes convert(Call& /*call*/, const Object& argument) { return {argument}; }
};

namespace {

std::optional<FillValue> from_int(nb::handle whole) {
  if (int64_t number = 0; nb::try_cast(whole, number, /*convert=*/false)) {
    return number;
  }
  if (uint64_t number = 0; nb::try_cast(whole, number, /*convert=*/false)) {
    return number;
  }
  return std::nullopt;
}

/// Only a float type may see the value rounded to a double.
FillValue to_fill(const Fill& fill, Type type) {
  if (const std::optional<FillValue> whole = from_int(fill.value)) {
    return *whole;
  }
  const std::string rule = "a value of x's type, " + to_string(type);
  PyObject* value = fill.value.ptr();
  auto* complex_type = reinterpret_cast<PyObject*>(&PyComplex_Type);
  const nb::object number = nb::steal(
      PyUnicode_Check(value) ? nullptr
                             : PyObject_CallFunctionObjArgs(complex_type, value, nullptr));
  if (!number.is_valid()) {
    const bool overflow = PyErr_ExceptionMatches(PyExc_OverflowError) != 0;
    PyErr_Clear();
    fill.refuse(overflow ? ErrorCode::bad_value : ErrorCode::bad_type,
                overflow ? rule : "a number");
  }
  const std::complex rounded(PyComplex_RealAsDouble(number.ptr()),
                             PyComplex_ImagAsDouble(number.ptr()));
  const bool is_float = type.kind == TypeKind::ieee_float || type.kind == TypeKind::brain_float ||
                        type.kind == TypeKind::complex_float;
  if (is_float || PyComplex_Check(value) || rounded.imag() != 0 || !std::isfinite(rounded.real())) {
    return rounded;
  }
  const nb::int_ truncated(fill.value);
  const std::optional<FillValue> whole = from_int(truncated);
  if (whole.has_value() && truncated.equal(fill.value)) {
    return *whole;
  }
  fill.refuse(ErrorCode::bad_value, rule);
}

PatchLayout to_layout(const Choice& layout) {
  return layout.among<PatchLayout>({{"NCHW", PatchLayout::nchw}, {"NHWC", PatchLayout::nhwc}});
}

Reduce to_reduce(const Choice& reduce) {
  return reduce.among<Reduce>({{"sum", Reduce::sum}, {"mean", Reduce::mean}});
}

bool is_for_volumes(const Sizes& kernel_size) {
  const std::optional<nb::tuple> items = to_items(kernel_size);
  if (items.has_value() && (items->empty() || items->size() > 3)) {
    kernel_size.refuse(ErrorCode::bad_value, "an int or (y, x), or (z, y, x) for a volume");
  }
  return items.has_value() && items->size() == 3;
}

/// An int, or a sequence of 1, 3 or `longest` ints, repeated to make six.
Padding3d to_triples(Call& call, const Sizes& sizes, size_t longest, const char* rule) {
  const auto values = convert<std::vector<int64_t>>(call, sizes);
  if (values.size() != 1 && values.size() != 3 && values.size() != longest) {
    sizes.refuse(ErrorCode::bad_value, std::string(rule) + ", as kernel_size has three numbers");
  }
  const auto at = [&](size_t index) { return values[index % values.size()]; };
  return {at(0), at(1), at(2), at(3), at(4), at(5)};
}

Size3d to_size3d(Call& call, const Sizes& sizes) {
  return to_triples(call, sizes, 3, "an int or (z, y, x)").before;
}

Window3d to_window3d(Call& call, const Sizes& size, const Sizes& stride, const Sizes& dilation,
                     const Sizes& padding) {
  return {
      to_size3d(call, size), to_size3d(call, stride), to_size3d(call, dilation),
      to_triples(call, padding, 6, "an int, (z, y, x) or (front, top, left, back, bottom, right)")};
}

/// The output of fold or wrap. A sum of integers may go to several types, so there the operator
/// judges that of `out`.
AnyView folded_output(Call& call, const Out& out, Type patches, Reduce reduce, const Shape& shape) {
  const Type type = fold_type(patches, reduce);
  const bool is_chosen = type != patches && !out.value.is_none();
  return call.output(out, is_chosen ? Array(out, Access::read).type() : type, shape);
}

constexpr const char* unfold_doc =
    R"(Cuts an image into patches, as torch.nn.functional.unfold does.

With layout="NCHW", [N, C, H, W] gives [N, C*KH*KW, OH*OW]. With "NHWC", [N, H, W, C]
gives [N, OH*OW, KH*KW*C]. The axis N may be absent. Elements of every type move bit
for bit. Sizes are an int or (y, x), and `padding` may also be (top, left, bottom,
right). The padding holds `fill`, which an integer type must be able to hold exactly.

A `kernel_size` of three numbers, (z, y, x), takes volumes: [N, C, D, H, W], or
[N, D, H, W, C]. The other sizes are then an int or three numbers, and `padding` may
also be (front, top, left, back, bottom, right).

>>> sylvite.unfold(np.array([[[1, 2, 3], [4, 5, 6]]]), 2)
array([[1, 2],
       [2, 3],
       [4, 5],
       [5, 6]])
)";

nb::object bound_unfold(Call& call, const AnyConstView& x, const Sizes& kernel_size,
                        const Sizes& dilation, const Sizes& padding, const Sizes& stride,
                        const Fill& fill, const Choice& layout, const Out& out) {
  const auto run = [&](const auto& window, auto shape_of, auto operation) {
    const UnfoldOptions options{to_layout(layout), to_fill(fill, x.type())};
    const AnyView result =
        call.output(out, x.type(), shape_of(x.extents(), window, options.layout));
    expect_pass_over(call, x, result);
    return call.run([&] { operation(x, result, window, options, call.context()); });
  };
  if (is_for_volumes(kernel_size)) {
    return run(to_window3d(call, kernel_size, stride, dilation, padding), unfold3d_shape, unfold3d);
  }
  return run(Window{to_size(kernel_size), to_size(stride), to_size(dilation), to_padding(padding)},
             unfold_shape, unfold);
}

constexpr const char* fold_doc =
    R"(Adds patches back into an image of `output_size`: the adjoint of unfold.

Where patches overlap, reduce="sum" adds them, as torch.nn.functional.fold does, and
"mean" averages them, which undoes unfold. A cell that no patch covers is 0. The type
is any but bool; float16 and bfloat16 are summed in float32, and rounded once. Results
have the same bits on every CPU. Volumes are as in unfold.

A sum of 8-bit integers has 32 bits, and one of other integers 64, with the same
signedness; only 64-bit elements can wrap around. An `out` of a narrower type, down to
that of `columns`, gets the wrapped sum, as in ArrayFire. An integer mean keeps the type
and is exact, with ties to even.

>>> columns = sylvite.unfold(np.array([[[1, 2, 3]]]), (1, 2))
>>> sylvite.fold(columns, (1, 3), (1, 2))
array([[[1, 4, 3]]])
>>> sylvite.fold(columns, (1, 3), (1, 2), reduce="mean")
array([[[1, 2, 3]]])
)";

nb::object bound_fold(Call& call, const AnyConstView& columns, const Sizes& output_size,
                      const Sizes& kernel_size, const Sizes& dilation, const Sizes& padding,
                      const Sizes& stride, const Choice& reduce, const Choice& layout,
                      const Out& out) {
  const auto run = [&](auto size, const auto& window, auto shape_of, auto operation) {
    const FoldOptions options{to_layout(layout), to_reduce(reduce)};
    const AnyView result = folded_output(call, out, columns.type(), options.reduce,
                                         shape_of(columns.extents(), size, window, options.layout));
    return call.run([&] { operation(columns, result, window, options, call.context()); });
  };
  if (is_for_volumes(kernel_size)) {
    return run(to_size3d(call, output_size),
               to_window3d(call, kernel_size, stride, dilation, padding), fold3d_shape, fold3d);
  }
  return run(to_size(output_size),
             Window{to_size(kernel_size), to_size(stride), to_size(dilation), to_padding(padding)},
             fold_shape, fold);
}

constexpr const char* unwrap_doc =
    R"(Cuts each plane of an image into patches, as ArrayFire's unwrap does.

[N, C, H, W] gives [N, C, OH*OW, KH*KW], with the last two axes swapped unless
`is_column`. N, or N and C, may be absent. Types, sizes and `fill` are as in unfold.

>>> sylvite.unwrap(np.array([[1, 2, 3, 4, 5, 6]]), (1, 4), stride=2)
array([[1, 2, 3, 4],
       [3, 4, 5, 6]])
)";

nb::object bound_unwrap(Call& call, const AnyConstView& x, Size2d kernel_size, Size2d stride,
                        Padding padding, bool is_column, Size2d dilation, const Fill& fill,
                        const Out& out) {
  const Window window{kernel_size, stride, dilation, padding};
  const AnyView result = call.output(out, x.type(), unwrap_shape(x.extents(), window, is_column));
  const UnwrapOptions options{is_column, to_fill(fill, x.type())};
  expect_pass_over(call, x, result);
  return call.run([&] { unwrap(x, result, window, options, call.context()); });
}

constexpr const char* wrap_doc =
    R"(Adds patches back into planes of `output_size`: the adjoint of unwrap.

Types and `reduce` are as in fold.

>>> sylvite.wrap(np.array([[1, 2, 3, 4], [3, 4, 5, 6]]), (1, 6), (1, 4), stride=2)
array([[1, 2, 6, 8, 5, 6]])
)";

nb::object bound_wrap(Call& call, const AnyConstView& patches, Size2d output_size,
                      Size2d kernel_size, Size2d stride, Padding padding, bool is_column,
                      Size2d dilation, const Choice& reduce, const Out& out) {
  const Window window{kernel_size, stride, dilation, padding};
  const WrapOptions options{is_column, to_reduce(reduce)};
  const AnyView result =
      folded_output(call, out, patches.type(), options.reduce,
                    wrap_shape(patches.extents(), output_size, window, is_column));
  return call.run([&] { wrap(patches, result, window, options, call.context()); });
}

const Bindings bindings([](nb::module_& module) {
  define<bound_unfold>(module, "unfold", unfold_doc, "x"_a, "kernel_size"_a, "dilation"_a = 1,
                       "padding"_a = 0, "stride"_a = 1, nb::kw_only(), "fill"_a = 0,
                       "layout"_a = "NCHW", "out"_a = nb::none());
  define<bound_fold>(module, "fold", fold_doc, "columns"_a, "output_size"_a, "kernel_size"_a,
                     "dilation"_a = 1, "padding"_a = 0, "stride"_a = 1, nb::kw_only(),
                     "reduce"_a = "sum", "layout"_a = "NCHW", "out"_a = nb::none());
  define<bound_unwrap>(module, "unwrap", unwrap_doc, "x"_a, "kernel_size"_a, "stride"_a = 1,
                       "padding"_a = 0, nb::kw_only(), "is_column"_a = true, "dilation"_a = 1,
                       "fill"_a = 0, "out"_a = nb::none());
  define<bound_wrap>(module, "wrap", wrap_doc, "patches"_a, "output_size"_a, "kernel_size"_a,
                     "stride"_a = 1, "padding"_a = 0, nb::kw_only(), "is_column"_a = true,
                     "dilation"_a = 1, "reduce"_a = "sum", "out"_a = nb::none());
});

}  // namespace
}  // namespace sylvite::python
