// Chooses between bits and floats for each value, and fuses layers into operations.

#include "network/lowering.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

#include "sylvite/binary_conv.h"

namespace sylvite::network {
namespace {

/// Where a layer's value is.
struct Place {
  int operation = -1;
  /// Bits that were flattened stay as they lie, since a dense layer can reorder its weights.
  Image image;
  bool is_channels_first = false;
  /// Whether one layer alone reads it, and so may change the operation.
  bool is_exclusive = true;
};

/// The window without ceil_mode that gives the same output: the overhang becomes padding.
Window plain_window(const PoolWindow& pool, const Image& in, const Image& out) {
  const Size2d size = pool.kernel_size.value_or(Size2d(in.height, in.width));
  const Size2d stride = pool.stride.value_or(size);
  const int64_t top = pool.padding.top, left = pool.padding.left;
  const int64_t bottom = (out.height - 1) * stride.y + size.y - top - in.height;
  const int64_t right = (out.width - 1) * stride.x + size.x - left - in.width;
  return {size, stride, 1, {top, left, std::max<int64_t>(bottom, 0), std::max<int64_t>(right, 0)}};
}

bool can_append(const Operation& operation, Kind kind) {
  const bool is_epilogue = operation.action == Action::binary_conv && !operation.gives_bits &&
                           (kind == Kind::multiply || kind == Kind::offset || kind == Kind::add);
  // A multiplication and a division are the same step.
  const Kind step = kind == Kind::divide ? Kind::multiply : kind;
  return (is_epilogue || operation.action == Action::pointwise) &&
         (operation.pointwise.empty() || operation.pointwise.back()->kind < step);
}

bool can_take_thresholds(const Operation& operation) {
  return !operation.gives_bits && operation.pointwise.empty() &&
         (operation.action == Action::binary_conv ||
          (operation.action == Action::float_conv && operation.layer->conv.groups == 1));
}

bool can_take_pool(const Operation& operation, const Window& window) {
  const bool is_conv =
      operation.action == Action::binary_conv || operation.action == Action::float_conv;
  if (!is_conv || operation.pool.size != Size2d(1) || window.stride != window.size ||
      window.padding != Padding(0)) {
    return false;
  }
  const Shape& weights = operation.layer->weight_shape;
  const int64_t cells = window.size.y * window.size.x;
  return operation.action == Action::float_conv ||
         (cells <= max_fused_pool_cells &&
          cells * weights[1] * weights[2] * (weights[3] + 7) <= max_stack_depth);
}

class Lowering {
 public:
  Lowering(const Graph& graph, int output)
      : graph_(graph), users_(graph.size()), places_(graph.size()) {
    users_[output] = 1;
    for (int index = output; index > 0; --index) {
      for (const int input : {graph[index].input, graph[index].other}) {
        if (users_[index] > 0 && input >= 0) {
          ++users_[input];
        }
      }
    }
    std::vector<bool> is_absorbed(graph.size());
    std::map<int, FoldedSign> signs;
    for (int index = 0; index <= output; ++index) {
      if (users_[index] > 0 && graph[index].kind == Kind::sign) {
        signs[index] = fold_sign(graph, graph[index], users_);
        for (const int absorbed : signs[index].absorbed) {
          is_absorbed[absorbed] = true;
        }
      }
    }
    for (int index = 0; index <= output; ++index) {
      if (users_[index] > 0 && !is_absorbed[index]) {
        const Layer& layer = graph[index];
        Place place = layer.kind == Kind::sign ? lower_sign(signs[index]) : lower_layer(layer);
        place.is_exclusive = place.is_exclusive && users_[index] == 1;
        places_[index] = named(place, layer);
      }
    }
  }

  std::vector<Operation> finish(int output, ImageLayout layout) && {
    const Place result = floats(output);
    if (layout == ImageLayout::nchw) {
      to_channels_first(result);
    }
    std::vector<int> order(operations_.size()), position(operations_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](int index) { return turns_[index]; });
    std::vector<Operation> ordered;
    for (const int index : order) {
      position[index] = static_cast<int>(ordered.size());
      Operation& operation = ordered.emplace_back(std::move(operations_[index]));
      for (int* input : {&operation.input, &operation.residual}) {
        *input = *input < 0 ? *input : position[*input];
      }
    }
    return ordered;
  }

 private:
  Operation& maker(const Place& place) { return operations_[place.operation]; }

  /// An operation takes the first name among its layers.
  Place named(const Place& place, const Layer& layer) {
    if (maker(place).name.empty()) {
      maker(place).name = layer.name;
    }
    return place;
  }

  bool is_open(const Place& place) { return place.is_exclusive && maker(place).out == place.image; }

  Place emit(Action action, const Place& from, const Image& out, const Layer* layer = nullptr) {
    const int index = static_cast<int>(operations_.size());
    const bool gives_bits = action == Action::threshold || action == Action::bit_pool;
    operations_.push_back({action, from.image, out, gives_bits, from.operation, -1, layer});
    turns_.push_back(next_turn_++);
    return {index, out};
  }

  Place to_channels_first(const Place& place) {
    const Image flat(1, 1, place.image.elements());
    if (place.image.pixels() == 1 || place.image.channels == 1) {
      return {place.operation, flat, false, place.is_exclusive};
    }
    return emit(Action::channels_first, place, flat);
  }

