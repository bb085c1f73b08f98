#include <algorithm>
#include <atomic>
#include <cmath>
#include <limits>
#include <utility>

#include "network/arithmetic_layers.h"
#include "network/builder_state.h"
#include "network/channel_layers.h"
#include "network/float_mode.h"
#include "network/state.h"
#include "sylvite/network.h"
#include "sylvite/pack_bits.h"
#include "wrappers/layers/checks.h"

namespace sylvite {
namespace {

using network::Image;
using network::Kind;
using network::Layer;
using PerChannel = NetworkBuilder::PerChannel;

std::atomic<uint64_t> builders_made{0};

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

Layer with_constants(const Checks& checks, Kind kind, Value x, const Shape& shape, const char* name,
                     PerChannel values) {
  check_finite(checks, name, values);
  network::check_per_channel(checks, name, values.size(), shape);
  return {kind, x.index, -1, {values.begin(), values.end()}};
}

Layer with_thresholds(const Checks& checks, Kind kind, Value x, const Shape& shape,
                      PerChannel threshold) {
  Layer layer{kind, x.index, -1, {threshold.begin(), threshold.end()}};
  layer.values.resize(std::max<size_t>(threshold.size(), 1));
  network::check_per_channel(checks, "threshold", layer.values.size(), shape);
  if (std::ranges::any_of(threshold, [](float level) { return std::isnan(level); })) {
    checks.fail(ErrorCode::bad_value, "threshold holds a NaN but must not");
  }
  return layer;
}

Layer combining(Kind kind, network::Combination combination, Value a, Value b) {
  return {.kind = kind,
          .input = a.index,
          .other = b.index,
          .rule = std::make_shared<network::Rule>(network::combining(combination))};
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

/// `weights` has four axes, or two for a dense layer.
template <class T, int Rank>
Layer convolution(const Checks& checks, Value x, const Shape& shape,
                  const View<const T, Rank>& weights, const ConvOptions& options) {
  constexpr bool is_binary = std::is_same_v<T, uint32_t>, is_dense = Rank == 2;
  network::check_rank(checks, shape, Rank - 1);
  const Image image(shape);
  checks.input({"weights", weights});
  layers::check_size(checks, "weights", Shape(weights.extents()), Rank);
  View<const T, 4> filters;
  if constexpr (is_dense) {
    filters = {
        weights.data(), {weights.extent(0), 1, 1, weights.extent(1)}, {weights.stride(0), 0, 0, 1}};
  } else {
    filters = weights;
  }

  network::Weights copy{Shape(filters.extents()), is_dense};
  // conv_shape refuses groups that do not fit.
  if (options.groups >= 1 && image.channels % options.groups == 0) {
    copy.shape[3] = image.channels / options.groups;
    const int64_t width = is_binary ? packed_words(copy.shape[3]) : copy.shape[3];
    if (filters.extent(3) != width) {
      checks.fail(ErrorCode::bad_shape, "weights has shape ", to_string(Shape(weights.extents())),
                  " but its last axis must be ", width, ", as a filter reads ", copy.shape[3],
                  is_binary ? " channels, packed 32 to a word" : " channels");
    }
  }
  layers::conv_shape(checks, image.shape(), copy.shape, options);  // Before a copy that may be huge.
  if constexpr (is_binary) {
    copy.bits = elements_of(filters);
  } else {
    copy.values = elements_of(filters);
    check_finite(checks, "weights", copy.values);
  }
  return {.kind = is_binary ? Kind::binary_conv : Kind::conv,
          .input = x.index,
          .weights = std::make_shared<network::Weights>(std::move(copy)),
          .conv = options};
}

}  // namespace

const Layer& NetworkBuilder::State::layer(const Checks& checks, Value value,
                                          const char* name) const {
  if (value.builder != id || value.index < 0 || value.index >= std::ssize(graph.layers)) {
    checks.fail(ErrorCode::bad_value, name, " must be a value that this builder made");
  }
  return graph.layers[value.index];
}

Value NetworkBuilder::State::append(const Checks& checks, Layer&& layer) {
  layer.shape = graph.shape_of(checks, layer);
  graph.layers.push_back(std::move(layer));
  return {id, static_cast<int>(graph.layers.size() - 1)};
}

Value NetworkBuilder::State::append(const Checks& checks, network::Rule&& rule,
                                    std::optional<Value> a, std::optional<Value> b) {
  const bool is_pair = b.has_value() && !rule.only_measures_b;
  Layer added{Kind::rule};
  if (a.has_value()) {
    std::ignore = layer(checks, *a, is_pair ? "a" : "x");
    added.input = a->index;
  }
  if (b.has_value()) {
    std::ignore = layer(checks, *b, is_pair ? "b" : "like");
    (is_pair ? added.other : added.like) = b->index;
  }
  added.rule = std::make_shared<network::Rule>(std::move(rule));
  return append(checks, std::move(added));
}

Value NetworkBuilder::State::add_input(const Checks& checks, const Shape& sample,
                                       ImageLayout layout, FreeSizes free) {
  network::check_shape(checks, "sample", sample, 3);
  check_layout(checks, layout);
  if ((free.height && sample.size() < 3) || (free.width && sample.size() < 2)) {
    checks.fail(ErrorCode::bad_shape, "sample is ", to_string(sample), " but must have a ",
                free.height ? "height" : "width", " for that to be free");
  }
  graph.inputs.push_back({static_cast<int>(graph.layers.size()), sample, layout, free});
  return append(checks, {.kind = Kind::input, .shape = graph.inputs.back().image()});
}

network::Output NetworkBuilder::State::output(const Checks& checks, Value value, ImageLayout layout,
                                              const std::optional<Shape>& sample,
                                              bool as_integers) const {
  check_layout(checks, layout);
  std::ignore = layer(checks, value, "output");
  const network::Output checked{value.index, layout, sample, as_integers};
  std::ignore = graph.shape_of(checks, checked);
  return checked;
}

NetworkBuilder::NetworkBuilder(const Shape& sample, ImageLayout layout, FreeSizes free)
    : state_(std::make_unique<State>(State{++builders_made})) {
  state_->add_input(Checks("NetworkBuilder"), sample, layout, free);
}

NetworkBuilder::~NetworkBuilder() = default;

Value NetworkBuilder::input() const { return {state_->id, 0}; }

Value NetworkBuilder::add_input(const Shape& sample, ImageLayout layout, FreeSizes free) {
  return state_->add_input(Checks("add_input"), sample, layout, free);
}

Shape NetworkBuilder::shape(Value x) const { return state_->layer(Checks("shape"), x).shape; }

Value NetworkBuilder::name(Value x, std::string_view text) {
  std::ignore = state_->layer(Checks("name"), x);
  state_->graph.layers[x.index].name = text;
  return x;
}

Value NetworkBuilder::conv(Value x, const View<const float, 4>& weights,
                           const ConvOptions& options) {
  const Checks checks("conv");
  return state_->append(checks,
                        convolution(checks, x, state_->layer(checks, x).shape, weights, options));
}

Value NetworkBuilder::binary_conv(Value x, const View<const uint32_t, 4>& weights,
                                  const ConvOptions& options) {
  const Checks checks("binary_conv");
  return state_->append(checks,
                        convolution(checks, x, state_->layer(checks, x).shape, weights, options));
}

Value NetworkBuilder::dense(Value x, const View<const float, 2>& weights) {
  const Checks checks("dense");
  return state_->append(checks, convolution(checks, x, state_->layer(checks, x).shape, weights, {}));
}

Value NetworkBuilder::binary_dense(Value x, const View<const uint32_t, 2>& weights) {
  const Checks checks("binary_dense");
  return state_->append(checks, convolution(checks, x, state_->layer(checks, x).shape, weights, {}));
}

Value NetworkBuilder::affine(Value x, PerChannel scale, PerChannel bias) {
  const Checks checks("affine");
  const Shape shape = state_->layer(checks, x).shape;
  return state_->all_or_none([&] {
    if (!scale.empty()) {
      x = state_->append(checks, with_constants(checks, Kind::scale, x, shape, "scale", scale));
    }
    if (!bias.empty()) {
      x = state_->append(checks, with_constants(checks, Kind::offset, x, shape, "bias", bias));
    }
    return x;
  });
}

Value NetworkBuilder::divide(Value x, PerChannel divisor) {
  const Checks checks("divide");
  if (const auto zero = std::ranges::find(divisor, 0.0F); zero != divisor.end()) {
    checks.fail(ErrorCode::bad_value, "divisor holds 0 at index ", zero - divisor.begin(),
                " but must not");
  }
  const Shape& shape = state_->layer(checks, x).shape;
  return state_->append(checks, with_constants(checks, Kind::divide, x, shape, "divisor", divisor));
}

Value NetworkBuilder::relu(Value x) {
  std::ignore = state_->layer(Checks("relu"), x);
  return clip(x, 0);
}

Value NetworkBuilder::prelu(Value x, PerChannel slope) {
  const Checks checks("prelu");
  const Shape& shape = state_->layer(checks, x).shape;
  return state_->append(checks, with_constants(checks, Kind::prelu, x, shape, "slope", slope));
}

Value NetworkBuilder::clip(Value x, float lowest, float highest) {
  const Checks checks("clip");
  if (!(lowest <= highest)) {
    checks.fail(ErrorCode::bad_value, "lowest is ", lowest, " but must be at most highest, ",
                highest);
  }
  std::ignore = state_->layer(checks, x);
  return state_->append(checks, {Kind::clip, x.index, -1, {lowest, highest}});
}

Value NetworkBuilder::sign(Value x, PerChannel threshold, bool zero_is_positive) {
  const network::DefaultFloatMode mode;
  const Checks checks("sign");
  Layer layer = with_thresholds(checks, Kind::sign, x, state_->layer(checks, x).shape, threshold);
  for (float& level : layer.values) {
    level =
        zero_is_positive ? std::nextafter(level, -std::numeric_limits<float>::infinity()) : level;
  }
  return state_->append(checks, std::move(layer));
}

Value NetworkBuilder::ternary_sign(Value x, PerChannel threshold) {
  const Checks checks("ternary_sign");
  const Shape& shape = state_->layer(checks, x).shape;
  return state_->append(checks, with_thresholds(checks, Kind::ternary_sign, x, shape, threshold));
}

Value NetworkBuilder::add(Value a, Value b) {
  const Checks checks("add");
  std::ignore = std::tie(state_->layer(checks, a, "a"), state_->layer(checks, b, "b"));
  return state_->append(checks, combining(Kind::add, network::Combination::add, a, b));
}

Value NetworkBuilder::multiply(Value a, Value b) {
  const Checks checks("multiply");
  std::ignore = std::tie(state_->layer(checks, a, "a"), state_->layer(checks, b, "b"));
  return state_->append(checks, combining(Kind::multiply, network::Combination::multiply, a, b));
}

Value NetworkBuilder::concat(Value a, Value b) {
  const Checks checks("concat");
  std::ignore = std::tie(state_->layer(checks, a, "a"), state_->layer(checks, b, "b"));
  return state_->append(checks, {Kind::concat, a.index, b.index});
}

Value NetworkBuilder::gather(Value x, std::span<const int64_t> channels, float fill) {
  const Checks checks("gather");
  check_finite(checks, "fill", std::array{fill});
  return state_->append(checks, network::gathering({channels.begin(), channels.end()}, fill), x);
}

Value NetworkBuilder::max_pool(Value x, const PoolWindow& window) {
  const Checks checks("max_pool");
  std::ignore = state_->layer(checks, x);
  return state_->append(checks, {.kind = Kind::max_pool, .input = x.index, .pool = window});
}

Value NetworkBuilder::avg_pool(Value x, const PoolWindow& window) {
  const Checks checks("avg_pool");
  std::ignore = state_->layer(checks, x);
  return state_->append(checks, {.kind = Kind::avg_pool, .input = x.index, .pool = window});
}

Value NetworkBuilder::flatten(Value x, ImageLayout layout) {
  const Checks checks("flatten");
  check_layout(checks, layout);
  std::ignore = state_->layer(checks, x);
  const Kind kind = layout == ImageLayout::nchw ? Kind::flatten_channels_first : Kind::reshape;
  return state_->append(checks, {.kind = kind, .input = x.index, .pattern = {the_rest}});
}

Value NetworkBuilder::reshape(Value x, const Shape& shape, std::optional<Value> like) {
  const Checks checks("reshape");
  if (shape.size() != 1 && shape.size() != 3) {
    checks.fail(ErrorCode::bad_shape, "shape is ", to_string(shape),
                " but must be [C] or [H, W, C]");
  }
  std::ignore = std::tie(state_->layer(checks, x), state_->layer(checks, like.value_or(x), "like"));
  return state_->append(
      checks,
      {.kind = Kind::reshape, .input = x.index, .like = like.value_or(x).index, .pattern = shape});
}

Value NetworkBuilder::softmax(Value x) {
  return state_->append(Checks("softmax"), network::by_row("softmax", sylvite::softmax), x);
}

Value NetworkBuilder::log_softmax(Value x) {
  return state_->append(Checks("log_softmax"), network::by_row("log softmax", sylvite::log_softmax),
                        x);
}

void NetworkBuilder::add_output(Value output, ImageLayout layout,
                                const std::optional<Shape>& sample, bool as_integers) {
  state_->graph.outputs.push_back(
      state_->output(Checks("add_output"), output, layout, sample, as_integers));
}

Network NetworkBuilder::build() const {
  if (state_->graph.outputs.empty()) {
    Checks("build").fail(ErrorCode::bad_value,
                         "there is no output, but one must be given here or to add_output");
  }
  return Network(std::make_shared<Network::State>(state_->graph.pruned()));
}

Network NetworkBuilder::build(Value output, ImageLayout layout,
                              const std::optional<Shape>& sample) const {
  network::Graph graph = state_->graph;
  graph.outputs = {state_->output(Checks("build"), output, layout, sample, /*as_integers=*/false)};
  return Network(std::make_shared<Network::State>(graph.pruned()));
}

}  // namespace sylvite
