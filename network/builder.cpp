#include <algorithm>
#include <atomic>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "network/executor.h"
#include "network/float_mode.h"
#include "network/graph.h"
#include "network/lowering.h"
#include "network/steps.h"
#include "sylvite/network.h"
#include "sylvite/pack_bits.h"
#include "wrappers/checks.h"
#include "wrappers/layers/checks.h"

namespace sylvite {
namespace {

using network::Image;
using network::Kind;
using network::Layer;
using PerChannel = NetworkBuilder::PerChannel;

std::atomic<uint64_t> builders_made{0};

/// Returns the number of elements.
int64_t check_shape(const Checks& checks, const char* name, const Shape& shape, int most_axes) {
  if (shape.size() < 1 || shape.size() > most_axes || std::ranges::min(shape) < 1) {
    checks.fail(ErrorCode::bad_shape, name, " is ", to_string(shape), " but must have from 1 to ",
                most_axes, " extents, each at least 1");
  }
  const int64_t elements = checks.extents(name, shape);
  if (elements > max_layer_elements) {
    checks.fail(ErrorCode::too_large, name, " is ", to_string(shape), " but must have at most ",
                max_layer_elements, " elements");
  }
  return elements;
}

void check_same_elements(const Checks& checks, const char* name, const Shape& shape, int most_axes,
                         const Shape& of) {
  if (check_shape(checks, name, shape, most_axes) != Image(of).elements()) {
    checks.fail(ErrorCode::bad_shape, name, " is ", to_string(shape),
                " but must have as many elements as ", to_string(of));
  }
}

void check_layout(const Checks& checks, ImageLayout layout) {
  if (layout != ImageLayout::nchw && layout != ImageLayout::nhwc) {
    checks.fail(ErrorCode::bad_value, "layout is ", static_cast<int>(layout),
                " but must be nchw or nhwc");
  }
}

void check_finite(const Checks& checks, const char* name, PerChannel values) {
  const auto found =
      std::ranges::find_if(values, [](float value) { return !std::isfinite(value); });
  if (found != values.end()) {
    checks.fail(ErrorCode::bad_value, name, " holds ", *found, " at index ", found - values.begin(),
                " but must be finite");
  }
}

std::vector<float> for_each_channel(const Checks& checks, const char* name, PerChannel values,
                                    const Shape& shape) {
  const int64_t channels = Image(shape).channels;
  if (values.size() == 1) {
    return std::vector<float>(channels, values[0]);
  }
  if (std::ssize(values) != channels) {
    checks.fail(ErrorCode::bad_shape, name, " has ", values.size(),
                " elements but must have 1, or one for each of the ", channels, " channels");
  }
  return {values.begin(), values.end()};
}

template <class T>
std::vector<T> elements_of(const View<const T, 4>& view) {
  std::vector<T> elements;
  elements.reserve(view.extent(0) * view.extent(1) * view.extent(2) * view.extent(3));
  for (int64_t filter = 0; filter < view.extent(0); ++filter) {
    for (int64_t y = 0; y < view.extent(1); ++y) {
      for (int64_t x = 0; x < view.extent(2); ++x) {
        const T* row = &view(filter, y, x, 0);
        elements.insert(elements.end(), row, row + view.extent(3));
      }
    }
  }
  return elements;
}

}  // namespace

struct [[gnu::visibility("hidden")]] NetworkBuilder::State {
  [[nodiscard]] const Layer& layer(const Checks& checks, Value value,
                                   const char* name = "x") const {
    if (value.builder != id || value.index < 0 || value.index >= std::ssize(graph)) {
      checks.fail(ErrorCode::bad_value, name, " must be a value that this builder made");
    }
    return graph[value.index];
  }

  [[nodiscard]] Shape shape(const Checks& checks, Value x, int rank) const {
    const Shape& shape = layer(checks, x).shape;
    if (shape.size() != rank) {
      checks.fail(ErrorCode::bad_shape, "x has shape ", to_string(shape), " but must be ",
                  rank == 1 ? "a vector; flatten it first" : "an image; reshape it first");
    }
    return shape;
  }

