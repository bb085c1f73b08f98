#include "sylvite/reorder.h"
#include "wrappers/python/binding.h"
#include "wrappers/python/movement.h"

namespace sylvite::python {
namespace {

constexpr const char* permute_doc = R"(A dense copy of numpy.transpose(x, axes).

Axis i of the result is axis axes[i] of `x`, counted from the end if negative.
Elements of any type move bit for bit. `x` is read where it lies, whatever its
strides. Gaps between the rows of `out` are never written.

>>> sylvite.permute(np.array([[1, 2, 3], [4, 5, 6]]), (1, 0))
array([[1, 4],
       [2, 5],
       [3, 6]])
)";

nb::object permute_axes(Call& call, const Strided& x, const std::vector<int64_t>& axes,
                        const Out& out) {
  if (axes.size() > max_rank) {
    throw Error(ErrorCode::bad_value, "permute: axes has " + std::to_string(axes.size()) +
                                          " items but must have one for each axis of x");
  }
  const Shape order(axes);
  const AnyView result = call.output(out, x.type(), permute_shape(x.extents(), order));
  expect_pass_over(call, x, result);
  return call.run([&] { permute(x, result, order, call.context()); });
}

constexpr const char* reorder_doc = R"(Copies `x` from the layout `source` to the layout `target`.

A layout has a letter of your choice for each axis, outermost first, as in "NCHW"
and "NHWC", or "OIHW" and "HWIO". Otherwise this is permute.

>>> sylvite.reorder(np.zeros((1, 3, 480, 640), np.uint8), "NCHW", "NHWC").shape
(1, 480, 640, 3)
)";

nb::object reorder_layout(Call& call, const Strided& x, std::string_view source,
                          std::string_view target, const Out& out) {
  const AnyView result = call.output(out, x.type(), reorder_shape(x.extents(), source, target));
  expect_pass_over(call, x, result);
  return call.run([&] { reorder(x, result, source, target, call.context()); });
}

const Bindings bindings([](nb::module_& module) {
  define<permute_axes>(module, "permute", permute_doc, "x"_a, "axes"_a, nb::kw_only(),
                       "out"_a = nb::none());
  define<reorder_layout>(module, "reorder", reorder_doc, "x"_a, "source"_a, "target"_a,
                         nb::kw_only(), "out"_a = nb::none());
});

}  // namespace
}  // namespace sylvite::python
