// Chooses between bits and floats for each value, and fuses layers into operations.

#include "network/lowering.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "network/channel_layers.h"
#include "network/fusion.h"
#include "wrappers/layers/checks.h"

namespace sylvite::network {
namespace {

/// Where a layer's value is.
struct Place {
  int tensor = -1;
  /// Bits that were flattened stay as they lie, since a dense layer can reorder its weights.
  Image image;
  int second_plane = -1;
  bool is_channels_first = false;
  /// Whether one layer alone reads it, and so may change the operations that write it.
  bool is_exclusive = true;
};

/// An operation that writes a tensor's channels from `first` on. Only a concatenation has several.
struct Part {
  int operation;
  int64_t first = 0;
};

class Lowering {
 public:
  explicit Lowering(const Graph& graph)
      : layers_(graph.layers), users_(layers_.size()), places_(layers_.size()) {
    for (const Input& input : graph.inputs) {
      places_[input.layer] = emit(Action::load, {}, Image(layers_[input.layer].shape));
      must_be_dense_.back() = true;  // It may be the caller's array.
    }
    count_users(graph.outputs);
    std::vector<bool> is_absorbed(layers_.size());
    std::map<size_t, FoldedSign> signs;
    for (size_t index = 0; index < layers_.size(); ++index) {
      const Kind kind = layers_[index].kind;
      if (users_[index] > 0 && (kind == Kind::sign || kind == Kind::ternary_sign)) {
        signs[index] = fold_sign(layers_, layers_[index], users_);
        for (const int absorbed : signs[index].absorbed) {
          is_absorbed[absorbed] = true;
        }
      }
    }
    for (size_t index = 0; index < layers_.size(); ++index) {
      if (users_[index] > 0 && !is_absorbed[index]) {
        Place place = signs.contains(index) ? lower_sign(signs[index]) : lower_layer(index);
        place.is_exclusive = place.is_exclusive && users_[index] == 1;
        places_[index] = named(place, layers_[index]);
      }
    }
    for (const Output& output : graph.outputs) {
      const Place place = floats(output.layer);
      result_.outputs.push_back(
          (output.layout == ImageLayout::nchw ? to_channels_first(place) : dense(place)).tensor);
    }
  }

  /// Puts the operations in depth-first order, which also lets one wait for an operand of its
  /// output step that was lowered after it.
  Lowered finish(size_t loads) && {
    std::vector<Operation> all = std::exchange(result_.operations, {});
    std::vector<bool> is_placed(all.size());
    std::vector<std::pair<int, bool>> pending;  // With whether its operands are in place.
    const auto want = [&](int tensor) {
      for (size_t part = tensor < 0 ? 0 : parts_[tensor].size(); part-- > 0;) {
        pending.emplace_back(parts_[tensor][part].operation, false);
      }
    };
    std::for_each(result_.outputs.rbegin(), result_.outputs.rend(), want);
    for (size_t load = loads; load-- > 0;) {
      pending.emplace_back(load, true);
    }
    while (!pending.empty()) {
      const auto [index, is_ready] = pending.back();
      pending.pop_back();
      if (!is_placed[index] && is_ready) {
        is_placed[index] = true;
        result_.operations.push_back(std::move(all[index]));
      } else if (!is_placed[index]) {
        pending.emplace_back(index, true);
        const std::array reads = all[index].reads();
        std::for_each(reads.rbegin(), reads.rend(), want);
      }
    }
    return std::move(result_);
  }

 private:
  void count_users(const std::vector<Output>& outputs) {
    for (const Output& output : outputs) {
      ++users_[output.layer];
    }
    for (size_t index = layers_.size(); index-- > 0;) {
      for (const int input : {layers_[index].input, layers_[index].other}) {
        if (users_[index] > 0 && input >= 0) {
          ++users_[input];
        }
      }
    }
  }

  Tensor& tensor(const Place& place) { return result_.tensors[place.tensor]; }
  Operation& operation(const Part& part) { return result_.operations[part.operation]; }
  Operation& maker(const Place& place) { return operation(parts_[place.tensor].back()); }