  Value append(Layer&& layer) {
    graph.push_back(std::move(layer));
    return {id, static_cast<int>(graph.size() - 1)};
  }

  [[nodiscard]] Layer per_channel(const Checks& checks, Kind kind, Value x, const char* name,
                                  PerChannel values) const {
    const Shape& shape = layer(checks, x).shape;
    check_finite(checks, name, values);
    return {kind, shape, x.index, -1, {}, for_each_channel(checks, name, values, shape)};
  }

  /// `weights` has four axes, or two for a dense layer.
  template <class T, int Rank>
  Value conv(const char* name, Value x, const View<const T, Rank>& weights,
             const ConvOptions& options) {
    constexpr bool is_binary = std::is_same_v<T, uint32_t>, is_dense = Rank == 2;
    const Checks checks(name);
    const Image image(shape(checks, x, Rank - 1));
    checks.input({"weights", weights});
    layers::check_size(checks, "weights", Shape(weights.extents()), Rank);
    View<const T, 4> filters;
    if constexpr (is_dense) {
      filters = {weights.data(),
                 {weights.extent(0), 1, 1, weights.extent(1)},
                 {weights.stride(0), 0, 0, 1}};
    } else {
      filters = weights;
    }

    Shape weight_shape(filters.extents());
    // conv_shape refuses groups that do not fit.
    if (options.groups >= 1 && image.channels % options.groups == 0) {
      weight_shape[3] = image.channels / options.groups;
      const int64_t width = is_binary ? packed_words(weight_shape[3]) : weight_shape[3];
      if (filters.extent(3) != width) {
        checks.fail(ErrorCode::bad_shape, "weights has shape ", to_string(Shape(weights.extents())),
                    " but its last axis must be ", width, ", as a filter reads ", weight_shape[3],
                    is_binary ? " channels, packed 32 to a word" : " channels");
      }
    }
    const Shape out = layers::conv_shape(checks, image.shape(), weight_shape, options);
    Layer layer{is_binary ? Kind::binary_conv : Kind::conv, is_dense ? Shape{out[2]} : out,
                x.index};
    layer.weight_shape = weight_shape;
    layer.conv = options;
    if constexpr (is_binary) {
      layer.bits = elements_of(filters);
    } else {
      layer.values = elements_of(filters);
      check_finite(checks, "weights", layer.values);
    }
    return append(std::move(layer));
  }

  Value pool(const char* name, Kind kind, Value x, const PoolWindow& window) {
    const Checks checks(name);
    Layer layer{kind, layers::pool_shape(checks, shape(checks, x, 3), window), x.index};
    layer.pool = window;
    return append(std::move(layer));
  }

