// The builder's transposed convolutions, which are made of plain ones.
//
// Along an axis, input i and tap k meet at output i * stride - padding + k * dilation. Write that
// as q * stride + phase. Each tap then serves one phase, from the input q + offset, where
//
//   offset = (phase + padding - k * dilation) / stride.
//
// So the outputs of a phase are a convolution with just its taps, in reverse order, and
// depth_to_space interleaves the phases. Nothing is multiplied by an inserted zero.
#include <algorithm>
#include <cstdint>
#include <numeric>
#include <span>
#include <type_traits>
#include <vector>

#include "network/builder_state.h"
#include "network/layer_parts.h"
#include "schedules/plan/rounding.h"
#include "sylvite/pack_bits.h"

namespace sylvite {
namespace {

using network::check_range;

/// The convolution of one phase along one axis.
struct Phase {
  int64_t index;
  std::vector<int64_t> taps;
  int64_t before, after;  ///< Its padding.
};

/// None of this depends on the image's size.
struct PhasedAxis {
  PhasedAxis(int64_t taps, int64_t stride, int64_t tap_spacing, int64_t before, int64_t after)
      : dilation(tap_spacing / std::gcd(stride, tap_spacing)),
        surplus((taps - 1) * tap_spacing + 1 - stride - before - after) {
    const int64_t period = stride / std::gcd(stride, tap_spacing);
    const int64_t more_blocks = ceil_div(surplus, stride);
    int64_t leading = 0, trailing = 0;
    for (int64_t last = taps - 1; last >= std::max<int64_t>(taps - period, 0); --last) {
      const int64_t offset = ceil_div(before - last * tap_spacing, stride);
      Phase phase{offset * stride - before + last * tap_spacing, {}, -offset, 0};
      for (int64_t tap = last; tap >= 0; tap -= period) {
        phase.taps.push_back(tap);
      }
      phase.after = more_blocks + offset + (std::ssize(phase.taps) - 1) * dilation;
      leading = std::max(leading, -phase.before);
      trailing = std::max(trailing, -phase.after);
      phases.push_back(phase);
    }
    // A convolution cannot skip cells, so whole blocks are added until none would have to.
    for (Phase& phase : phases) {
      phase.before += leading;
      phase.after += trailing;
    }
    cut_before = leading * stride;
    cut_after = (more_blocks + trailing) * stride - surplus;
    std::ranges::sort(phases, {}, &Phase::index);
  }