  /// An operation takes the first name among its layers.
  Place named(const Place& place, const Layer& layer) {
    if (maker(place).name.empty()) {
      maker(place).name = layer.name;
    }
    return place;
  }

  int add_tensor(const Tensor& added, std::vector<Part> parts) {
    result_.tensors.push_back(added);
    parts_.push_back(std::move(parts));
    must_be_dense_.push_back(false);
    return static_cast<int>(result_.tensors.size() - 1);
  }

  Place emit(Action action, const Place& from, const Image& out, const Layer* layer = nullptr) {
    const Part part{static_cast<int>(result_.operations.size())};
    const int output = add_tensor({out, action == Action::bit_pool}, {part});
    result_.operations.push_back({action, from.image, out, from.tensor, output, -1, layer});
    return {output, out};
  }

  Place copy(const Place& place) { return emit(Action::pointwise, place, place.image); }

  /// The same floats, with no gaps between their pixels.
  Place dense(const Place& place) {
    const Place result = tensor(place).whole < 0 ? place : copy(place);
    must_be_dense_[result.tensor] = true;
    return result;
  }

  /// Whether its operations write floats, with the channels that it has.
  bool has_output_steps(const Place& place) {
    return maker(place).action != Action::load && !tensor(place).is_bits &&
           tensor(place).image.channels == place.image.channels;
  }

  /// Whether one operation writes just this value, which nothing else reads.
  bool is_open(const Place& place) {
    return place.is_exclusive && maker(place).output == place.tensor &&
           maker(place).out == place.image;
  }

  Place apply_rule(const Rule& rule, const Place& a, const Place& b,
                   const std::array<Shape, 3>& shapes) {
    const Place place = emit(Action::rule, a, Image(shapes[2]));
    maker(place).other = b.tensor;
    maker(place).rule = &rule;
    maker(place).rule_shapes = shapes;
    return place;
  }

  Place reshaped(Place place, const Image& image) {
    place = image.channels == place.image.channels ? place : dense(place);
    place.image = image;
    return place;
  }

  Place to_channels_first(const Place& place) {
    const Image& image = place.image;
    return image.pixels() == 1 || image.channels == 1
               ? reshaped(dense(place), {1, 1, image.elements()})
               : apply_rule(channels_first(), place, {}, {image.shape(), {}, {image.elements()}});
  }

  /// The value of a layer as floats, in its own shape.
  Place floats(int index) {
    if (index < 0 || !tensor(places_[index]).is_bits) {
      return index < 0 ? Place{} : places_[index];
    }
    if (!unpacked_.contains(index)) {
      const Place& bits = places_[index];
      Place place = emit(Action::unpack, bits, bits.image);
      if (bits.second_plane >= 0) {
        const Place second = emit(Action::unpack, {bits.second_plane, bits.image}, bits.image);
        fuse_addend(maker(place), second.tensor);
        fuse_constants(maker(place), {Kind::scale, -1, -1, {0.5F}}, 0);
      }
      place = bits.is_channels_first ? to_channels_first(place) : place;
      place.is_exclusive = false;
      unpacked_[index] = reshaped(place, Image(layers_[index].shape));
    }
    return unpacked_[index];
  }

  Place lower_conv(const Layer& layer) {
    const Shape& size = layer.weights->shape;
    const ConvOptions& options = layer.conv;
    const Window window = layers::with_same_padding(
        Checks("conv"), {{size[1], size[2]}, options.stride, options.dilation, options.padding},
        options.same, Image(layers_[layer.input].shape).shape());
    const Place& bits = places_[layer.input];
    const float pad = window.padding == Padding(0) ? 0 : options.pad_value;
    const bool is_binary = layer.kind == Kind::binary_conv && tensor(bits).is_bits &&
                           (pad == 0 || std::abs(pad) == 1);
    const Place x = is_binary ? bits : floats(layer.input);
    const Place out =
        emit(is_binary ? Action::binary_conv : Action::float_conv, x, Image(layer.shape), &layer);
    maker(out).window = window;
    maker(out).other = x.second_plane;
    maker(out).reads_channels_first = x.is_channels_first;
    return out;
  }

