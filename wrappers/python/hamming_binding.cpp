#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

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
for results of shape [k], and `database` is [N, L]. Both have one integer type, as
from pack_bytes or pack_bits. Hashes of 16, 32 or 64 bits may also come as they
are: a database [N], with queries [Q] or a single one, which may be Python ints.

`mask` is a bool array of shape [N], or [Q, N] to give each query its own, and only
its true rows are searched. Once the rows run out, the distance is 2**31 - 1 and
the index -1, as in faiss. `out` is a pair of arrays.

>>> database = np.array([[255, 0], [1, 3], [1, 1], [1, 0]], np.uint8)
>>> sylvite.hamming_topk(np.array([[1, 1]], np.uint8), database, 3)
(array([[0, 1, 1]], dtype=int32), array([[2, 1, 3]]))
)";

constexpr const char* range_doc = R"(Every row of `database` within `max_distance` of each query.

Returns (offsets, distances, indices). The results of query q are those from
offsets[q] up to offsets[q + 1], in the order of hamming_topk, whose types and masks
it also takes. The bound is included. If all the queries together have more than
`max_results`, it stops and raises ValueError.

>>> database = np.array([[0], [255], [3], [7]], np.uint8)
>>> sylvite.hamming_range(np.array([[0], [254]], np.uint8), database, 2)
(array([0, 2, 3]), array([0, 2, 1], dtype=int32), array([0, 2, 1]))
)";

constexpr const char* pairs_doc = R"(Every pair of rows of `database` within `max_distance`.

Returns (first, second, distances), with first < second, sorted by first and then
by second. The bound is included. `database` is as for hamming_topk. If there are
more than `max_results` pairs, it stops and raises ValueError.

>>> sylvite.hamming_pairs(np.array([0, 2**64 - 1, 3, 7], np.uint64), 2)
(array([0, 2]), array([2, 3]), array([2, 1], dtype=int32))
)";

constexpr const char* rescore_doc = R"(Each query's k best candidates, by inner product.

Returns (scores, indices): float32 and int64 arrays of shape [Q, k], highest score
first, and lowest index among equals. `queries` is [Q, D] and is rounded to float32.
`candidates` is [Q, C] indices of `rows`, as from hamming_topk; -1 and repeats are
skipped. For one query, the axis Q may be left out of both.

`rows` is [N, D] floats or int8, or their signs from pack_bytes or pack_bits, which
count as +1 and -1. Only the candidates' rows are read. The score of row i is
row_scale[i] * product + row_bias[i], computed in double precision and rounded once.
Places that no candidate fills hold -inf and -1. `out` is a pair of arrays.

>>> rows = np.array([[0.5, -1.0], [2.0, 1.0], [-1.0, 4.0]])
>>> sylvite.rescore([1.0, 0.25], rows, [2, 0, -1], 2)
(array([0.25, 0.  ], dtype=float32), array([0, 2]))
>>> sylvite.rescore([1.0, 0.25], sylvite.pack_bytes(rows), [2, 0, 1], 2)
(array([1.25, 0.75], dtype=float32), array([1, 0]))
)";

/// An array of codes, which has yet to be made an input.
struct Codes : Object {};

/// An array of any real type and any rank, rounded to float32.
struct FloatArray : AnyConstView {
  Object argument;
};

/// None, or a bool array whose rank says which option it is.
struct Mask : Object {};

/// The argument `out` of a function with two results.
struct OutPair {
  Out first, second;
};

}  // namespace

template <>
struct Parameter<Codes> {
  static std::string annotation() { return array_annotation; }
  static Codes convert(Call& /*call*/, const Object& argument) { return {argument}; }
};

template <>
struct Parameter<FloatArray> {
  static std::string annotation() { return array_annotation; }
  static FloatArray convert(Call& call, const Object& argument) {
    return {call.input_as_float(argument).view(), argument};
  }
};

template <>
struct Parameter<Mask> {
  static std::string annotation() { return Parameter<std::optional<AnyConstView>>::annotation(); }
  static Mask convert(Call& /*call*/, const Object& argument) { return {argument}; }
};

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

/// Calls `work(values, indices)` on two outputs of one shape, and returns them.
template <class Work>
nb::object run_best_k(Call& call, const OutPair& out, Type value_type, const Shape& shape,
                      const Work& work) {
  const AnyView values = call.output(out.first, value_type, shape);
  Call second;
  second.follow(call);
  const AnyView indices = second.output(out.second, type_of<int64_t>, shape);
  const nb::object first_result = call.run([&] { work(values, indices); });
  return nb::make_tuple(first_result, second.run([] {}));
}

/// The options that hold a mask, of either rank.
template <class Options>
Options with_mask(Call& call, const Mask& mask) {
  Options options;
  if (!mask.value.is_none()) {
    const Array& array = call.input_array(mask);
    if (array.extents().size() >= 2) {
      options.mask_per_query = typed_view<bool, 2>(mask, array);
    } else {
      options.mask = typed_view<bool, 1>(mask, array);
    }
  }
  return options;
}

/// The two inputs of a search.
struct SearchInputs {
  SearchInputs(Call& call, const Object& given_queries, const Object& given_database)
      : held(with_type_of(given_database, given_queries)),
        queries(call.input({given_queries.function, given_queries.name, held})),
        database(call.input(given_database)) {}

