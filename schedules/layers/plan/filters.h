// The filters of a FloatConv, laid out for its kernels.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "generators/layers/layout.h"
#include "schedules/plan/aligned_bytes.h"
#include "schedules/plan/rounding.h"
#include "sylvite/layers.h"

namespace sylvite::layers {

/// The width of the narrowest tile.
inline constexpr int64_t narrow_tile = 8;

/// Calls `visit(filter, tap, weight)` for each weight, in order.
template <class Visit>
void for_each_weight(const View<const float, 4>& weights, const Visit& visit) {
  for (int64_t filter = 0; filter < weights.extent(0); ++filter) {
    int64_t tap = 0;
    for (int64_t y = 0; y < weights.extent(1); ++y) {
      for (int64_t x = 0; x < weights.extent(2); ++x) {
        for (int64_t c = 0; c < weights.extent(3); ++c) {
          visit(filter, tap++, weights(filter, y, x, c));
        }
      }
    }
  }
}

/// Weights that start as zeros, on a cache line. A spare line follows them, so that a tile may
/// start at any weight.
template <class T>
class WeightArray {
 public:
  explicit WeightArray(int64_t size)
      : bytes_(round_up(size * int64_t{sizeof(T)}, filter_panel_bytes)),
        storage_(bytes_ + filter_panel_bytes) {
    std::fill_n(storage_.data(), bytes_ + filter_panel_bytes, 0);
  }

  T& operator[](int64_t index) { return storage_.data<T>()[index]; }
  [[nodiscard]] const T* data() const { return storage_.data<T>(); }
  [[nodiscard]] int64_t bytes() const { return bytes_; }

 private:
  int64_t bytes_;
  AlignedBytes storage_;
};

/// Float weights as [panel, tap, filter of the panel]. A group of filters has panels of its own,
/// unless several groups fit one. A tile may read the weights of other groups, but their sums are
/// never stored.
///
/// With AVX2, a tile that overhangs the filters wastes steps, and its masked stores are slow on
/// AMD. So a further panel can repeat a group's last 8 or 16 filters, its tail, for a tile that
/// ends where they do.
class FilterPanels {
 public:
  static constexpr int64_t width = filter_panel_bytes / sizeof(float);

  FilterPanels(const View<const float, 4>& weights, int64_t groups, bool has_tail)
      : filters_(weights.extent(0) / groups),
        taps_(weights.extent(1) * weights.extent(2) * weights.extent(3)),
        tail_(has_tail && filters_ > width ? round_up(filters_ % width, narrow_tile) : 0),
        groups_per_panel_(std::max<int64_t>(width / filters_, 1)),
        panels_per_group_(ceil_div(filters_, width) + (tail_ > 0 ? 1 : 0)),
        weights_(start(groups - 1) +
                 std::max(panels_per_group_, panels_read(filters_)) * taps_ * width) {
    for_each_weight(weights, [&](int64_t index, int64_t tap, float weight) {
      const int64_t group = index / filters_, filter = index % filters_;
      weights_[start(group) + offset_of(filter) + tap * width] = weight;
      if (const int64_t in_tail = filter - (filters_ - tail_); in_tail >= 0) {
        weights_[tail_start(group) + in_tail + tap * width] = weight;
      }
    });
  }

  [[nodiscard]] View<const float, 3> view(int64_t group) const {
    return view_at(start(group), filters_);
  }
  [[nodiscard]] View<const float, 3> tail_view(int64_t group) const {
    return view_at(tail_start(group), tail_);
  }
  /// A filter of the first group, as a group of its own.
  [[nodiscard]] View<const float, 3> one_filter(int64_t filter) const {
    return view_at(offset_of(filter), 1);
  }
  /// How many filters the tail has.
  [[nodiscard]] int64_t tail() const { return tail_; }
  [[nodiscard]] int64_t bytes() const { return weights_.bytes(); }

 private:
  /// The widest tiles read panels in twos. A lone panel is read twice, through a stride of 0.
  static int64_t panels_read(int64_t filters) {
    return filters <= width ? 1 : round_up(filters, filter_multiple) / width;
  }

