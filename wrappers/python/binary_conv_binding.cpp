#include <array>
#include <new>
#include <optional>
#include <string>

#include "sylvite/binary_conv.h"
#include "sylvite/pack_bits.h"
#include "wrappers/python/binding.h"

namespace sylvite::python {
namespace {

int device_of(const BinaryFilters& filters) {
  return filters.memory() == Memory::cuda ? filters.device() : host_device;
}

}  // namespace

template <>
struct Parameter<BinaryFilters> {
  // NOLINTNEXTLINE(modernize-use-string-view): it is joined into a longer one.
  static std::string annotation() { return "BinaryFilters"; }
  static BinaryFilters convert(Call& call, const Object& argument) {
    if (!nb::isinstance<BinaryFilters>(argument.value)) {
      argument.refuse(ErrorCode::bad_type, "a sylvite.BinaryFilters");
    }
    if (!nb::inst_ready(argument.value)) {
      argument.fail(ErrorCode::bad_value, "is a BinaryFilters whose __init__ never finished");
    }
    const BinaryFilters& filters = *nb::inst_ptr<BinaryFilters>(argument.value);
    call.require_device(argument, device_of(filters));
    return filters;
  }
};

namespace {

using OptionalWords = std::optional<View<const uint32_t, 1>>;

constexpr const char* conv_doc = R"(The exact convolution of images of +1 and -1, held as bits.

`x` is [N, H, W, ceil(C / 32)] words, as pack_bits makes of NHWC images. The result is
[N, OH, OW, O] int32.

With `scale` or `bias`, [O] each, or a float32 `residual` of the result's shape, it is
float32: dot * scale + bias + residual, each step rounded. `residual` may be `out`.

With [O] int32 `thresholds` it is the next layer's bits: (dot > thresholds) ^ flip,
where `flip` is pack_bits of [O] booleans; sign_thresholds makes both. `pool`, an int or
(y, x), first takes the greatest dot of windows that lie side by side.

>>> x = sylvite.pack_bits(np.ones((1, 2, 2, 1)))
>>> filters = sylvite.BinaryFilters(sylvite.pack_bits(np.ones((1, 3, 3, 1))), 1, padding=1)
>>> sylvite.binary_conv2d(x, filters)[0, :, :, 0]
array([[4, 4],
       [4, 4]], dtype=int32)
>>> sylvite.binary_conv2d(x, filters, scale=[0.5], bias=[1])[0, 0, 0]
array([3.], dtype=float32)
>>> sylvite.binary_conv2d(x, filters, thresholds=np.int32([3]), pool=2)
array([[[[1]]]], dtype=uint32)
)";

constexpr const char* conv_name = "binary_conv2d";

nb::object convolve(Call& call, const BitImages& x, const BinaryFilters& filters,
                    const std::optional<Floats>& scale, const std::optional<Floats>& bias,
                    const std::optional<View<const float, 4>>& residual,
                    const std::optional<View<const int32_t, 1>>& thresholds,
                    const OptionalWords& flip, Size2d pool, const Out& out) {
  const bool is_float = scale || bias || residual;
  if (thresholds.has_value()) {
    if (is_float) {
      Object{conv_name, "thresholds", {}}.fail(ErrorCode::bad_value,
                                               "cannot be combined with scale, bias or residual");
    }
    const ConvThresholds output{*thresholds, flip, pool};
    const auto result = call.output<uint32_t>(out, binary_conv2d_bits_shape(x, filters, pool));
    return call.run([&] { binary_conv2d(x, filters, result, output, call.context()); });
  }
  if (flip || pool != Size2d(1)) {
    Object{conv_name, flip ? "flip" : "pool", {}}.fail(ErrorCode::bad_value, "needs thresholds");
  }
  if (is_float) {
    const ConvFloatOutput output{scale, bias, residual};
    const auto result = call.output<float>(out, binary_conv2d_shape(x, filters));
    return call.run([&] { binary_conv2d(x, filters, result, output, call.context()); });
  }
  const auto result = call.output<int32_t>(out, binary_conv2d_shape(x, filters));
  return call.run([&] { binary_conv2d(x, filters, result, call.context()); });
}

constexpr const char* thresholds_doc =
    R"(The `thresholds` and `flip` of binary_conv2d for a batch norm and then a sign.

With them it gives the bit gain * dot + offset > 0, or >= 0 if `zero_is_positive`, just
as float64 arithmetic does. `gain` and `offset` are [O] finite numbers on the CPU.

>>> thresholds, flip = sylvite.sign_thresholds([2, -2], [-7, -7])
>>> thresholds, flip
(array([ 3, -4], dtype=int32), array([2], dtype=uint32))
)";

