#include "sylvite/pack_bits.h"
#include "wrappers/python/binding.h"
#include "wrappers/python/movement.h"

namespace sylvite::python {
namespace {

constexpr const char* pack_doc = R"(Encodes the signs of `x` along `axis` as uint32 words.

The bit is x > 0, or x >= 0 if `zero_is_positive`; NaN gives 0. Element j is bit
j % 32, counted from the lowest, of word j // 32, and spare bits are 0. `x` may have
any real type. For a matrix, axis=-1 encodes rows and axis=0 columns. `out` may
also be int32.

>>> sylvite.pack_bits(np.array([[0.5, -1.0, 0.0, 2.0]]))
array([[9]], dtype=uint32)
>>> sylvite.pack_bits(np.array([[0.5, -1.0, 0.0, 2.0]]), zero_is_positive=True)
array([[13]], dtype=uint32)
)";

nb::object pack(Call& call, const AnyConstView& x, int axis, bool zero_is_positive,
                const Out& out) {
  const AnyView words =
      call.output(out, type_of<uint32_t>, pack_bits_shape(x.extents(), axis), type_of<int32_t>);
  expect_pass_over(call, x, words);
  return call.run([&] { pack_bits(x, words, {axis, zero_is_positive}, call.context()); });
}

constexpr const char* unpack_doc = R"(Decodes `count` bits along `axis` to int8 +1 and -1.

`bits` holds uint32 or int32 words, exactly as many along `axis` as `count` bits need.

>>> sylvite.unpack_bits(np.array([9], np.uint32), 4)
array([ 1, -1, -1,  1], dtype=int8)
)";

nb::object unpack(Call& call, const AnyConstView& bits, int64_t count, int axis, const Out& out) {
  // First, as bytes would otherwise be refused for their number rather than their type.
  check_array({"unpack_bits", "bits", {}}, bits, type_of<uint32_t>, bits.rank());
  const AnyView values =
      call.output(out, type_of<int8_t>, unpack_bits_shape(bits.extents(), count, axis));
  expect_pass_over(call, bits, values);
  return call.run([&] { unpack_bits(bits, values, axis, call.context()); });
}

const Bindings bindings([](nb::module_& module) {
  define<pack>(module, "pack_bits", pack_doc, "x"_a, "axis"_a = -1, nb::kw_only(),
               "zero_is_positive"_a = false, "out"_a = nb::none());
  define<unpack>(module, "unpack_bits", unpack_doc, "bits"_a, "count"_a, "axis"_a = -1,
                 nb::kw_only(), "out"_a = nb::none());
});

}  // namespace
}  // namespace sylvite::python
