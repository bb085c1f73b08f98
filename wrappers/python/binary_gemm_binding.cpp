#include <bit>
#include <climits>
#include <new>
#include <optional>
#include <string>
#include <vector>

#include "sylvite/binary_gemm.h"
#include "sylvite/cuda.h"
#include "sylvite/pack_bits.h"
#include "wrappers/python/binding.h"

namespace sylvite::python {
namespace {

/// The argument `b`: words, or PackedWeights, which have no use for `transpose_b`.
struct RightOperand {
  Words words;
  const PackedWeights* packed = nullptr;

  [[nodiscard]] Weights weights(bool transpose_b) const {
    return packed != nullptr ? Weights(*packed) : Weights(words, transpose_b);
  }
};

int device_of(const PackedWeights& weights) {
  return weights.memory() == Memory::cuda ? weights.device() : host_device;
}

}  // namespace

template <>
struct Parameter<RightOperand> {
  static std::string annotation() {
    return Parameter<Words>::annotation().append(" | PackedWeights");
  }
  static RightOperand convert(Call& call, const Object& argument) {
    if (!nb::isinstance<PackedWeights>(argument.value)) {
      return {Parameter<Words>::convert(call, argument)};
    }
    if (!nb::inst_ready(argument.value)) {
      argument.fail(ErrorCode::bad_value, "is a PackedWeights whose __init__ never finished");
    }
    const auto* packed = nb::inst_ptr<PackedWeights>(argument.value);
    call.require_device(argument, device_of(*packed));
    return {{}, packed};
  }
};

namespace {

/// For each word of `rows` rows and of each column, and for each result.
double operations(int64_t rows, const Weights& b, int64_t depth) {
  return static_cast<double>(rows) * static_cast<double>(b.columns()) *
         (static_cast<double>(depth) / 32 + 1);
}

constexpr const char* gemm_doc = R"(The exact product of two matrices of +1 and -1, held as bits.

`a` is [M, L] words from pack_bits, where L = ceil(depth / 32). `b` is [L, N] words,
[N, L] words if `transpose_b`, or PackedWeights, for which `transpose_b` is ignored.
Words are uint32 or int32. Bits past `depth` are ignored.

The result is [M, N] int32. With a scale, a bias or `accumulate` it is float32:
(dot * row_scale[m]) * column_scale[n] + bias[n], each value and step rounded to
float32. `accumulate` adds that to `out`.

>>> x = sylvite.pack_bits(np.array([[1, -1, 1], [1, 1, 1]]))
>>> w = sylvite.pack_bits(np.array([[1, -1, 1], [-1, -1, -1]]))
>>> sylvite.binary_gemm(x, w, 3, transpose_b=True)
array([[ 3, -1],
       [ 1, -3]], dtype=int32)
>>> sylvite.binary_gemm(x, w, 3, transpose_b=True, column_scale=[0.5, 2], bias=[1, 0])
array([[ 2.5, -2. ],
       [ 1.5, -6. ]], dtype=float32)
)";

nb::object gemm(Call& call, const Words& a, const RightOperand& b, int64_t depth, bool transpose_b,
                const std::optional<Floats>& row_scale, const std::optional<Floats>& column_scale,
                const std::optional<Floats>& bias, bool accumulate, const Out& out) {
  if (accumulate && out.value.is_none()) {
    out.refuse(ErrorCode::bad_value, "a float32 array to add to, as accumulate is True");
  }
  const Weights weights = b.weights(transpose_b);
  const Words::Extents shape = binary_gemm_shape(a, weights, depth);
  call.expect_operations(operations(shape[0], weights, depth));
  if (row_scale || column_scale || bias || accumulate) {
    const FloatOutput options{row_scale, column_scale, bias, accumulate};
    const View<float, 2> result = call.output<float>(out, shape);
    return call.run([&] { binary_gemm(a, weights, depth, result, options, call.context()); });
  }
  const View<int32_t, 2> result = call.output<int32_t>(out, shape);
  return call.run([&] { binary_gemm(a, weights, depth, result, call.context()); });
}

constexpr const char* q8_8_doc = R"(binary_gemm with an int16 result in Q8.8 fixed point.

The result is 256 * float32(dot * row_scale[m]), rounded to nearest with ties to even
and saturated. The scales are rounded to float32 first, and must be finite. A GPU cannot
refuse one, and fills its row with -32768, the code of an overflow.

>>> x = sylvite.pack_bits(np.array([[1, -1, 1]]))
>>> sylvite.binary_gemm_q8_8(x, x, 3, [0.5], transpose_b=True)
array([[384]], dtype=int16)
)";

