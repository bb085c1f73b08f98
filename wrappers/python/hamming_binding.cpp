#include <optional>

#include "sylvite/hamming.h"
#include "wrappers/python/binding.h"

namespace sylvite::python {
namespace {

constexpr const char* pack_doc =
    R"(Encodes the signs of rows as numpy.packbits(x > 0, axis=-1) does.

The bit is x > 0, or x >= 0 if `zero_is_positive`; NaN gives 0. `x` may have any
real type. The result is uint8, or with `signed` each byte minus 128 as int8.
sentence-transformers calls these forms "ubinary" and "binary".

>>> sylvite.pack_bytes(np.array([[1, -1, 1, 1, -1, -1, -1, -1, 1, -1]]))
array([[176, 128]], dtype=uint8)
>>> sylvite.pack_bytes(np.array([[1, -1, 1, 1, -1, -1, -1, -1, 1, -1]]), signed=True)
array([[48,  0]], dtype=int8)
)";

nb::object pack(Call& call, const AnyConstView& x, bool zero_is_positive, bool is_signed,
                const Out& out) {
  const AnyView bytes = call.output(out, is_signed ? type_of<int8_t> : type_of<uint8_t>,
                                    pack_bytes_shape(x.extents()));
  return call.run([&] { pack_bytes(x, bytes, {zero_is_positive}, call.context()); });
}

constexpr const char* search_doc = R"(The k rows of `database` nearest to each query, exactly.

Returns (distances, indices): int32 and int64 arrays of shape [Q, k], in ascending
order of Hamming distance, and of index among equals. `queries` is [Q, L], or [L]
for results of shape [k], and `database` is [N, L]. Both have one type: uint8 or
int8 bytes, as from pack_bytes, or uint32 or int32 words, as from pack_bits.

`mask` is a bool array of shape [N], and only its true rows are searched. Once the
rows run out, the distance is 2**31 - 1 and the index -1, as in faiss. `out` is a
pair of arrays.

>>> database = np.array([[255, 0], [1, 3], [1, 1], [1, 0]], np.uint8)
>>> sylvite.hamming_topk(np.array([[1, 1]], np.uint8), database, 3)
(array([[0, 1, 1]], dtype=int32), array([[2, 1, 3]]))
)";

/// The argument `out` of a function with two results.
struct OutPair {
  Out first, second;
};

}  // namespace

template <>
struct Parameter<OutPair> {
  static std::string annotation() {
    const std::string array = "sylvite._arrays.Destination";
    return "tuple[" + array + ", " + array + "] | None";
  }
  static OutPair convert(Call& /*call*/, const Object& argument) {
    PyObject* pair = argument.value.ptr();
    if (pair == Py_None) {
      return {{argument}, {argument}};
    }
    if (!PyTuple_Check(pair) || PyTuple_Size(pair) != 2) {
      argument.refuse(ErrorCode::bad_type, "a tuple of two arrays");
    }
    return {{{argument.function, "out[0]", PyTuple_GetItem(pair, 0)}},
            {{argument.function, "out[1]", PyTuple_GetItem(pair, 1)}}};
  }
};

namespace {

nb::object search(Call& call, const AnyConstView& queries, const AnyConstView& database, int64_t k,
                  const std::optional<View<const bool, 1>>& mask, const OutPair& out) {
  const Shape shape = hamming_topk_shape(queries, database, k);
  const AnyView distances = call.output(out.first, type_of<int32_t>, shape);
  Call second;
  second.follow(call);
  const AnyView indices = second.output(out.second, type_of<int64_t>, shape);
  const nb::object first_result = call.run(
      [&] { hamming_topk(queries, database, k, distances, indices, {mask}, call.context()); });
  return nb::make_tuple(first_result, second.run([] {}));
}

const Bindings bindings([](nb::module_& module) {
  define<pack>(module, "pack_bytes", pack_doc, "x"_a, nb::kw_only(), "zero_is_positive"_a = false,
               "signed"_a = false, "out"_a = nb::none());
  define<search>(module, "hamming_topk", search_doc, "queries"_a, "database"_a, "k"_a,
                 nb::kw_only(), "mask"_a = nb::none(), "out"_a = nb::none());
});

}  // namespace
}  // namespace sylvite::python
