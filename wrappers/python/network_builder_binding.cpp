#include <cstdint>
#include <limits>
#include <new>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "sylvite/network.h"
#include "wrappers/python/method.h"
#include "wrappers/python/network_builder.h"

namespace sylvite::python {
namespace {

/// An array of any real type, rounded to float32.
template <int Rank>
struct RealWeights : View<const float, Rank> {};

/// A number, a vector of any real type, or None, which is empty.
struct Numbers : std::vector<float> {};

struct Divisor : std::variant<Value, Numbers> {};

struct ChoiceParameter {
  static std::string annotation() { return Parameter<Choice>::annotation(); }
};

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
struct Parameter<Divisor> {
  static std::string annotation() { return Parameter<Numbers>::annotation().append(" | Value"); }
  static Divisor convert(Call& call, const Object& argument) {
    if (nb::isinstance<Value>(argument.value)) {
      return {Parameter<Value>::convert(call, argument)};
    }
    return {Parameter<Numbers>::convert(call, argument)};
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
struct Parameter<ImageLayout> : ChoiceParameter {
  static ImageLayout convert(Call& /*call*/, const Object& argument) {
    return Choice{argument}.among<ImageLayout>(
        {{"NCHW", ImageLayout::nchw}, {"NHWC", ImageLayout::nhwc}});
  }
};

template <>
struct Parameter<SamePadding> : ChoiceParameter {
  static SamePadding convert(Call& /*call*/, const Object& argument) {
    using enum SamePadding;
    return Choice{argument}.among<SamePadding>(
        {{"none", none}, {"upper", upper}, {"lower", lower}});
  }
};

template <>
struct Parameter<sylvite::Function> : ChoiceParameter {
  static sylvite::Function convert(Call& /*call*/, const Object& argument) {
    using enum sylvite::Function;
    return Choice{argument}.among<sylvite::Function>({{"sigmoid", sigmoid},
                                                      {"tanh", tanh},
                                                      {"silu", silu},
                                                      {"gelu", gelu},
                                                      {"gelu_tanh", gelu_tanh},
                                                      {"hard_swish", hard_swish},
                                                      {"softplus", softplus},
                                                      {"erf", erf},
                                                      {"exp", exp},
                                                      {"log", log},
                                                      {"sqrt", sqrt}});
  }
};

template <>
struct Parameter<Reduction> : ChoiceParameter {
  static Reduction convert(Call& /*call*/, const Object& argument) {
    using enum Reduction;
    return Choice{argument}.among<Reduction>(
        {{"sum", sum}, {"mean", mean}, {"max", max}, {"min", min}});
  }
};

template <>
struct Parameter<PadMode> : ChoiceParameter {
  static PadMode convert(Call& /*call*/, const Object& argument) {
    using enum PadMode;
    return Choice{argument}.among<PadMode>(
        {{"constant", constant}, {"reflect", reflect}, {"edge", edge}, {"wrap", wrap}});
  }
};

template <>
struct Parameter<BlockOrder> : ChoiceParameter {
  static BlockOrder convert(Call& /*call*/, const Object& argument) {
    using enum BlockOrder;
    return Choice{argument}.among<BlockOrder>(
        {{"channels_last", channels_last}, {"channels_first", channels_first}});
  }
};

template <>
struct Parameter<Sampling> : ChoiceParameter {
  static Sampling convert(Call& /*call*/, const Object& argument) {
    using enum Sampling;
    return Choice{argument}.among<Sampling>({{"nearest", nearest}, {"linear", linear}});
  }
};

template <>
struct Parameter<Coordinates> : ChoiceParameter {
  static Coordinates convert(Call& /*call*/, const Object& argument) {
    using enum Coordinates;
    return Choice{argument}.among<Coordinates>({{"half_pixel", half_pixel},
                                                {"pytorch_half_pixel", pytorch_half_pixel},
                                                {"align_corners", align_corners},
                                                {"asymmetric", asymmetric}});
  }
};

template <>
struct Parameter<Nearest> : ChoiceParameter {
  static Nearest convert(Call& /*call*/, const Object& argument) {
    using enum Nearest;
    return Choice{argument}.among<Nearest>({{"round_prefer_floor", round_prefer_floor},
                                            {"round_prefer_ceil", round_prefer_ceil},
                                            {"floor", floor},
                                            {"ceil", ceil}});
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
           Padding padding, Size2d dilation, int64_t groups, float pad_value, SamePadding same) {
  return (builder.*member)(x, weights, {stride, padding, dilation, groups, pad_value, same});
}

template <auto member, class Weights>
Value transposed(Call& /*call*/, Builder& builder, Value x, const Weights& weights, Size2d stride,
                 Padding padding, Size2d dilation, int64_t groups, Size2d output_padding) {
  return (builder.*member)(x, weights, {stride, padding, dilation, groups, output_padding});
}

Value divide(Call& /*call*/, Builder& builder, Value x, const Divisor& divisor) {
  const Value* value = std::get_if<Value>(&divisor);
  return value != nullptr ? builder.divide(x, *value)
                          : builder.divide(x, std::get<Numbers>(divisor));
}

Value max_pool(Call& /*call*/, Builder& builder, Value x, std::optional<Size2d> kernel_size,
               PoolStride stride, Padding padding, bool ceil_mode, SamePadding same) {
  return builder.max_pool(x, {kernel_size, stride, padding, ceil_mode, true, same});
}

Value avg_pool(Call& /*call*/, Builder& builder, Value x, std::optional<Size2d> kernel_size,
               PoolStride stride, Padding padding, bool ceil_mode, bool count_include_pad,
               SamePadding same) {
  return builder.avg_pool(x, {kernel_size, stride, padding, ceil_mode, count_include_pad, same});
}

Value resize(Call& /*call*/, Builder& builder, Value x, std::optional<Size2d> size,
             std::optional<Value> like, float scale_y, float scale_x, Sampling sampling,
             Coordinates coordinates, Nearest nearest) {
  return builder.resize(x, {size, like, scale_y, scale_x, sampling, coordinates, nearest});
}

Extents shape_of(Call& /*call*/, Builder& builder, Value x) { return to_tuple(builder.shape(x)); }

Value add_input(Call& /*call*/, Builder& builder, const Shape& sample, ImageLayout layout,
                bool free_height, bool free_width) {
  return builder.add_input(sample, layout, {free_height, free_width});
}

void add_output(Call& /*call*/, Builder& builder, Value output, ImageLayout layout,
                const std::optional<Shape>& sample, bool as_integers) {
  builder.add_output(output, layout, sample, as_integers);
}

Network build(Call& /*call*/, Builder& builder, std::optional<Value> output, ImageLayout layout,
              const std::optional<Shape>& sample) {
  if (output.has_value()) {
    return builder.build(*output, layout, sample);
  }
  if (layout != ImageLayout::nchw || sample.has_value()) {
    Object{"build", "output", {}}.fail(
        ErrorCode::bad_value, "is None, so layout and sample must be given to add_output instead");
  }
  return builder.build();
}

void construct(Builder* self, nb::handle sample, nb::handle layout, nb::handle free_height,
               nb::handle free_width) {
  constexpr const char* name = "NetworkBuilder";
  Call call;
  new (self) Builder{
      convert<Shape>(call, {name, "sample", sample}),
      convert<ImageLayout>(call, {name, "layout", layout}),
      {to_bool({name, "free_height", free_height}), to_bool({name, "free_width", free_width})}};
}

constexpr const char* builder_doc = R"(Describes a network one layer at a time.

`sample` is the input's shape without its batch axis: (C,), or an image in `layout`.
Inside the network, images are always (H, W, C). Each layer means just what it says,
in float32; build() turns signs into bits and fuses layers without changing a result.
An argument for each channel may also be one number for all. A free height or width
follows each call of the network.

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

using Class = nb::class_<Builder>;

/// Arguments allow None, so that ours is the error.
auto needed(const char* name) { return nb::arg(name).none(); }
template <class T>
auto unless(const char* name, const T& value) {
  return needed(name) = value;
}

/// A layer whose parameters have these types.
template <auto member, class... Types, class... Extras>
void define_layer(Class& builder, const char* name, const char* doc, const Extras&... extras) {
  define_method<layer<member, Types...>>(builder, name, "Value", doc, extras...);
}

void define_ends(Class& builder) {
  const auto layout = unless("layout", "NCHW"), sample = unless("sample", nb::none());
  const auto free_height = unless("free_height", false), free_width = unless("free_width", false);
  builder
      .def("__init__", construct, needed("sample"), layout, nb::kw_only(), free_height, free_width,
           nb::sig("def __init__(self, sample: collections.abc.Sequence[typing.SupportsIndex], "
                   "layout: str = 'NCHW', *, free_height: bool = False, free_width: bool = False) "
                   "-> None"))
      .def("input", &Builder::input, "The network's first input.");
  define_method<add_input>(builder, "add_input", "Value",
                           "A further input, with the constructor's arguments.", needed("sample"),
                           layout, nb::kw_only(), free_height, free_width);
  define_layer<&Builder::constant, RealWeights<3>>(
      builder, "constant", "The same values [H, W, C] in every sample.", needed("values"));
  define_method<shape_of>(builder, "shape", "tuple[int, ...]", "(C,) or (H, W, C).", needed("x"));
  define_layer<&Builder::name, Value, std::string_view>(
      builder, "name", "Names the layer that made x, and returns x.", needed("x"), needed("text"));
  define_method<add_output>(
      builder, "add_output", "None",
      "Adds an output for build(). An image is written in layout, and a sample\n"
      "shape with as many elements replaces its shape. Integers are int64.",
      needed("output"), layout, sample, unless("as_integers", false));
  define_method<build>(builder, "build", "Network",
                       "The network up to the outputs that were added, or to just this output,\n"
                       "with a layout and a sample as in add_output.",
                       unless("output", nb::none()), layout, sample);
}

void define_weighted_layers(Class& builder) {
  using Bits = View<const uint32_t, 4>;
  const auto x = needed("x"), weights = needed("weights");
  const auto define_conv = [&]<auto function>(const char* name, const char* doc,
                                              const auto&... more) {
    define_method<function>(builder, name, "Value", doc, x, weights, nb::kw_only(),
                            unless("stride", 1), unless("padding", 0), unless("dilation", 1),
                            unless("groups", 1), more...);
  };
  const auto pad_value = unless("pad_value", 0.0), same = unless("same", "none");
  const auto output_padding = unless("output_padding", 0);
  define_conv.operator()<conv<&Builder::conv, RealWeights<4>>>(
      "conv",
      "Convolves an image with weights [O, KH, KW, C / groups]. A bias is an affine.\n"
      "A same of 'upper' or 'lower' replaces padding, as ONNX's auto_pad does.",
      pad_value, same);
  define_conv.operator()<conv<&Builder::binary_conv, Bits>>(
      "binary_conv", "conv with weights of +1 and -1 from pack_bits. On signs, it runs on bits.",
      pad_value, same);
  define_conv.operator()<transposed<&Builder::conv_transpose, RealWeights<4>>>(
      "conv_transpose", "As PyTorch's, but with weights [O, KH, KW, C / groups].", output_padding);
  define_conv.operator()<transposed<&Builder::binary_conv_transpose, Bits>>(
      "binary_conv_transpose", "conv_transpose with weights of +1 and -1 from pack_bits.",
      output_padding);
  define_layer<&Builder::dense, Value, RealWeights<2>>(
      builder, "dense", "Multiplies a vector by weights [O, C].", x, weights);
  define_layer<&Builder::binary_dense, Value, View<const uint32_t, 2>>(
      builder, "binary_dense", "dense with weights of +1 and -1 from pack_bits.", x, weights);
}

void define_element_layers(Class& builder) {
  const auto x = needed("x"), a = needed("a"), b = needed("b");
  const auto threshold = unless("threshold", nb::none());
  define_layer<&Builder::affine, Value, Numbers, Numbers>(
      builder, "affine", "x * scale + bias, for each channel.", x, unless("scale", nb::none()),
      unless("bias", nb::none()));
  define_layer<&Builder::relu, Value>(builder, "relu", "max(x, 0).", x);
  define_layer<&Builder::prelu, Value, Numbers>(
      builder, "prelu", "x where it is positive, else x * slope.", x, needed("slope"));
  define_layer<&Builder::clip, Value, float, float>(
      builder, "clip", "Limits x to a range, by default with no upper end.", x, needed("lowest"),
      unless("highest", std::numeric_limits<double>::infinity()));
  define_layer<&Builder::sign, Value, Numbers, bool>(
      builder, "sign", "1 where x > threshold, or >= if zero_is_positive; -1 elsewhere.", x,
      threshold, unless("zero_is_positive", false));
  define_layer<&Builder::ternary_sign, Value, Numbers>(
      builder, "ternary_sign", "1 above the threshold, 0 at it and -1 below.", x, threshold);
  define_layer<&Builder::apply, Value, sylvite::Function>(
      builder, "apply",
      "One of 'sigmoid', 'tanh', 'silu', 'gelu', 'gelu_tanh', 'hard_swish',\n"
      "'softplus', 'erf', 'exp', 'log' and 'sqrt'.",
      x, needed("function"));
  define_layer<&Builder::power, Value, float>(builder, "power", "x ** exponent.", x,
                                              needed("exponent"));
  define_layer<&Builder::add, Value, Value>(
      builder, "add", "a + b, of two images or two vectors. An extent of 1 is broadcast.", a, b);
  define_layer<&Builder::subtract, Value, Value>(builder, "subtract", "a - b, broadcast as in add.",
                                                 a, b);
  define_layer<&Builder::multiply, Value, Value>(builder, "multiply", "a * b, broadcast as in add.",
                                                 a, b);
  define_method<divide>(
      builder, "divide", "Value",
      "x / divisor, which is a number for each channel, or a Value broadcast as in add.", x,
      needed("divisor"));
  define_layer<&Builder::maximum, Value, Value>(builder, "maximum",
                                                "The greater, broadcast as in add.", a, b);
  define_layer<&Builder::minimum, Value, Value>(builder, "minimum",
                                                "The lesser, broadcast as in add.", a, b);
}

void define_channel_layers(Class& builder) {
  const auto x = needed("x"), k = needed("k");
  const auto largest = unless("largest", true);
  define_layer<&Builder::reduce, Value, Reduction, int64_t>(
      builder, "reduce", "The 'sum', 'mean', 'max' or 'min' of each of groups runs of channels.", x,
      needed("reduction"), unless("groups", 1));
  define_layer<&Builder::top_k, Value, int64_t, bool>(
      builder, "top_k", "The k best channels of each pixel, best first and ties by lowest index.",
      x, k, largest);
  define_layer<&Builder::top_k_indices, Value, int64_t, bool>(
      builder, "top_k_indices", "The indices of top_k. With a k of 1, this is argmax.", x, k,
      largest);
  define_layer<&Builder::layer_norm, Value, float>(
      builder, "layer_norm", "(x - mean) / sqrt(variance + epsilon), over each pixel's channels.",
      x, unless("epsilon", 1e-5));
  define_layer<&Builder::group_norm, Value, int64_t, float>(
      builder, "group_norm", "layer_norm over all the pixels of each of groups runs of channels.",
      x, needed("groups"), unless("epsilon", 1e-5));
  define_layer<&Builder::rms_norm, Value, float>(
      builder, "rms_norm", "x / sqrt(mean of the squares + epsilon), over each pixel's channels.",
      x, unless("epsilon", 1e-6));
  define_layer<&Builder::l2_normalize, Value, float>(
      builder, "l2_normalize", "x / max(its length, epsilon), over each pixel's channels.", x,
      unless("epsilon", 1e-12));
  define_layer<&Builder::softmax, Value>(builder, "softmax", "Over the channels.", x);
  define_layer<&Builder::log_softmax, Value>(builder, "log_softmax", "Over the channels.", x);
  define_layer<&Builder::concat, Value, Value>(
      builder, "concat", "The channels of a, then those of b.", needed("a"), needed("b"));
  define_layer<&Builder::gather, Value, std::vector<int64_t>, float>(
      builder, "gather", "The listed channels of x, and fill for each -1 in the list.", x,
      needed("channels"), unless("fill", 0.0));
}

void define_pixel_layers(Class& builder) {
  const auto x = needed("x"), block = needed("block");
  const auto like = unless("like", nb::none()), order = unless("order", "channels_last");
  const auto define_pool = [&]<auto function>(const char* name, const auto&... more) {
    define_method<function>(
        builder, name, "Value", "As PyTorch's; by default global. same is as in conv.", x,
        unless("kernel_size", nb::none()), unless("stride", nb::none()), unless("padding", 0),
        unless("ceil_mode", false), more..., nb::kw_only(), unless("same", "none"));
  };
  define_pool.operator()<max_pool>("max_pool");
  define_pool.operator()<avg_pool>("avg_pool", unless("count_include_pad", true));
  define_method<resize>(
      builder, "resize", "Value",
      "To size, or else to the size of like, or else by the scales. The options are\n"
      "those of ONNX's Resize, and sampling is 'nearest' or 'linear'.",
      x, nb::kw_only(), unless("size", nb::none()), like, unless("scale_y", 1.0),
      unless("scale_x", 1.0), unless("sampling", "nearest"), unless("coordinates", "half_pixel"),
      unless("nearest", "round_prefer_floor"));
  define_layer<&Builder::pad, Value, Padding, PadMode, float>(
      builder, "pad", "mode is 'constant', 'reflect', 'edge' or 'wrap'. Negative padding cuts.", x,
      needed("padding"), unless("mode", "constant"), unless("value", 0.0));
  define_layer<&Builder::tile, Value, Size2d>(builder, "tile", "Copies of an image, side by side.",
                                              x, needed("repeats"));
  define_layer<&Builder::expand, Value, Value>(
      builder, "expand", "Repeats a height or width of 1 to that of like.", x, needed("like"));
  define_layer<&Builder::depth_to_space, Value, Size2d, BlockOrder>(
      builder, "depth_to_space",
      "Spreads channels over blocks. 'channels_first' is PyTorch's pixel_shuffle.", x, block,
      order);
  define_layer<&Builder::space_to_depth, Value, Size2d, BlockOrder>(
      builder, "space_to_depth", "The inverse of depth_to_space.", x, block, order);
  define_layer<&Builder::flatten, Value, ImageLayout>(
      builder, "flatten", "An image's elements, in the order that they have in layout.", x,
      needed("layout"));
  define_layer<&Builder::reshape, Value, Shape, std::optional<Value>>(
      builder, "reshape",
      "The same elements, channels last, as (C,) or (H, W, C). An extent of -1 is\n"
      "the rest, and -2 and -3 are the height and width of like, by default x.",
      x, needed("shape"), like);
}

}  // namespace

void define_builder(nb::module_& module) {
  define_class<Value>(module, "Value", value_doc);
  Class builder = define_class<Builder>(module, "NetworkBuilder", builder_doc);
  define_ends(builder);
  define_weighted_layers(builder);
  define_element_layers(builder);
  define_channel_layers(builder);
  define_pixel_layers(builder);
  finish_class<Value>();
  finish_class<Builder>();
}

}  // namespace sylvite::python