  /// Each part of a concatenation takes the constants of its own channels.
  Place lower_constants(const Layer& layer) {
    Place place = floats(layer.input);
    const auto has_room = [&](const Part& part) { return can_fuse(operation(part), layer); };
    if (!place.is_exclusive || !has_output_steps(place) ||
        !std::ranges::all_of(parts_[place.tensor], has_room)) {
      place = copy(place);
    }
    for (const Part& part : parts_[place.tensor]) {
      fuse_constants(operation(part), layer, part.first);
    }
    return place;
  }

  Place lower_rule(const Layer& layer) {
    const auto shape = [&](int index) { return index < 0 ? Shape() : layers_[index].shape; };
    const Place a = floats(layer.input);
    return apply_rule(*layer.rule, a, floats(layer.other),
                      {shape(layer.input), shape(std::max(layer.other, layer.like)), layer.shape});
  }

  /// A sum or a product joins the output step of one of its inputs, or has one of its own.
  Place lower_pair(const Layer& layer) {
    const Image out(layer.shape);
    const auto fuse = [&](const Place& place, const Place& other) {
      return layer.kind == Kind::add
                 ? other.image == out && fuse_addend(maker(place), other.tensor)
                 : fuse_factor(maker(place), other.tensor, other.image);
    };
    Place a = floats(layer.input), b = floats(layer.other);
    // A binary convolution gains most, as it can write over the other input.
    if (a.image != out || (b.image == out && maker(b).action == Action::binary_conv && is_open(b))) {
      std::swap(a, b);
    }
    for (const auto& [place, other] : {std::pair{a, b}, std::pair{b, a}}) {
      if (place.image == out && is_open(place) && has_output_steps(place) && fuse(place, other)) {
        return place;
      }
    }
    // If this fails too, nothing reads the copy, and it is dropped.
    if (const Place place = copy(a); a.image == out && fuse(place, b)) {
      return place;
    }
    return lower_rule(layer);
  }

  Place lower_concat(const Layer& layer) {
    const Place a = floats(layer.input), b = floats(layer.other);
    // Dense blocks often join the same first values again for each layer.
    const auto [known, is_new] = joined_.try_emplace({layer.input, layer.other});
    if (!is_new) {
      return known->second;
    }
    const auto can_move = [&](const Place& place) {
      return tensor(place).whole < 0 && !must_be_dense_[place.tensor];
    };
    const Place first = can_move(a) ? a : copy(a);
    const Place second = can_move(b) && b.tensor != a.tensor ? b : copy(b);
    std::vector<Part> parts = parts_[first.tensor];
    for (const Part& part : parts_[second.tensor]) {
      parts.push_back({part.operation, a.image.channels + part.first});
    }
    Place& place = known->second = {add_tensor({Image(layer.shape)}, parts), Image(layer.shape)};
    tensor(first).whole = tensor(second).whole = place.tensor;
    tensor(second).first_channel = a.image.channels;
    place.is_exclusive = a.is_exclusive && b.is_exclusive;
    return place;
  }

  Place pool_bits(const Place& bits, const Layer& layer, const Planes& planes) {
    const Image out(layer.shape);
    const Window window = plain_window(layer.pool, bits.image, out);
    const auto pool = [&](const Place& plane, size_t index) {
      const bool fuses = is_open(plane) && can_take_pool(maker(plane), window);
      const Place place = fuses ? Place{plane.tensor, out} : emit(Action::bit_pool, plane, out);
      tensor(place).image = maker(place).out = out;
      maker(place).pool = window;
      maker(place).pool_comparisons = planes.empty() ? Comparisons() : planes[index];
      return place;
    };
    Place place = pool(bits, 0);
    if (bits.second_plane >= 0) {
      place.second_plane = pool({bits.second_plane, bits.image}, 1).tensor;
    }
    return place;
  }

  Place flatten_bits(Place bits, const Layer& layer) {
    const Image from(layers_[layer.input].shape);
    const bool reorders =
        layer.kind == Kind::flatten_channels_first && from.pixels() > 1 && from.channels > 1;
    bits.is_channels_first = bits.is_channels_first || reorders;
    return bits;
  }

