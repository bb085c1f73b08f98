#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <limits>
#include <new>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "sylvite/network.h"
#include "wrappers/python/binding.h"
#include "wrappers/python/method.h"

namespace sylvite::python {
namespace {

/// An array of any real type, rounded to float32.
template <int Rank>
struct RealWeights : View<const float, Rank> {};

/// A number, a vector of any real type, or None, which is empty.
struct Numbers : std::vector<float> {};

}  // namespace

// NOLINTBEGIN(modernize-use-string-view): annotations are joined into longer ones.

template <>
struct Parameter<Value> {
  static std::string annotation() { return "Value"; }
  static Value convert(Call& /*call*/, const Object& argument) {
    if (!nb::isinstance<Value>(argument.value) || !nb::inst_ready(argument.value)) {
      argument.refuse(ErrorCode::bad_type, "a Value that the builder returned");
    }
    return *nb::inst_ptr<Value>(argument.value);
  }
};

template <int Rank>
struct Parameter<RealWeights<Rank>> {
  static std::string annotation() { return array_annotation; }
  static RealWeights<Rank> convert(Call& call, const Object& argument) {
    return {typed_view<float, Rank>(argument, call.input_as_float(argument))};
  }
};

template <>
struct Parameter<Numbers> {
  static std::string annotation() {
    return Parameter<Floats>::annotation().append(" | float | None");
  }
  static Numbers convert(Call& call, const Object& argument) {
    if (argument.value.is_none()) {
      return {};
    }
    if (!to_items(argument).has_value()) {
      return {{Parameter<float>::convert(call, argument)}};
    }
    const Floats values = Parameter<Floats>::convert(call, argument);
    if (values.memory() != Memory::host) {
      argument.fail(ErrorCode::bad_value, "is on a CUDA device but must be on the CPU");
    }
    if (values.extent(0) == 0) {
      argument.fail(ErrorCode::bad_shape, "has 0 values but must have 1, or one for each channel");
    }
    return {{values.data(), values.data() + values.extent(0)}};
  }
};

template <>
struct Parameter<Shape> {
  static std::string annotation() { return Parameter<std::vector<int64_t>>::annotation(); }
  static Shape convert(Call& call, const Object& argument) {
    const auto extents = Parameter<std::vector<int64_t>>::convert(call, argument);
    check_rank(argument, extents.size());
    return Shape(extents);
  }
};

template <>
struct Parameter<ImageLayout> {
  static std::string annotation() { return "str"; }
  static ImageLayout convert(Call& /*call*/, const Object& argument) {
    return Choice{argument}.among<ImageLayout>(
        {{"NCHW", ImageLayout::nchw}, {"NHWC", ImageLayout::nhwc}});
  }
};

// NOLINTEND(modernize-use-string-view)

namespace {

using Builder = NetworkBuilder;

/// For the layers whose arguments need no more than their conversion.
template <auto member, class... Types>
Value layer(Call& /*call*/, Builder& builder, Types... arguments) {
  return (builder.*member)(arguments...);
}

template <auto member, class Weights>
Value conv(Call& /*call*/, Builder& builder, Value x, const Weights& weights, Size2d stride,
           Padding padding, Size2d dilation, int64_t groups, float pad_value) {
  return (builder.*member)(x, weights, {stride, padding, dilation, groups, pad_value});
}

Value max_pool(Call& /*call*/, Builder& builder, Value x, std::optional<Size2d> kernel_size,
               PoolStride stride, Padding padding, bool ceil_mode) {
  return builder.max_pool(x, {kernel_size, stride, padding, ceil_mode});
}

Value avg_pool(Call& /*call*/, Builder& builder, Value x, std::optional<Size2d> kernel_size,
               PoolStride stride, Padding padding, bool ceil_mode, bool count_include_pad) {
  return builder.avg_pool(x, {kernel_size, stride, padding, ceil_mode, count_include_pad});
}

Extents shape_of(Call& /*call*/, Builder& builder, Value x) { return to_tuple(builder.shape(x)); }

Network build(Call& /*call*/, Builder& builder, Value output, ImageLayout layout,
              const std::optional<Shape>& sample) {
  return builder.build(output, layout, sample);
}

void construct(Builder* self, nb::handle sample, nb::handle layout) {
  constexpr const char* name = "NetworkBuilder";
  Call call;
  const auto shape = convert<Shape>(call, {name, "sample", sample});
  new (self) Builder(shape, convert<ImageLayout>(call, {name, "layout", layout}));
}

nb::object run(Call& call, Network& network, const Strided& x, const Out& out) {
  const AnyView result = call.output(out, type_of<float>, network.run_shape(x.extents()));
  return call.run([&] { network.run(x, result, call.context()); });
}

std::vector<LayerInfo> profile(const Network& network) {
  Call call;
  std::vector<LayerInfo> layers;
  call.perform([&] { layers = network.profile(call.context()); });
  return layers;
}

std::string tabulate(const Network& network) {
  Call call;
  std::string table;
  call.perform([&] { table = to_string(network, call.context()); });
  return table;
}

nb::object from_onnx(nb::handle path_or_bytes, nb::handle output) {
  return nb::module_::import_("sylvite._onnx")
      .attr("load_network")(path_or_bytes, "output"_a = output);
}

/// Names may hold any bytes.
nb::str to_str(const std::string& text) {
  return nb::borrow<nb::str>(
      checked(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace")));
}

constexpr const char* builder_doc = R"(Describes a network one layer at a time.

`sample` is the input's shape without its batch axis: (C,), or an image in `layout`.
Inside the network, images are always (H, W, C). Each layer means just what it says,
in float32; build() turns signs into bits and fuses layers without changing a result.
An argument for each channel may also be one number for all.

>>> b = sylvite.NetworkBuilder((3,))
>>> weights = sylvite.pack_bits(np.array([[1, -1, 1], [1, 1, 1]]))
>>> scores = b.binary_dense(b.sign(b.input(), threshold=127), weights)
>>> b.build(scores).run(np.array([[200, 10, 255]], np.uint8))
array([[3., 1.]], dtype=float32)
)";

constexpr const char* value_doc = R"(The output of one of a NetworkBuilder's layers.

>>> b = sylvite.NetworkBuilder((3, 32, 32))
>>> b.shape(b.max_pool(b.input(), 2))
(16, 16, 3)
)";

constexpr const char* network_doc = R"(A network on the CPU, from from_onnx or a NetworkBuilder.

It is immutable, so threads may share it. print() shows each step with its kernel,
its size and its share of the time.

>>> b = sylvite.NetworkBuilder((2,))
>>> network = b.build(b.relu(b.affine(b.input(), scale=[2, -1], bias=1)))
>>> network.run(np.array([[1, 3]], np.float32))
array([[3., 0.]], dtype=float32)
)";

constexpr const char* info_doc = R"(One step of a Network, which may do the work of several layers.

>>> b = sylvite.NetworkBuilder((2,))
>>> network = b.build(b.relu(b.affine(b.input(), bias=1)))
>>> [step.kernel for step in network.layers()]
['input', 'bias, ReLU']
)";