  /// Python's ints have no width, and NumPy would choose one by their values. So an int, or a list
  /// of them, takes the type of a NumPy database. Anything else stays as it is.
  static nb::object with_type_of(const Object& database, const Object& queries) {
    const auto is_int = [](nb::handle value) { return PyLong_CheckExact(value.ptr()) != 0; };
    bool all_ints = is_int(queries.value) || PyList_Check(queries.value.ptr());
    for (Py_ssize_t i = 0;
         all_ints && !is_int(queries.value) && i < PyList_Size(queries.value.ptr()); ++i) {
      all_ints = is_int(PyList_GetItem(queries.value.ptr(), i));
    }
    if (!all_ints) {
      return nb::borrow(queries.value);
    }
    const nb::module_ numpy = nb::module_::import_("numpy");
    if (!nb::isinstance(database.value, numpy.attr("ndarray"))) {
      return nb::borrow(queries.value);
    }
    const nb::object type = database.value.attr("dtype");
    try {
      return numpy.attr("array")(queries.value, type);
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_OverflowError)) {
        throw;
      }
    }
    queries.refuse(ErrorCode::bad_value,
                   std::string("in the range of ") + nb::str(type).c_str() + ", as database is");
  }

  nb::object held;
  AnyConstView queries, database;
};

/// An array of the same kind as `first`, which takes over a long vector's memory.
template <class T>
nb::object to_array(std::vector<T>& values, const Object& first) {
  if (constexpr size_t most_copied = 4096; values.size() <= most_copied) {
    const Array array = Array::empty(type_of<T>, std::array<int64_t, 1>{std::ssize(values)});
    std::ranges::copy(values, static_cast<T*>(array.view().data()));
    return array.like(first.value);
  }
  auto held = std::make_unique<std::vector<T>>(std::move(values));
  const nb::capsule owner(held.get(),
                          [](void* data) noexcept { delete static_cast<std::vector<T>*>(data); });
  std::vector<T>& vector = *held.release();
  // nanobind gives `long long`, which NumPy holds apart from its own int64.
  const nb::object numpy = nb::ndarray<nb::numpy, T>(vector.data(), {vector.size()}, owner)
                               .cast()
                               .attr("view")(to_string(type_of<T>).c_str());
  return Array({first.function, "the result", numpy}, Access::read).like(first.value);
}

nb::object search(Call& call, const Codes& queries, const Codes& database, int64_t k,
                  const Mask& mask, const OutPair& out) {
  const SearchInputs in(call, queries, database);
  const auto options = with_mask<SearchOptions>(call, mask);
  return run_best_k(call, out, type_of<int32_t>, hamming_topk_shape(in.queries, in.database, k),
                    [&](const AnyView& distances, const AnyView& indices) {
                      hamming_topk(in.queries, in.database, k, distances, indices, options,
                                   call.context());
                    });
}

nb::object range(Call& call, const Codes& queries, const Codes& database, int64_t max_distance,
                 const Mask& mask, int64_t max_results) {
  const SearchInputs in(call, queries, database);
  auto options = with_mask<RangeOptions>(call, mask);
  options.max_results = max_results;
  RangeResults found;
  call.perform([&] {
    found = hamming_range(in.queries, in.database, max_distance, options, call.context());
  });
  return nb::make_tuple(to_array(found.offsets, queries), to_array(found.distances, queries),
                        to_array(found.indices, queries));
}

nb::object pairs(Call& call, const Codes& database, int64_t max_distance, int64_t max_results) {
  const AnyConstView rows = call.input(database);
  PairResults found;
  call.perform([&] { found = hamming_pairs(rows, max_distance, {max_results}, call.context()); });
  return nb::make_tuple(to_array(found.first, database), to_array(found.second, database),
                        to_array(found.distances, database));
}

nb::object rank(Call& call, const FloatArray& queries, const AnyConstView& rows,
                const AnyConstView& candidates, int64_t k, const std::optional<Floats>& row_scale,
                const std::optional<Floats>& row_bias, const OutPair& out) {
  // Packed as int8, the queries of a search would pass for values, and so would its database.
  if (rows.type() == type_of<int8_t> &&
      Array(queries.argument, Access::read).type() == rows.type()) {
    queries.argument.fail(ErrorCode::bad_type,
                          "has type int8, as packed codes do, but must be the floats that were "
                          "packed; convert quantized values to float32");
  }
  return run_best_k(call, out, type_of<float>, rescore_shape(queries, rows, candidates, k),
                    [&](const AnyView& scores, const AnyView& indices) {
                      rescore(queries, rows, candidates, k, scores, indices, {row_scale, row_bias},
                              call.context());
                    });
}

const Bindings bindings([](nb::module_& module) {
  define<pack>(module, "pack_bytes", pack_doc, "x"_a, nb::kw_only(), "zero_is_positive"_a = false,
               "signed"_a = false, "out"_a = nb::none());
  define<search>(module, "hamming_topk", search_doc, "queries"_a, "database"_a, "k"_a,
                 nb::kw_only(), "mask"_a = nb::none(), "out"_a = nb::none());
  define<range>(module, "hamming_range", range_doc, "queries"_a, "database"_a, "max_distance"_a,
                nb::kw_only(), "mask"_a = nb::none(), "max_results"_a = default_max_results);
  define<pairs>(module, "hamming_pairs", pairs_doc, "database"_a, "max_distance"_a, nb::kw_only(),
                "max_results"_a = default_max_results);
  define<rank>(module, "rescore", rescore_doc, "queries"_a, "rows"_a, "candidates"_a, "k"_a,
               nb::kw_only(), "row_scale"_a = nb::none(), "row_bias"_a = nb::none(),
               "out"_a = nb::none());
});

}  // namespace
}  // namespace sylvite::python