  /// The value of a layer as floats, in its own shape.
  Place floats(int index) {
    if (!maker(places_[index]).gives_bits) {
      return places_[index];
    }
    if (!unpacked_.contains(index)) {
      const Place& bits = places_[index];
      Place place = emit(Action::unpack, bits, bits.image);
      place = bits.is_channels_first ? to_channels_first(place) : place;
      unpacked_[index] = {place.operation, Image(graph_[index].shape), false, false};
    }
    return unpacked_[index];
  }

  Place lower_conv(const Layer& layer) {
    const Place& place = places_[layer.input];
    const float pad = layer.conv.padding == Padding(0) ? 0 : layer.conv.pad_value;
    if (layer.kind == Kind::binary_conv && maker(place).gives_bits &&
        (pad == 0 || std::abs(pad) == 1)) {
      const Place out = emit(Action::binary_conv, place, Image(layer.shape), &layer);
      maker(out).reads_channels_first = place.is_channels_first;
      return out;
    }
    return emit(Action::float_conv, floats(layer.input), Image(layer.shape), &layer);
  }

  Place lower_pointwise(const Layer& layer) {
    const auto takes_it = [&](const Place& place) {
      return is_open(place) && can_append(maker(place), layer.kind);
    };
    Place place = floats(layer.input);
    Place other = layer.other < 0 ? Place{} : floats(layer.other);
    if (layer.other >= 0 && !takes_it(place)) {
      std::swap(place, other);
    }
    if (!takes_it(place)) {
      place = emit(Action::pointwise, place, place.image);
    }
    maker(place).pointwise.push_back(&layer);
    if (layer.other >= 0) {
      // It must now wait for the other value.
      maker(place).residual = other.operation;
      turns_[place.operation] = next_turn_++;
    }
    return place;
  }

  Place pool_bits(const Place& bits, const Layer& layer, const Comparisons& comparisons) {
    const Image out(layer.shape);
    const Window window = plain_window(layer.pool, bits.image, out);
    const bool fuses = is_open(bits) && can_take_pool(maker(bits), window);
    const Place place = fuses ? Place{bits.operation, out} : emit(Action::bit_pool, bits, out);
    maker(place).out = out;
    maker(place).pool = window;
    maker(place).pool_comparisons = comparisons;
    return place;
  }

  static Place flatten_bits(Place bits, const Layer& layer) {
    bits.is_channels_first = bits.is_channels_first || layer.kind == Kind::flatten_channels_first;
    return bits;
  }

  Place lower_sign(const FoldedSign& sign) {
    Place place = floats(sign.source);
    if (!is_open(place) || !can_take_thresholds(maker(place))) {
      place = emit(Action::threshold, place, place.image);
    }
    maker(place).gives_bits = true;
    maker(place).thresholds = sign.comparisons;
    for (const int absorbed : sign.absorbed) {
      named(place, graph_[absorbed]);
    }
    for (const auto& [index, comparisons] : sign.moves) {
      const Layer& layer = graph_[index];
      place = layer.kind == Kind::max_pool ? pool_bits(place, layer, comparisons)
                                           : flatten_bits(place, layer);
    }
    return place;
  }

  Place lower_reshape(const Layer& layer) {
    const Place& place = places_[layer.input];
    if (maker(place).gives_bits && layer.is_vector()) {
      return flatten_bits(place, layer);
    }
    if (maker(place).gives_bits && !place.is_channels_first &&
        place.image.channels == Image(layer.shape).channels) {
      return {place.operation, Image(layer.shape), false, place.is_exclusive};
    }
    const bool was_bits = maker(place).gives_bits;
    Place reshaped = floats(layer.input);
    reshaped = layer.kind == Kind::reshape ? reshaped : to_channels_first(reshaped);
    reshaped.image = Image(layer.shape);
    if (was_bits) {
      // Each pixel starts a word, so new channels must be packed anew.
      reshaped = emit(Action::threshold, reshaped, reshaped.image);
      maker(reshaped).thresholds.resize(reshaped.image.channels);
    }
    return reshaped;
  }

  Place lower_gather(const Layer& layer) {
    const Place first = floats(layer.input);
    const Place second = layer.other < 0 ? Place{} : floats(layer.other);
    const Place place = emit(Action::gather, first, Image(layer.shape), &layer);
    maker(place).residual = second.operation;
    maker(place).residual_channels = second.image.channels;
    return place;
  }

  Place lower_layer(const Layer& layer) {
    const Image out(layer.shape);
    switch (layer.kind) {
      case Kind::input:
        return emit(Action::load, {}, out);
      case Kind::conv:
      case Kind::binary_conv:
        return lower_conv(layer);
      case Kind::max_pool:
      case Kind::avg_pool:
        return layer.kind == Kind::max_pool && maker(places_[layer.input]).gives_bits
                   ? pool_bits(places_[layer.input], layer, {})
                   : emit(Action::float_pool, floats(layer.input), out, &layer);
      case Kind::gather:
        return lower_gather(layer);
      case Kind::reshape:
      case Kind::flatten_channels_first:
        return lower_reshape(layer);
      case Kind::softmax:
      case Kind::log_softmax:
        return emit(Action::softmax, floats(layer.input), out, &layer);
      default:
        return lower_pointwise(layer);
    }
  }

  const Graph& graph_;
  std::vector<int> users_;
  std::vector<Place> places_;
  std::map<int, Place> unpacked_;
  std::vector<Operation> operations_;
  std::vector<int64_t> turns_;  ///< Operations run in the order of these.
  int64_t next_turn_ = 0;
};

}  // namespace

std::vector<Operation> lower(const Graph& graph, int output, ImageLayout layout) {
  return Lowering(graph, output).finish(output, layout);
}

}  // namespace sylvite::network