  uint64_t id;
  Shape sample;
  ImageLayout layout;
  network::Graph graph = {};
};

NetworkBuilder::NetworkBuilder(const Shape& sample, ImageLayout layout)
    : state_(std::make_unique<State>(State{++builders_made, sample, layout})) {
  const Checks checks("NetworkBuilder");
  check_shape(checks, "sample", sample, 3);
  check_layout(checks, layout);
  Shape shape = sample;
  if (const int last = sample.size() - 1; last > 0) {
    // The axes of the image, and the channels.
    const int first = layout == ImageLayout::nchw ? 1 : 0;
    shape = {last == 1 ? 1 : sample[first], sample[first + last - 1],
             sample[first == 1 ? 0 : last]};
  }
  state_->append({Kind::input, shape});
}

NetworkBuilder::~NetworkBuilder() = default;

Value NetworkBuilder::input() const { return {state_->id, 0}; }

Shape NetworkBuilder::shape(Value x) const { return state_->layer(Checks("shape"), x).shape; }

Value NetworkBuilder::name(Value x, std::string_view text) {
  std::ignore = state_->layer(Checks("name"), x);
  state_->graph[x.index].name = text;
  return x;
}

Value NetworkBuilder::conv(Value x, const View<const float, 4>& weights,
                           const ConvOptions& options) {
  return state_->conv("conv", x, weights, options);
}

Value NetworkBuilder::binary_conv(Value x, const View<const uint32_t, 4>& weights,
                                  const ConvOptions& options) {
  return state_->conv("binary_conv", x, weights, options);
}

Value NetworkBuilder::dense(Value x, const View<const float, 2>& weights) {
  return state_->conv("dense", x, weights, {});
}

Value NetworkBuilder::binary_dense(Value x, const View<const uint32_t, 2>& weights) {
  return state_->conv("binary_dense", x, weights, {});
}

Value NetworkBuilder::affine(Value x, PerChannel scale, PerChannel bias) {
  const Checks checks("affine");
  std::ignore = state_->layer(checks, x);
  std::vector<Layer> layers;
  if (!scale.empty()) {
    layers.push_back(state_->per_channel(checks, Kind::multiply, x, "scale", scale));
  }
  if (!bias.empty()) {
    layers.push_back(state_->per_channel(checks, Kind::offset, x, "bias", bias));
  }
  for (Layer& layer : layers) {
    layer.input = x.index;
    x = state_->append(std::move(layer));
  }
  return x;
}

Value NetworkBuilder::divide(Value x, PerChannel divisor) {
  const Checks checks("divide");
  if (const auto zero = std::ranges::find(divisor, 0.0F); zero != divisor.end()) {
    checks.fail(ErrorCode::bad_value, "divisor holds 0 at index ", zero - divisor.begin(),
                " but must not");
  }
  return state_->append(state_->per_channel(checks, Kind::divide, x, "divisor", divisor));
}

Value NetworkBuilder::relu(Value x) {
  std::ignore = state_->layer(Checks("relu"), x);
  return clip(x, 0);
}

Value NetworkBuilder::prelu(Value x, PerChannel slope) {
  return state_->append(state_->per_channel(Checks("prelu"), Kind::prelu, x, "slope", slope));
}

Value NetworkBuilder::clip(Value x, float lowest, float highest) {
  const Checks checks("clip");
  if (!(lowest <= highest)) {
    checks.fail(ErrorCode::bad_value, "lowest is ", lowest, " but must be at most highest, ",
                highest);
  }
  return state_->append(
      {Kind::clip, state_->layer(checks, x).shape, x.index, -1, {}, {lowest, highest}});
}

Value NetworkBuilder::sign(Value x, PerChannel threshold, bool zero_is_positive) {
  const network::DefaultFloatMode mode;
  const Checks checks("sign");
  const Shape shape = state_->layer(checks, x).shape;
  constexpr std::array zero = {0.0F};
  std::vector<float> levels =
      for_each_channel(checks, "threshold", threshold.empty() ? zero : threshold, shape);
  for (float& level : levels) {
    if (std::isnan(level)) {
      checks.fail(ErrorCode::bad_value, "threshold holds a NaN but must not");
    }
    level =
        zero_is_positive ? std::nextafter(level, -std::numeric_limits<float>::infinity()) : level;
  }
  return state_->append({Kind::sign, shape, x.index, -1, {}, std::move(levels)});
}

Value NetworkBuilder::add(Value a, Value b) {
  const Checks checks("add");
  const Shape shape = state_->layer(checks, a, "a").shape;
  if (const Shape& other = state_->layer(checks, b, "b").shape; other != shape) {
    checks.fail(ErrorCode::bad_shape, "b has shape ", to_string(other),
                " but must have the shape of a, ", to_string(shape));
  }
  return state_->append({Kind::add, shape, a.index, b.index});
}

Value NetworkBuilder::concat(Value a, Value b) {
  const Checks checks("concat");
  Shape shape = state_->layer(checks, a, "a").shape;
  const Shape& other = state_->layer(checks, b, "b").shape;
  if (!std::equal(shape.begin(), shape.end() - 1, other.begin(), other.end() - 1)) {
    checks.fail(ErrorCode::bad_shape, "b has shape ", to_string(other),
                " but must differ only in its channels from the shape of a, ", to_string(shape));
  }
  shape[shape.size() - 1] += Image(other).channels;
  check_shape(checks, "the result's shape", shape, 3);
  Layer layer{Kind::gather, shape, a.index, b.index};
  layer.channels.resize(Image(shape).channels);
  std::iota(layer.channels.begin(), layer.channels.end(), 0);
  return state_->append(std::move(layer));
}

Value NetworkBuilder::gather(Value x, std::span<const int64_t> channels, float fill) {
  const Checks checks("gather");
  Shape shape = state_->layer(checks, x).shape;
  const int64_t available = std::exchange(shape[shape.size() - 1], std::ssize(channels));
  check_shape(checks, "the result's shape", shape, 3);
  for (const int64_t channel : channels) {
    if (channel < -1 || channel >= available) {
      checks.fail(ErrorCode::bad_value, "channels holds ", channel, " but must hold only -1 to ",
                  available - 1);
    }
  }
  Layer layer{Kind::gather, shape, x.index, -1, {}, {fill}};
  check_finite(checks, "fill", layer.values);
  layer.channels.assign(channels.begin(), channels.end());
  return state_->append(std::move(layer));
}

Value NetworkBuilder::max_pool(Value x, const PoolWindow& window) {
  return state_->pool("max_pool", Kind::max_pool, x, window);
}

Value NetworkBuilder::avg_pool(Value x, const PoolWindow& window) {
  return state_->pool("avg_pool", Kind::avg_pool, x, window);
}

Value NetworkBuilder::flatten(Value x, ImageLayout layout) {
  const Checks checks("flatten");
  check_layout(checks, layout);
  const Image image(state_->layer(checks, x).shape);
  const bool reorders = layout == ImageLayout::nchw && image.pixels() > 1 && image.channels > 1;
  return state_->append(
      {reorders ? Kind::flatten_channels_first : Kind::reshape, {image.elements()}, x.index});
}

Value NetworkBuilder::reshape(Value x, const Shape& shape) {
  const Checks checks("reshape");
  if (shape.size() != 1 && shape.size() != 3) {
    checks.fail(ErrorCode::bad_shape, "shape is ", to_string(shape),
                " but must be [C] or [H, W, C]");
  }
  check_same_elements(checks, "shape", shape, 3, state_->layer(checks, x).shape);
  return state_->append({Kind::reshape, shape, x.index});
}

Value NetworkBuilder::softmax(Value x) {
  return state_->append({Kind::softmax, state_->layer(Checks("softmax"), x).shape, x.index});
}

Value NetworkBuilder::log_softmax(Value x) {
  return state_->append(
      {Kind::log_softmax, state_->layer(Checks("log_softmax"), x).shape, x.index});
}

Network NetworkBuilder::build(Value output, ImageLayout layout,
                              const std::optional<Shape>& sample) const {
  const Checks checks("build");
  check_layout(checks, layout);
  Shape shape = state_->layer(checks, output, "output").shape;
  if (sample.has_value()) {
    check_same_elements(checks, "sample", *sample, max_rank - 1, shape);
    shape = *sample;
  } else if (shape.size() == 3 && layout == ImageLayout::nchw) {
    shape = {shape[2], shape[0], shape[1]};
  }
  const network::DefaultFloatMode mode;
  std::vector<network::Step> steps;
  for (const network::Operation& operation : network::lower(state_->graph, output.index, layout)) {
    steps.push_back(network::prepare(operation));
  }
  return Network(
      std::make_shared<Network::State>(std::move(steps), state_->sample, state_->layout, shape));
}

}  // namespace sylvite