  std::vector<Phase> phases;  ///< Those that have a tap.
  int64_t dilation;
  int64_t surplus;  ///< The result's size less the image's times the stride.
  int64_t cut_before = 0, cut_after = 0;
};

void check_options(const Checks& checks, const TransposedConvOptions& options) {
  for (const auto axis : {&Size2d::y, &Size2d::x}) {
    check_range(checks, "stride", options.stride.*axis, 1, max_layer_elements);
    check_range(checks, "dilation", options.dilation.*axis, 1, max_layer_elements);
    check_range(checks, "output_padding", options.output_padding.*axis, 0, max_layer_elements);
  }
  const auto [top, left, bottom, right] = options.padding;
  for (const int64_t side : {top, left, bottom, right}) {
    check_range(checks, "padding", side, 0, max_layer_elements);
  }
}

template <class T>
void check_weights(const Checks& checks, const View<const T, 4>& weights, int64_t channels,
                   int64_t groups) {
  constexpr bool is_binary = std::is_same_v<T, uint32_t>;
  network::check_groups(checks, groups, channels, "channels");
  network::check_groups(checks, groups, weights.extent(0), "filters");
  const int64_t width = is_binary ? packed_words(channels / groups) : channels / groups;
  if (weights.extent(3) != width) {
    checks.fail(ErrorCode::bad_shape, "weights has shape ", to_string(Shape(weights.extents())),
                " but its last axis must be ", width, ", as a filter reads ", channels / groups,
                is_binary ? " channels, packed 32 to a word" : " channels");
  }
}

template <class T>
Value convolve_phase(NetworkBuilder& b, Value x, const View<const T, 4>& weights, const Phase& down,
                     const Phase& across, const ConvOptions& options) {
  std::vector<T> own;
  for (int64_t filter = 0; filter < weights.extent(0); ++filter) {
    for (const int64_t row : down.taps) {
      for (const int64_t column : across.taps) {
        const T* tap = &weights(filter, row, column, 0);
        own.insert(own.end(), tap, tap + weights.extent(3));
      }
    }
  }
  const View<const T, 4> filters(own.data(), {weights.extent(0), std::ssize(down.taps),
                                              std::ssize(across.taps), weights.extent(3)});
  if constexpr (std::is_same_v<T, uint32_t>) {
    return b.binary_conv(x, filters, options);
  } else {
    return b.conv(x, filters, options);
  }
}

/// In pairs, so that no channel is listed more than a few times.
Value concatenated(NetworkBuilder& b, std::vector<Value> parts) {
  for (size_t step = 1; step < parts.size(); step *= 2) {
    for (size_t i = 0; i + step < parts.size(); i += 2 * step) {
      parts[i] = b.concat(parts[i], parts[i + step]);
    }
  }
  return parts[0];
}

template <class T>
Value convolve_transposed(NetworkBuilder& b, const Checks& checks, Value x,
                          const View<const T, 4>& given, const TransposedConvOptions& options) {
  const auto& [stride, padding, dilation, groups, output_padding] = options;
  const Shape image = b.shape(x);
  network::check_image(checks, "x", image);
  check_options(checks, options);
  const std::vector<T> copy = network::checked_copy(checks, "weights", given);
  const View<const T, 4> weights(copy.data(), given.extents());
  check_weights(checks, weights, image[2], groups);

  const int64_t filters = weights.extent(0);
  const PhasedAxis down(weights.extent(1), stride.y, dilation.y, padding.top,
                        padding.bottom - output_padding.y);
  const PhasedAxis across(weights.extent(2), stride.x, dilation.x, padding.left,
                          padding.right - output_padding.x);
  const Shape result{image[0] * stride.y + down.surplus, image[1] * stride.x + across.surplus,
                     filters};
  layers::check_size(checks, "the result", result, 3);
  layers::check_size(checks, "a block of the result", {stride.y, stride.x, filters}, 3);

  std::vector<Value> parts;
  // For each channel of a block, that of the parts. A phase with no tap is zeros.
  std::vector<int64_t> channels(stride.y * stride.x * filters, -1);
  for (const Phase& row : down.phases) {
    for (const Phase& column : across.phases) {
      const auto own =
          std::span(channels).subspan((row.index * stride.x + column.index) * filters, filters);
      std::iota(own.begin(), own.end(), std::ssize(parts) * filters);
      parts.push_back(
          convolve_phase(b, x, weights, row, column,
                         {.padding = {row.before, column.before, row.after, column.after},
                          .dilation = {down.dilation, across.dilation},
                          .groups = groups}));
    }
  }
  const Value deep = concatenated(b, parts);
  const bool is_whole = std::ssize(parts) == stride.y * stride.x;
  return b.pad(b.depth_to_space(is_whole ? deep : b.gather(deep, channels), stride),
               {-down.cut_before, -across.cut_before, -down.cut_after, -across.cut_after});
}

}  // namespace

Value NetworkBuilder::conv_transpose(Value x, const View<const float, 4>& weights,
                                     const TransposedConvOptions& options) {
  const Checks checks("conv_transpose");
  return network::compose(*state_, checks,
                          [&] { return convolve_transposed(*this, checks, x, weights, options); });
}

Value NetworkBuilder::binary_conv_transpose(Value x, const View<const uint32_t, 4>& weights,
                                            const TransposedConvOptions& options) {
  const Checks checks("binary_conv_transpose");
  return network::compose(*state_, checks,
                          [&] { return convolve_transposed(*this, checks, x, weights, options); });
}

}  // namespace sylvite
