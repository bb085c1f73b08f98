// What an operation can do beside its own layer.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include "network/lowering.h"
#include "sylvite/binary_conv.h"
#include "wrappers/layers/checks.h"

namespace sylvite::network {

/// The steps that a layer with constants comes to on some channels, without their slots.
inline std::vector<std::pair<Arithmetic, std::vector<float>>> steps_of(const Layer& layer,
                                                                       Range channels) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  std::vector<std::pair<Arithmetic, std::vector<float>>> steps;
  if (layer.kind != Kind::clip) {
    // In the order of Kind.
    constexpr std::array kinds = {Arithmetic::scale, Arithmetic::divide, Arithmetic::offset,
                                  Arithmetic::prelu};
    channels = layer.values.size() == 1 ? Range{0, 1} : channels;
    const auto first = layer.values.begin() + channels.first;
    if (layer.kind == Kind::scale && std::ranges::count(layer.values, 1) == std::ssize(layer.values)) {
      return steps;
    }
    return {{kinds[static_cast<size_t>(layer.kind)], {first, first + channels.count}}};
  }
  if (layer.values[0] > -infinity) {
    steps.push_back({Arithmetic::at_least, {layer.values[0]}});
  }
  if (layer.values[1] < infinity) {
    steps.push_back({Arithmetic::at_most, {layer.values[1]}});
  }
  return steps;
}

inline bool can_fuse(const Operation& operation, const Layer& layer) {
  return std::ranges::all_of(steps_of(layer, {}), [&](const auto& step) {
    return output_step::next_slot(operation.steps, step.first).has_value();
  });
}

/// Returns whether there was a slot for it.
inline bool fuse_step(Operation& operation, Arithmetic step, std::vector<float> constants = {}) {
  const std::optional<int> slot = output_step::next_slot(operation.steps, step);
  if (slot.has_value()) {
    operation.steps.push_back({*slot, std::move(constants)});
  }
  return slot.has_value();
}

/// The operation writes the layer's channels from `first` on, and can_fuse it.
inline void fuse_constants(Operation& operation, const Layer& layer, int64_t first) {
  for (auto& [step, constants] : steps_of(layer, {first, operation.out.channels})) {
    fuse_step(operation, step, std::move(constants));
  }
}

/// These two return whether they could.
inline bool fuse_addend(Operation& operation, int tensor) {
  if (fuse_step(operation, Arithmetic::add_first)) {
    operation.first_addend = tensor;
  } else if (fuse_step(operation, Arithmetic::add_second)) {
    operation.second_addend = tensor;
  } else {
    return false;
  }
  return true;
}

/// A factor has the operation's pixels or only one, and its channels or only one.
inline bool fuse_factor(Operation& operation, int tensor, const Image& image) {
  const Arithmetic step = image.channels == operation.out.channels ? Arithmetic::multiply
                                                                   : Arithmetic::multiply_by_pixel;
  const bool fits = image.pixels() == 1 || image.pixels() == operation.out.pixels();
  if (!fits || operation.factor >= 0 || !fuse_step(operation, step)) {
    return false;
  }
  operation.factor = tensor;
  operation.factor_image = image;
  return true;
}

inline bool can_take_thresholds(const Operation& operation) {
  return operation.thresholds.empty() && operation.steps.empty() && operation.other < 0 &&
         (operation.action == Action::binary_conv ||
          (operation.action == Action::float_conv && operation.layer->conv.groups == 1));
}

/// The window without ceil_mode that gives the same output: the overhang becomes padding.
inline Window plain_window(const PoolWindow& pool, const Image& in, const Image& out) {
  Window window = layers::pool_window(Checks("pool"), in.shape(), pool);
  const auto& [size, stride, dilation, padding] = window;
  const int64_t bottom = (out.height - 1) * stride.y + size.y - padding.top - in.height;
  const int64_t right = (out.width - 1) * stride.x + size.x - padding.left - in.width;
  window.padding = {padding.top, padding.left, std::max<int64_t>(bottom, 0),
                    std::max<int64_t>(right, 0)};
  return window;
}

/// For a max pool of the bits that the operation gives.
inline bool can_take_pool(const Operation& operation, const Window& window) {
  if (operation.thresholds.empty() || operation.pool.size != Size2d(1) ||
      window.stride != window.size || window.padding != Padding(0)) {
    return false;
  }
  const Shape& weights = operation.layer->weights->shape;
  const int64_t cells = window.size.y * window.size.x;
  return operation.action == Action::float_conv ||
         (cells <= max_fused_pool_cells &&
          cells * weights[1] * weights[2] * (weights[3] + 7) <= max_stack_depth);
}

}  // namespace sylvite::network