constexpr const char* from_onnx_doc = R"(Imports an ONNX model, which needs the package onnx.

`output` names a tensor to stop at, such as the scores before a Softmax.)";

void define_builder(nb::module_& module) {
  auto builder = define_class<Builder>(module, "NetworkBuilder", builder_doc);
  builder
      .def("__init__", construct, "sample"_a.none(), "layout"_a.none() = "NCHW",
           nb::sig("def __init__(self, sample: collections.abc.Sequence[typing.SupportsIndex], "
                   "layout: str = 'NCHW') -> None"))
      .def("input", &Builder::input, "The network's input.");
  const auto x = "x"_a.none(), weights = "weights"_a.none();
  const auto unless = [](const char* name, const auto& value) {
    return nb::arg(name).none() = value;
  };
  const auto none = nb::none();
  const auto define_conv = [&]<auto function>(const char* name, const char* doc) {
    define_method<function>(builder, name, "Value", doc, x, weights, nb::kw_only(),
                            unless("stride", 1), unless("padding", 0), unless("dilation", 1),
                            unless("groups", 1), unless("pad_value", 0.0));
  };

  define_method<shape_of>(builder, "shape", "tuple[int, ...]", "(C,) or (H, W, C).", x);
  define_method<layer<&Builder::name, Value, std::string_view>>(
      builder, "name", "Value", "Names the layer that made x, and returns x.", x, "text"_a.none());
  define_conv.operator()<conv<&Builder::conv, RealWeights<4>>>(
      "conv", "Convolves an image with weights [O, KH, KW, C / groups]. A bias is an affine.");
  define_conv.operator()<conv<&Builder::binary_conv, View<const uint32_t, 4>>>(
      "binary_conv", "conv with weights of +1 and -1 from pack_bits. On signs, it runs on bits.");
  define_method<layer<&Builder::dense, Value, RealWeights<2>>>(
      builder, "dense", "Value", "Multiplies a vector by weights [O, C].", x, weights);
  define_method<layer<&Builder::binary_dense, Value, View<const uint32_t, 2>>>(
      builder, "binary_dense", "Value", "dense with weights of +1 and -1 from pack_bits.", x,
      weights);
  define_method<layer<&Builder::affine, Value, Numbers, Numbers>>(
      builder, "affine", "Value", "x * scale + bias, for each channel.", x, unless("scale", none),
      unless("bias", none));
  define_method<layer<&Builder::divide, Value, Numbers>>(
      builder, "divide", "Value", "x / divisor, for each channel.", x, "divisor"_a.none());
  define_method<layer<&Builder::relu, Value>>(builder, "relu", "Value", "max(x, 0).", x);
  define_method<layer<&Builder::prelu, Value, Numbers>>(
      builder, "prelu", "Value", "x where it is positive, else x * slope.", x, "slope"_a.none());
  define_method<layer<&Builder::clip, Value, float, float>>(
      builder, "clip", "Value", "Limits x to a range, by default with no upper end.", x,
      "lowest"_a.none(), unless("highest", std::numeric_limits<double>::infinity()));
  define_method<layer<&Builder::sign, Value, Numbers, bool>>(
      builder, "sign", "Value", "1 where x > threshold, or >= if zero_is_positive; -1 elsewhere.",
      x, unless("threshold", none), unless("zero_is_positive", false));
  define_method<layer<&Builder::add, Value, Value>>(
      builder, "add", "Value", "The sum of two values of one shape.", "a"_a.none(), "b"_a.none());
  define_method<layer<&Builder::concat, Value, Value>>(builder, "concat", "Value",
                                                       "The channels of a, then those of b.",
                                                       "a"_a.none(), "b"_a.none());
  define_method<layer<&Builder::gather, Value, std::vector<int64_t>, float>>(
      builder, "gather", "Value", "The listed channels of x, and fill for each -1 in the list.", x,
      "channels"_a.none(), unless("fill", 0.0));
  define_method<max_pool>(builder, "max_pool", "Value", "As PyTorch's; by default global.", x,
                          unless("kernel_size", none), unless("stride", none), unless("padding", 0),
                          unless("ceil_mode", false));
  define_method<avg_pool>(builder, "avg_pool", "Value", "As PyTorch's; by default global.", x,
                          unless("kernel_size", none), unless("stride", none), unless("padding", 0),
                          unless("ceil_mode", false), unless("count_include_pad", true));
  define_method<layer<&Builder::flatten, Value, ImageLayout>>(
      builder, "flatten", "Value", "An image's elements, in the order that they have in layout.", x,
      "layout"_a.none());
  define_method<layer<&Builder::reshape, Value, Shape>>(
      builder, "reshape", "Value", "The same elements, channels last, as (C,) or (H, W, C).", x,
      "shape"_a.none());
  define_method<layer<&Builder::softmax, Value>>(builder, "softmax", "Value", "Over the channels.",
                                                 x);
  define_method<layer<&Builder::log_softmax, Value>>(builder, "log_softmax", "Value",
                                                     "Over the channels.", x);
  define_method<build>(builder, "build", "Network",
                       "The network up to output. An image is written in layout, and a sample\n"
                       "shape with as many elements replaces its shape.",
                       "output"_a.none(), unless("layout", "NCHW"), unless("sample", none));
}