  /// The operations that write the floats write their bits too, if each has whole words of them.
  Place encode(Place place, const Planes& planes) {
    const auto starts_a_word = [](const Part& part) { return part.first % word_bits == 0; };
    if (!has_output_steps(place) || !std::ranges::all_of(parts_[place.tensor], starts_a_word)) {
      place = copy(place);
    }
    const std::vector<Part> parts = parts_[place.tensor];
    Place bits{-1, place.image};
    for (const Comparisons& plane : planes) {
      const bool is_second = bits.tensor >= 0;
      const int added = add_tensor({place.image, /*is_bits=*/true}, parts);
      (is_second ? bits.second_plane : bits.tensor) = added;
      for (const Part& part : parts) {
        const auto first = plane.begin() + part.first;
        operation(part).encodings.push_back(
            {added, part.first, {first, first + operation(part).out.channels}, is_second});
      }
    }
    return bits;
  }

  Place lower_sign(const FoldedSign& sign) {
    Place place = floats(sign.source);
    if (sign.planes.size() == 1 && is_open(place) && can_take_thresholds(maker(place))) {
      tensor(place).is_bits = true;
      maker(place).thresholds = sign.planes[0];
    } else {
      place = encode(place, sign.planes);
    }
    for (const int absorbed : sign.absorbed) {
      named(place, layers_[absorbed]);
    }
    for (const auto& [index, planes] : sign.moves) {
      const Layer& layer = layers_[index];
      place = layer.kind == Kind::max_pool ? pool_bits(place, layer, planes)
                                           : flatten_bits(place, layer);
    }
    return place;
  }

  Place lower_reshape(const Layer& layer) {
    const Image out(layer.shape);
    Place place = places_[layer.input];
    if (!tensor(place).is_bits) {
      return layer.kind == Kind::reshape ? reshaped(place, out) : to_channels_first(place);
    }
    if (layer.is_vector()) {
      return flatten_bits(place, layer);
    }
    if (!place.is_channels_first && place.image.channels == out.channels) {
      place.image = out;
      return place;
    }
    // Each pixel starts a word, so new channels must be packed anew.
    const Kind kind = place.second_plane < 0 ? Kind::sign : Kind::ternary_sign;
    return encode(reshaped(floats(layer.input), out),
                  folding::planes_of({.kind = kind, .values = {0}, .shape = layer.shape}));
  }

  Place lower_pool(const Layer& layer) {
    if (layer.kind == Kind::max_pool && tensor(places_[layer.input]).is_bits) {
      return pool_bits(places_[layer.input], layer, {});
    }
    const Place x = floats(layer.input);
    const Place place = emit(Action::float_pool, x, Image(layer.shape), &layer);
    maker(place).window = layers::pool_window(Checks("pool"), x.image.shape(), layer.pool);
    return place;
  }

  Place lower_layer(size_t index) {
    switch (const Layer& layer = layers_[index]; layer.kind) {
      case Kind::input:
        return places_[index];
      case Kind::conv:
      case Kind::binary_conv:
        return lower_conv(layer);
      case Kind::max_pool:
      case Kind::avg_pool:
        return lower_pool(layer);
      case Kind::concat:
        return lower_concat(layer);
      case Kind::reshape:
      case Kind::flatten_channels_first:
        return lower_reshape(layer);
      case Kind::add:
      case Kind::multiply:
        return lower_pair(layer);
      case Kind::rule:
        return lower_rule(layer);
      default:
        return lower_constants(layer);
    }
  }

  const std::vector<Layer>& layers_;
  std::vector<int> users_;
  std::vector<Place> places_;
  std::map<int, Place> unpacked_;
  std::map<std::pair<int, int>, Place> joined_;
  Lowered result_;
  // For each tensor.
  std::vector<std::vector<Part>> parts_;
  std::vector<bool> must_be_dense_;
};

}  // namespace

Lowered lower(const Graph& graph) { return Lowering(graph).finish(graph.inputs.size()); }

}  // namespace sylvite::network