constexpr const char* thresholds_name = "sign_thresholds";

nb::object thresholds_of(Call& call, const Doubles& gain, const Doubles& offset,
                         bool zero_is_positive) {
  const Out fresh{{thresholds_name, "the result", nb::none()}};
  const auto thresholds = call.output<int32_t>(fresh, gain.extents());
  Call second;
  second.follow(call);
  const auto flip = second.output<uint32_t>(fresh, std::array{packed_words(gain.extent(0))});
  const nb::object first_result = call.run(
      [&] { sign_thresholds(gain, offset, thresholds, flip, zero_is_positive, call.context()); });
  return nb::make_tuple(first_result, second.run([] {}));
}

constexpr const char* pool_doc = R"(Max pooling of [N, H, W, words] images of bits: their OR.

Sizes are an int or (y, x), `padding` may also be (top, left, bottom, right), and
`stride` defaults to the kernel size. Padding never wins. Channels whose bit is set in
`flip`, which has as many words as a pixel, take the AND instead.

>>> x = np.uint32([0b011, 0b110]).reshape(1, 1, 2, 1)
>>> sylvite.max_pool_bits(x, (1, 2))
array([[[[7]]]], dtype=uint32)
>>> sylvite.max_pool_bits(x, (1, 2), flip=np.uint32([0b011]))
array([[[[6]]]], dtype=uint32)
)";

nb::object pool_bits(Call& call, const BitImages& x, Size2d kernel_size, PoolStride stride,
                     Padding padding, const OptionalWords& flip, const Out& out) {
  const Window window{
      .size = kernel_size, .stride = stride.value_or(kernel_size), .padding = padding};
  const auto result = call.output<uint32_t>(out, max_pool_bits_shape(x, window));
  return call.run([&] { max_pool_bits(x, result, window, flip, call.context()); });
}

constexpr const char* filters_doc = R"(A layer's filters and geometry, prepared for binary_conv2d.

`filters` is [O, KH, KW, ceil(channels / groups / 32)] words, as pack_bits makes of OHWI
weights, and `channels` is that of the images. Sizes are an int or (y, x), and `padding`
may also be (top, left, bottom, right). The padding holds `pad_value`: 0, 1 or -1.

It lives on the device of `filters`, and is immutable, so threads may share it. One on
the CPU can be pickled.

>>> weights = np.ones((64, 48, 3, 3))  # PyTorch's order
>>> sylvite.BinaryFilters(sylvite.pack_bits(weights.transpose(0, 2, 3, 1)), 48, padding=1)
<sylvite.BinaryFilters: 3x3, 48 to 64 channels, on cpu>
)";

constexpr const char* filters_name = "BinaryFilters";

BinaryConvOptions options_of(nb::handle stride, nb::handle padding, nb::handle dilation,
                             nb::handle groups, nb::handle pad_value) {
  return {.stride = to_size({filters_name, "stride", stride}),
          .dilation = to_size({filters_name, "dilation", dilation}),
          .padding = to_padding({filters_name, "padding", padding}),
          .pad_value = to_integer({filters_name, "pad_value", pad_value}, -1, 1),
          .groups = to_integer({filters_name, "groups", groups}, 1, max_extent)};
}

void construct(BinaryFilters* self, nb::handle filters, nb::handle channels, nb::handle stride,
               nb::handle padding, nb::handle dilation, nb::handle groups, nb::handle pad_value) {
  Call call;
  const auto words = convert<BitImages>(call, {filters_name, "filters", filters});
  const auto count = convert<int64_t>(call, {filters_name, "channels", channels});
  const BinaryConvOptions options = options_of(stride, padding, dilation, groups, pad_value);
  std::optional<BinaryFilters> prepared;
  call.perform([&] { prepared.emplace(words, count, options, call.context()); });
  new (self) BinaryFilters(*prepared);  // NOLINT(*-unchecked-optional-access)
}