nb::object gemm_q8_8(Call& call, const Words& a, const RightOperand& b, int64_t depth,
                     const Floats& row_scale, bool transpose_b, const Out& out) {
  const Weights weights = b.weights(transpose_b);
  const View<int16_t, 2> result =
      call.output<int16_t>(out, binary_gemm_q8_8_shape(a, weights, depth));
  call.expect_operations(operations(a.extent(0), weights, depth));
  return call.run([&] { binary_gemm_q8_8(a, weights, depth, row_scale, result, call.context()); });
}

constexpr const char* weights_doc = R"(A copy of binary_gemm's `b`, laid out once for the kernels.

It lives on the device of `b`, and is immutable, so threads may share it. Its pickle
loads on the same device, or on the CPU of a machine that has no GPU.

>>> w = sylvite.pack_bits(np.array([[1, -1, 1], [-1, -1, -1]]))
>>> weights = sylvite.PackedWeights(w, 3, transpose_b=True)
>>> weights
<sylvite.PackedWeights of 2 columns, depth 3>
>>> sylvite.binary_gemm(w[:1], weights, weights.depth)
array([[ 3, -1]], dtype=int32)
)";

constexpr const char* weights_name = "PackedWeights";

void construct(PackedWeights* self, nb::handle b, nb::handle depth, nb::handle transpose_b) {
  Call call;
  const auto operand = convert<RightOperand>(call, {weights_name, "b", b});
  const auto bits = convert<int64_t>(call, {weights_name, "depth", depth});
  const Weights weights = operand.weights(to_bool({weights_name, "transpose_b", transpose_b}));
  std::optional<PackedWeights> packed;
  call.expect_operations(operations(1, weights, bits));
  call.perform([&] { packed.emplace(weights, bits, call.context()); });
  new (self) PackedWeights(*packed);  // NOLINT(*-unchecked-optional-access)
}

// The pickled state is (version, columns, depth, the [N, L] words as little-endian bytes). Version
// 2, which only weights on a GPU need, adds the number of the device.
constexpr int host_pickle = 1, cuda_pickle = 2;
static_assert(std::endian::native == std::endian::little);

View<uint32_t, 2> staged_words(const CudaStaging& staging, const Words::Extents& shape) {
  return {static_cast<uint32_t*>(staging.data()), shape, Memory::cuda};
}

/// None if this machine, or this build, can use no GPU.
std::optional<Context> cuda_if_any(int device) try {
  return Context::cuda(device);
} catch (const Error& error) {
  if (error.code() != ErrorCode::unsupported) {
    throw;
  }
  return std::nullopt;
}

nb::tuple state_of(const PackedWeights& self) {
  const Words::Extents shape{self.columns(), packed_words(self.depth())};
  std::vector<uint32_t> words(shape[0] * shape[1]);
  const size_t size = words.size() * sizeof(uint32_t);
  if (self.memory() == Memory::host) {
    self.copy_transposed({words.data(), shape});
    return nb::make_tuple(host_pickle, self.columns(), self.depth(), nb::bytes(words.data(), size));
  }
  {
    const WithoutGil unlocked;
    const CudaStaging staging(self.device(), size);
    self.copy_transposed(staged_words(staging, shape), Context::cuda(self.device()));
    staging.copy_to(words.data());
  }
  return nb::make_tuple(cuda_pickle, self.columns(), self.depth(), nb::bytes(words.data(), size),
                        self.device());
}

nb::tuple reduce(const PackedWeights& self) {
  return nb::make_tuple(nb::module_::import_("copyreg").attr("__newobj__"),
                        nb::make_tuple(nb::type<PackedWeights>()), state_of(self));
}