const Bindings bindings([](nb::module_& module) {
  define_class<Value>(module, "Value", value_doc);
  define_class<LayerInfo>(module, "LayerInfo", info_doc)
      .def_prop_ro("name", [](const LayerInfo& info) { return to_str(info.name); })
      .def_ro("kernel", &LayerInfo::kernel)
      .def_prop_ro(
          "shape", [](const LayerInfo& info) { return to_tuple(info.shape); },
          "Of one sample of its output, channels last.")
      .def_ro("gives_bits", &LayerInfo::gives_bits)
      .def_ro("multiply_adds", &LayerInfo::multiply_adds, "For one sample.")
      .def_ro("weight_bytes", &LayerInfo::weight_bytes)
      .def_ro("seconds", &LayerInfo::seconds, "For one sample on one thread; set by profile().")
      .def("__repr__",
           [](const LayerInfo& info) { return "<sylvite.LayerInfo: " + info.kernel + ">"; });

  auto network = define_class<Network>(module, "Network", network_doc);
  network
      .def_static("from_onnx", from_onnx, "path_or_bytes"_a.none(), nb::kw_only(),
                  "output"_a.none() = nb::none(), from_onnx_doc,
                  nb::sig("def from_onnx(path_or_bytes: str | os.PathLike[str] | bytes, *, "
                          "output: str | None = None) -> Network"))
      .def_prop_ro(
          "input_shape", [](const Network& self) { return to_tuple(self.input_shape()); },
          "That of one sample.")
      .def_prop_ro(
          "output_shape", [](const Network& self) { return to_tuple(self.output_shape()); },
          "That of one sample.")
      .def("layers", &Network::layers, "The steps that run() takes.")
      .def("profile", profile, "layers(), with their times.")
      .def("__str__", tabulate)
      .def("__repr__", [](const Network& self) {
        return nb::str("<sylvite.Network from {} to {}>")
            .format(to_tuple(self.input_shape()), to_tuple(self.output_shape()));
      });
  define_method<run>(network, "run", "typing.Any",
                     "The float32 outputs for a batch x of float32, uint8 or int8 values.",
                     "x"_a.none(), nb::kw_only(), "out"_a.none() = nb::none());
  define_builder(module);
  finish_class<Value>();
  finish_class<LayerInfo>();
  finish_class<Network>();
  finish_class<Builder>();
});

}  // namespace
}  // namespace sylvite::python
