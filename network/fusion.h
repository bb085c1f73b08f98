// What an operation can do beside its own layer.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <vector>

#include "network/lowering.h"
#include "sylvite/binary_conv.h"
#include "wrappers/layers/checks.h"

namespace sylvite::network {

/// The operation writes the channels of a layer with constants from `first` on.
inline void fuse_constants(Operation& operation, const Layer& layer, int64_t first) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const std::vector<float>& values = layer.values;
  if (layer.kind == Kind::clip) {
    if (values[0] > -infinity) {
      operation.steps.push_back({Arithmetic::at_least, {values[0]}});
    }
    if (values[1] < infinity) {
      operation.steps.push_back({Arithmetic::at_most, {values[1]}});
    }
  } else if (layer.kind != Kind::scale || std::ranges::count(values, 1) < std::ssize(values)) {
    // In the order of Kind.
    constexpr std::array kinds = {Arithmetic::scale, Arithmetic::divide, Arithmetic::offset,
                                  Arithmetic::prelu};
    const Range own = values.size() == 1 ? Range{0, 1} : Range{first, operation.out.channels};
    operation.steps.push_back({kinds.at(static_cast<size_t>(layer.kind)),
                               {values.begin() + own.first, values.begin() + own.end()}});
  }
}

/// These two return whether they could.
inline bool fuse_addend(Operation& operation, int tensor) {
  if (operation.second_addend >= 0) {
    return false;
  }
  const bool is_first = operation.first_addend < 0;
  operation.steps.push_back({is_first ? Arithmetic::add_first : Arithmetic::add_second});
  (is_first ? operation.first_addend : operation.second_addend) = tensor;
  return true;
}

/// A factor has the operation's pixels or only one, and its channels or only one.
inline bool fuse_factor(Operation& operation, int tensor, const Image& image) {
  const Arithmetic step = image.channels == operation.out.channels ? Arithmetic::multiply
                                                                   : Arithmetic::multiply_by_pixel;
  const bool fits = image.pixels() == 1 || image.pixels() == operation.out.pixels();
  if (!fits || operation.factor >= 0) {
    return false;
  }
  operation.steps.push_back({step});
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