void restore(PackedWeights* self, const nb::tuple& state) {
  const auto field = [&](size_t index, const char* name) {
    return Object{weights_name, name, index < state.size() ? nb::handle(state[index]) : Py_None};
  };
  const Object version = field(0, "the pickle's version");
  const auto has_version = [&](int number) {
    return nb::isinstance<nb::int_>(version.value) && version.value.equal(nb::int_(number));
  };
  const bool was_on_gpu = has_version(cuda_pickle);
  if (!was_on_gpu && !has_version(host_pickle)) {
    version.refuse(ErrorCode::bad_value, "1 or 2; a newer sylvite may have written it");
  }
  const int64_t columns = to_integer(field(1, "the pickle's column count"), 0, max_extent);
  const int64_t depth = to_integer(field(2, "the pickle's depth"), 0, max_depth);
  const Object data = field(3, "the pickle's data");
  const size_t size = columns * packed_words(depth) * sizeof(uint32_t);
  if (!nb::isinstance<nb::bytes>(data.value) || nb::len(data.value) != size) {
    data.fail(ErrorCode::bad_value, "is damaged: it must be " + std::to_string(size) + " bytes");
  }
  const Words::Extents shape{columns, packed_words(depth)};
  // CPython aligns the contents of a bytes object to 8 bytes, and PackedWeights checks it.
  const auto* words = static_cast<const uint32_t*>(nb::borrow<nb::bytes>(data.value).data());
  if (was_on_gpu) {
    const auto device = static_cast<int>(to_integer(field(4, "the pickle's device"), 0, INT_MAX));
    if (const std::optional<Context> context = cuda_if_any(device)) {
      const WithoutGil unlocked;
      const CudaStaging staging(device, size);
      staging.copy_from(words);
      new (self) PackedWeights(transposed(staged_words(staging, shape)), depth, *context);
      return;
    }
  }
  new (self) PackedWeights(transposed({words, shape}), depth);
}

nb::str place_of(const PackedWeights& self) {
  return nb::str(device_name(device_of(self)).c_str());
}

nb::str describe(const PackedWeights& self) {
  return nb::str(self.memory() == Memory::host
                     ? "<sylvite.PackedWeights of {} columns, depth {}>"
                     : "<sylvite.PackedWeights of {} columns, depth {}, on {}>")
      .format(self.columns(), self.depth(), place_of(self));
}

const Bindings bindings([](nb::module_& module) {
  nb::class_<PackedWeights>(module, weights_name, weights_doc, nb::is_final(),
                            nb::is_weak_referenceable(),
                            nb::sig("@typing.final\nclass PackedWeights()"))
      .def("__init__", construct, "b"_a.none(), "depth"_a.none(), nb::kw_only(),
           "transpose_b"_a.none() = false,
           nb::sig("def __init__(self, b: sylvite._arrays.ArrayLike | PackedWeights, "
                   "depth: typing.SupportsIndex, *, transpose_b: bool = False) -> None"))
      .def_prop_ro("columns", &PackedWeights::columns, "N, the number of columns of the product.")
      .def_prop_ro("depth", &PackedWeights::depth, "The number of bits in each column.")
      .def_prop_ro("device", place_of, "Where it lives: 'cpu' or, for example, 'cuda:0'.")
      .def("__reduce__", reduce, nb::sig("def __reduce__(self) -> tuple[typing.Any, ...]"))
      .def("__setstate__", restore,
           nb::sig("def __setstate__(self, state: tuple[typing.Any, ...], /) -> None"))
      .def("__repr__", describe)
      .attr("__module__") = "sylvite";
  define<gemm>(module, "binary_gemm", gemm_doc, "a"_a, "b"_a, "depth"_a, nb::kw_only(),
               "transpose_b"_a = false, "row_scale"_a = nb::none(), "column_scale"_a = nb::none(),
               "bias"_a = nb::none(), "accumulate"_a = false, "out"_a = nb::none());
  define<gemm_q8_8>(module, "binary_gemm_q8_8", q8_8_doc, "a"_a, "b"_a, "depth"_a, "row_scale"_a,
                    nb::kw_only(), "transpose_b"_a = false, "out"_a = nb::none());
});

}  // namespace
}  // namespace sylvite::python
