// The pixels under one tile's windows, as terms in working memory.
#pragma once

#include <algorithm>
#include <cstdint>

#include "schedules/quaternion/plan/partition.h"
#include "schedules/quaternion/plan/steps.h"

namespace sylvite::quaternion {

/// The order of the cells in memory and in a window. Each product reads along its depth: the
/// channels in a convolution, and the pixels in a weight gradient.
enum class Order : uint8_t { channels_first, channels_last };

/// For one block of channels. The cell for a position and a tap is at the sum of their offsets.
template <class T>
class LiftedPixels {
 public:
  LiftedPixels(Arena& arena, const Partition& cuts, Order order)
      : window_(cuts.window),
        region_(cuts.region()),
        terms_(arena, plane_cells(cuts) * cuts.block_channels()),
        planes_(order == Order::channels_first ? cuts.block_channels() : 1),
        order_(order) {
    const int64_t pixel = cuts.block_channels() / planes_;
    steps_ = {region_[1] * region_[2] * pixel, region_[2] * pixel, pixel,
              order == Order::channels_first ? plane_cells(cuts) : 1};
  }

  static int64_t bytes(const Partition& cuts) {
    return Terms<T>::bytes(plane_cells(cuts) * cuts.block_channels());
  }

  [[nodiscard]] const Terms<T>& terms() const { return terms_; }

  [[nodiscard]] Offsets position_offsets(const Pixels& positions) {
    return positions_.of(
        0, positions,
        {step(0), packed_stride(window_.y) * step(1), packed_stride(window_.x) * step(2)});
  }

  /// For a window that lies within the partition's own.
  [[nodiscard]] Offsets tap_offsets(const WindowAxes& window) {
    const auto& [y, x] = window;
    const int64_t first =
        (window_.y.before - y.before) * step(1) + (window_.x.before - x.before) * step(2);
    return order_ == Order::channels_first
               ? taps_.of(first, {channels_, y.taps, x.taps}, {step(3), step(1), step(2)})
               : taps_.of(first, {y.taps, x.taps, channels_}, {step(1), step(2), step(3)});
  }

  void load(Call& call, const Quaternions& image, const Tile& tile, Form form) {
    channels_ = image.extent(3);
    const Reach rows(window_.y, tile[1]);
    const Reach columns(window_.x, tile[2]);
    // Neighbouring tiles mostly have their padding in the same place, where it is still zero.
    if (replace(inside_, {rows.begin, rows.end, columns.begin, columns.end}) &&
        (rows.is_padded || columns.is_padded)) {
      clear_around(rows, columns);
    }
    const View<T, 6> cells =
        terms_.view({tile[0].count, region_[1], region_[2], channels_}, steps_);
    rows.copy(1, sliced(image, 0, tile[0]), cells, [&](const auto& from, const auto& to) {
      columns.copy(2, from, to, [&](const auto& pixels, const auto& terms) {
        lift_image(call, pixels, terms, form);
      });
    });
  }

 private:
  /// An odd number of cache lines, so that the planes fall in different sets.
  static int64_t plane_cells(const Partition& cuts) {
    return (ceil_div(count_of(cuts.region()), 2) | 1) * 2;
  }

  [[nodiscard]] int64_t step(int axis) const { return steps_[axis] * Terms<T>::lanes; }

  /// What a tile reads along one axis. Counted from `origin`, the image lies from begin to end.
  struct Reach {
    Reach(const Axis& window, Range positions)
        : axis(window), origin(window.cell(positions.first, 0)) {
      const int64_t span = axis.span(positions.count);
      begin = std::clamp<int64_t>(-origin, 0, span);
      end = std::clamp<int64_t>(axis.cells - origin, 0, span);
      is_padded = end - begin < span;
    }

    /// The pixels of the region that come before `pixel`.
    [[nodiscard]] int64_t packed(int64_t pixel) const {
      return pixel / axis.stride * packed_stride(axis) + std::min(pixel % axis.stride, axis.taps);
    }

    /// Calls `move` with matching parts of the image and of the region.
    template <class Move>
    void copy(int index, const Quaternions& image, const View<T, 6>& region,
              const Move& move) const {
      // Without gaps between windows, all the pixels are a single run.
      const bool gaps = axis.stride > axis.taps;
      const int64_t runs = gaps ? axis.taps : 1, step = gaps ? axis.stride : 1;
      for (int64_t run = 0; run < runs; ++run) {
        const int64_t first = ceil_div(begin - run, step),
                      count = ceil_div(end - run, step) - first;
        if (count > 0) {
          move(stepped(image, index, origin + first * step + run, count, step),
               stepped(region, index, first * runs + run, count, runs));
        }
      }
    }

    Axis axis;
    int64_t origin, begin, end;
    bool is_padded;
  };

  /// Writes the padding: all that lies between the rows of the image in memory.
  void clear_around(const Reach& rows, const Reach& columns) const {
    const int64_t top = rows.packed(rows.begin), bottom = rows.packed(rows.end);
    const int64_t left = columns.packed(columns.begin), right = columns.packed(columns.end);
    int64_t next = 0;
    for (int64_t plane = 0; plane < planes_; ++plane) {
      for (int64_t image = 0; image < region_[0]; ++image) {
        for (int64_t y = top; y < bottom; ++y) {
          const int64_t row = plane * steps_[3] + image * steps_[0] + y * steps_[1];
          terms_.clear(next, row + left * steps_[2] - next);
          next = row + right * steps_[2];
        }
      }
    }
    terms_.clear(next, (planes_ - 1) * steps_[3] + region_[0] * steps_[0] - next);
  }

  WindowAxes window_;
  Pixels region_;
  Terms<T> terms_;
  int64_t planes_, channels_ = 0;
  Order order_;
  Axes steps_{};  ///< In cells, between images, rows, columns and channels.
  Axes inside_ = {-1};
  OffsetTable taps_, positions_;
};

}  // namespace sylvite::quaternion