nb::tuple to_tuple(Size2d size) { return nb::make_tuple(size.y, size.x); }

/// A pickle is a call of the constructor.
nb::tuple reduce(const BinaryFilters& self) {
  if (self.memory() != Memory::host) {
    throw nb::type_error("BinaryFilters on a GPU cannot be pickled; pickle the packed filters");
  }
  const auto& [stride, dilation, padding, pad_value, groups] = self.options();
  const nb::tuple shape = nb::make_tuple(self.outputs(), self.kernel_size().y, self.kernel_size().x,
                                         packed_words(self.channels() / groups));
  const nb::object words = nb::module_::import_("numpy").attr("empty")(shape, "uint32");
  Call call;
  const auto extent = [&](size_t axis) { return nb::cast<int64_t>(shape[axis]); };
  self.copy_to(call.output<uint32_t>(Out{{filters_name, "filters", words}},
                                     std::array{extent(0), extent(1), extent(2), extent(3)}));
  return nb::make_tuple(
      nb::type<BinaryFilters>(),
      nb::make_tuple(words, self.channels(), to_tuple(stride),
                     nb::make_tuple(padding.top, padding.left, padding.bottom, padding.right),
                     to_tuple(dilation), groups, pad_value));
}

nb::tuple kernel_size_of(const BinaryFilters& self) { return to_tuple(self.kernel_size()); }

nb::str place_of(const BinaryFilters& self) {
  return nb::str(device_name(device_of(self)).c_str());
}

nb::str describe(const BinaryFilters& self) {
  return nb::str("<sylvite.BinaryFilters: {}x{}, {} to {} channels, on {}>")
      .format(self.kernel_size().y, self.kernel_size().x, self.channels(), self.outputs(),
              place_of(self));
}

const Bindings bindings([](nb::module_& module) {
  const std::string size = Parameter<Size2d>::annotation();
  const std::string signature =
      "def __init__(self, filters: sylvite._arrays.ArrayLike, channels: typing.SupportsIndex, "
      "stride: " +
      size + " = 1, padding: " + size + " = 0, dilation: " + size +
      " = 1, groups: typing.SupportsIndex = 1, pad_value: typing.SupportsIndex = 0) -> None";
  nb::class_<BinaryFilters>(module, filters_name, filters_doc, nb::is_final(),
                            nb::is_weak_referenceable(),
                            nb::sig("@typing.final\nclass BinaryFilters()"))
      .def("__init__", construct, "filters"_a.none(), "channels"_a.none(), "stride"_a.none() = 1,
           "padding"_a.none() = 0, "dilation"_a.none() = 1, "groups"_a.none() = 1,
           "pad_value"_a.none() = 0, nb::sig(signature.c_str()))
      .def_prop_ro("outputs", &BinaryFilters::outputs, "O, the number of filters.")
      .def_prop_ro("channels", &BinaryFilters::channels, "C, the channels of the images.")
      .def_prop_ro("kernel_size", kernel_size_of, "(KH, KW).",
                   nb::sig("def kernel_size(self) -> tuple[int, int]"))
      .def_prop_ro("nbytes", &BinaryFilters::bytes, "The memory that the weights take.")
      .def_prop_ro("device", place_of, "Where it lives: 'cpu' or, for example, 'cuda:0'.")
      .def("__reduce__", reduce, nb::sig("def __reduce__(self) -> tuple[typing.Any, ...]"))
      .def("__repr__", describe)
      .attr("__module__") = "sylvite";
  define<convolve>(module, conv_name, conv_doc, "x"_a, "filters"_a, nb::kw_only(),
                   "scale"_a = nb::none(), "bias"_a = nb::none(), "residual"_a = nb::none(),
                   "thresholds"_a = nb::none(), "flip"_a = nb::none(), "pool"_a = 1,
                   "out"_a = nb::none());
  define<thresholds_of>(module, thresholds_name, thresholds_doc, "gain"_a, "offset"_a,
                        nb::kw_only(), "zero_is_positive"_a = false);
  define<pool_bits>(module, "max_pool_bits", pool_doc, "x"_a, "kernel_size"_a,
                    "stride"_a = nb::none(), "padding"_a = 0, nb::kw_only(), "flip"_a = nb::none(),
                    "out"_a = nb::none());
});

}  // namespace
}  // namespace sylvite::python