  [[nodiscard]] int64_t start(int64_t group) const {
    return group / groups_per_panel_ * panels_per_group_ * taps_ * width +
           group % groups_per_panel_ * filters_;
  }
  [[nodiscard]] int64_t tail_start(int64_t group) const {
    return start(group) + (panels_per_group_ - 1) * taps_ * width;
  }
  /// From the start of its group.
  [[nodiscard]] int64_t offset_of(int64_t filter) const {
    return filter / width * taps_ * width + filter % width;
  }
  [[nodiscard]] View<const float, 3> view_at(int64_t offset, int64_t filters) const {
    return {weights_.data() + offset,
            {round_up(filters, filter_multiple) / width, taps_, width},
            {panels_read(filters) > 1 ? taps_ * width : 0, width, 1}};
  }

  int64_t filters_, taps_, tail_;  ///< Of a group.
  int64_t groups_per_panel_, panels_per_group_;
  WeightArray<float> weights_;
};

/// Filters of small integers, for pixels p from 0 to 255 that stand for p - zero_point. A filter's
/// sum of weight * p has a range of 255 * the sum of |weight|, which must fit 16 bits. The kernel
/// adds it to `start`, which puts the least sum at -32767. That leaves -32768 for a level that
/// every sum is above.
struct PixelFilters {
  static constexpr std::array<uint32_t, 2> zero_points = {0, 128};
  /// Two products of a pixel and such a weight add up without saturating 16 bits.
  static constexpr float largest_weight = 64;
  static constexpr int64_t largest_absolute_sum = (UINT16_MAX - 1) / UINT8_MAX;

  std::vector<int32_t> depth_offsets;  ///< Of the first tap of each pair.
  WeightArray<int8_t> weights;         ///< [step, filter, half]
  std::vector<int16_t> start;
  std::array<std::vector<int16_t>, zero_points.size()> levels;  ///< For each zero point.

  [[nodiscard]] View<const int8_t, 3> view() const {
    return {weights.data(), {std::ssize(depth_offsets), std::ssize(start), 2}};
  }
};

inline bool suits_pixels(const View<const float, 4>& weights) {
  std::vector<double> absolute_sums(weights.extent(0));
  bool are_small_integers = true;
  for_each_weight(weights, [&](int64_t filter, int64_t /*tap*/, float weight) {
    are_small_integers = are_small_integers && std::abs(weight) <= PixelFilters::largest_weight &&
                         weight == std::trunc(weight);
    absolute_sums[filter] += std::abs(weight);
  });
  return are_small_integers &&
         std::ranges::max(absolute_sums) <= PixelFilters::largest_absolute_sum;
}

/// The weights must suit pixels. `tap_offsets` says where in the image each tap is.
inline PixelFilters pixel_filters(const View<const float, 4>& weights,
                                  std::span<const int32_t> tap_offsets,
                                  const View<const float, 1>& levels) {
  // Taps that are neighbours in memory share a step.
  std::vector<int32_t> steps;
  std::vector<int64_t> place;  // Of each tap, as 2 * step + half.
  for (const int32_t offset : tap_offsets) {
    const bool joins = !steps.empty() && steps.back() + 1 == offset;
    if (!joins) {
      steps.push_back(offset);
    }
    place.push_back(2 * (std::ssize(steps) - 1) + (joins ? 1 : 0));
  }

  const int64_t count = weights.extent(0), padded = round_up(count, filter_multiple);
  PixelFilters filters{
      steps, WeightArray<int8_t>(std::ssize(steps) * padded * 2), std::vector<int16_t>(padded), {}};
  std::vector<double> least(count), sum(count);
  for_each_weight(weights, [&](int64_t filter, int64_t tap, float weight) {
    filters.weights[(place[tap] / 2 * padded + filter) * 2 + place[tap] % 2] =
        static_cast<int8_t>(weight);
    least[filter] += UINT8_MAX * std::min<double>(weight, 0);
    sum[filter] += weight;
  });
  filters.levels.fill(std::vector<int16_t>(padded, INT16_MAX));
  for (int64_t filter = 0; filter < count; ++filter) {
    const double start = -INT16_MAX - least[filter];
    filters.start[filter] = static_cast<int16_t>(start);
    for (size_t kind = 0; kind < filters.levels.size() && !std::isnan(levels(filter)); ++kind) {
      const double level =
          std::floor(levels(filter)) + PixelFilters::zero_points[kind] * sum[filter] + start;
      filters.levels[kind][filter] =
          static_cast<int16_t>(std::clamp<double>(level, INT16_MIN, INT16_MAX));
    }
  }
  return filters;
}

}  // namespace sylvite::layers
