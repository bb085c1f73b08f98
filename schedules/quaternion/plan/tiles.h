// How the CPU cuts a quaternion operator into pieces that stay in the cache. The cuts follow from
// the shapes alone, so that the number of threads cannot change the order of a sum.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <tuple>
#include <utility>
#include <vector>

#include "schedules/quaternion/plan/terms.h"

namespace sylvite::quaternion {

/// Images, rows and columns.
using Pixels = std::array<int64_t, 3>;

constexpr int64_t count_of(const Pixels& pixels) { return pixels[0] * pixels[1] * pixels[2]; }

/// Returns whether that changed it.
template <class T>
bool replace(T& current, const T& wanted) {
  return std::exchange(current, wanted) != wanted;
}

template <class T>
Pixels pixels_of(const View<T, 5>& array) {
  return {array.extent(0), array.extent(1), array.extent(2)};
}

/// Along an axis of one pixel the stride may be anything, so it must enter no arithmetic.
template <class T>
Pixels steps_of(const View<T, 5>& array) {
  const auto step = [&](int axis) { return array.extent(axis) > 1 ? array.stride(axis) : 0; };
  return {step(0), step(1), step(2)};
}

/// Whether the offsets within a box fit a kernel's 32 bits.
constexpr bool is_within_reach(const Pixels& extents, const Pixels& steps) {
  int64_t span = 0;
  for (int axis = 0; axis < 3; ++axis) {
    span += (extents[axis] - 1) * std::max(steps[axis], -steps[axis]);
  }
  return span < max_extent;
}

/// The offsets of a box whose least is `least`. The box seldom changes.
class OffsetTable {
 public:
  Offsets of(int64_t least, const Pixels& extents, const Pixels& steps) {
    if (replace(box_, {least, extents, steps})) {
      offsets_.resize(count_of(extents) + max_tile_rows);
      auto next = offsets_.begin();
      const int64_t first = least - lowest(extents, steps);
      for (int64_t i = 0; i < extents[0]; ++i) {
        for (int64_t j = 0; j < extents[1]; ++j) {
          for (int64_t k = 0; k < extents[2]; ++k) {
            *next++ = static_cast<int32_t>(first + i * steps[0] + j * steps[1] + k * steps[2]);
          }
        }
      }
      std::fill(next, offsets_.end(), next[-1]);
    }
    return Offsets(offsets_).first(count_of(extents));
  }

  /// The first three axes are the rows. They must be within reach.
  Scattered<float> of(const MutableQuaternions& array) {
    const Pixels extents = pixels_of(array), steps = steps_of(array);
    const Offsets rows = of(0, extents, steps);
    // Opposite corners are equally far from the ends.
    return {array.data() - rows.front(), rows, int64_t{rows.front()} + rows.back() + 1,
            array.stride(3)};
  }

 private:
  static int64_t lowest(const Pixels& extents, const Pixels& steps) {
    int64_t offset = 0;
    for (int axis = 0; axis < 3; ++axis) {
      offset += std::min<int64_t>((extents[axis] - 1) * steps[axis], 0);
    }
    return offset;
  }

  std::tuple<int64_t, Pixels, Pixels> box_;
  std::vector<int32_t> offsets_;
};

/// Positions of the window.
struct Tile {
  Pixels first, size;

  /// The pixels of `image` under the windows, and between them.
  [[nodiscard]] Quaternions under(Quaternions image, const Slides& slides) const {
    for (const auto& [axis, slide] : {std::pair(1, slides.y), {2, slides.x}}) {
      const int64_t origin = first[axis] * slide.stride - slide.before, extent = image.extent(axis);
      const int64_t begin = std::clamp<int64_t>(origin, 0, extent);
      const int64_t end =
          std::clamp(origin + (size[axis] - 1) * slide.stride + slide.taps, begin, extent);
      image = image.slice(axis, begin, end - begin);
    }
    return image.slice(0, first[0], size[0]);
  }

  /// As much of the tile as lies in `array`, which must reach its start.
  template <class T>
  [[nodiscard]] View<T, 5> of(View<T, 5> array) const {
    for (int axis = 0; axis < 3; ++axis) {
      array =
          array.slice(axis, first[axis], std::min(size[axis], array.extent(axis) - first[axis]));
    }
    return array;
  }
};

/// Equal blocks of channels or pixels, but for the last.
struct Blocks {
  Blocks(int64_t all, int64_t most, int64_t multiple)
      : total(all),
        size(total <= most
                 ? total
                 : std::min(round_up(ceil_div(total, ceil_div(total, most)), multiple), total)),
        count(size == total ? 1 : ceil_div(total, size)) {}

  [[nodiscard]] int64_t size_of(int64_t block) const {
    return std::min(size, total - block * size);
  }

  template <class T, int Rank>
  [[nodiscard]] View<T, Rank> of(const View<T, Rank>& array, int axis, int64_t block) const {
    return array.slice(axis, block * size, size_of(block));
  }

  int64_t total, size, count;
};

/// Pixels between windows are left out of working memory, where windows are this far apart.
constexpr int64_t packed_stride(const Slide& slide) { return std::min(slide.stride, slide.taps); }

constexpr int64_t packed_span(const Slide& slide, int64_t positions) {
  return (positions - 1) * packed_stride(slide) + slide.taps;
}

/// The pixels that the windows of a tile read.
constexpr Pixels region_of(const Slides& slides, const Pixels& tile) {
  return {tile[0], packed_span(slides.y, tile[1]), packed_span(slides.x, tile[2])};
}

/// In one block. Its lifted weights must stay in the L2 cache, where doubles take twice the room.
constexpr int64_t most_channels(int64_t taps, int64_t channels, int64_t cell_bytes) {
  const bool is_roomy = cell_bytes == unit_bytes || taps * channels <= 2 * max_run;
  return std::clamp<int64_t>((is_roomy ? 3 : 1) * max_run / taps, 1, 64);
}

/// In one block. Each block may lift the pixels again, which a single tap is slow to repay.
constexpr int64_t most_columns(int64_t taps) {
  if (taps == 1) {
    return 64;
  }
  return taps > 1024 ? column_multiple : 32;
}

struct Tiling {
  /// `channels` of the image meet `columns` of the other factor, at each of `all_positions`.
  /// If results are stored at the positions, they are `out_steps` apart.
  Tiling(const Pixels& all_positions, const Slides& window, int64_t channels, int64_t columns,
         int64_t cell_bytes, const Pixels& out_steps = {})
      : slides(window),
        channel_blocks(channels, most_channels(window.taps(), channels, cell_bytes), 1),
        column_blocks(columns, most_columns(window.taps()), column_multiple),
        positions(all_positions) {
    // Tiles exceed the budget if they would be too little work to repay their start, under a
    // shallow window, or to repay lifting the weights.
    const int64_t budget = (window.taps() * channels <= 32 ? 2 : 1) * cache_budget / cell_bytes;
    const int64_t few_pixels = window.taps() * channels <= max_run ? 128 : 256;
    constexpr int64_t most_cells = 1 << 18;  // Under large windows; it keeps offsets in 32 bits.
    for (int axis = 0; axis < 3; ++axis) {
      tile[axis] = ceil_div(positions[axis], ceil_div(positions[axis], 4096));
      grid[axis] = ceil_div(positions[axis], tile[axis]);
    }
    const auto is_too_large = [&] {
      const int64_t pixels = count_of(tile);
      const int64_t cells = count_of(region_of(slides, tile)) * channel_blocks.size;
      return pixels > few_pixels ? cells + pixels * row_pitch(column_blocks.size) > budget
                                 : pixels > 1 && cells > most_cells + 4 * slides.taps();
    };
    while (is_too_large() || !is_within_reach(tile, out_steps)) {
      halve();
    }
  }

  /// Halves the tile, which has several pixels.
  void halve() {
    // Long rows read memory faster, and square tiles share fewer pixels with their neighbours.
    const int side = tile[1] > 1 && 16 * tile[1] > tile[2] ? 1 : 2;
    const int axis = tile[0] > 1 ? 0 : side;
    tile[axis] = ceil_div(tile[axis], 2);
    grid[axis] = ceil_div(positions[axis], tile[axis]);
  }

  [[nodiscard]] int64_t tiles() const { return count_of(grid); }
  [[nodiscard]] int64_t window_cells() const { return slides.taps() * channel_blocks.size; }

  [[nodiscard]] Tile at(int64_t index) const {
    Tile result{};
    for (int axis = 2; axis >= 0; index /= grid[axis--]) {
      result.first[axis] = index % grid[axis] * tile[axis];
      result.size[axis] = std::min(tile[axis], positions[axis] - result.first[axis]);
    }
    return result;
  }

  Slides slides;
  Blocks channel_blocks, column_blocks;
  Pixels positions, tile{}, grid{};
};

/// A weight gradient is cut into this many, if it has the pixels.
inline constexpr int64_t enough_tasks = 32;

/// Of the cells in memory and in a window. Each product reads along its depth: the channels in a
/// convolution, and the pixels in a weight gradient.
enum class Order : uint8_t { channels_first, channels_last };

/// The terms of the pixels under one tile's windows, for one block of channels. The cell for a
/// position and a tap is at the sum of their offsets.
template <class T>
class Patches {
 public:
  Patches(Arena& arena, const Tiling& tiling, Order order)
      : slides_(tiling.slides),
        region_(region_of(slides_, tiling.tile)),
        terms_(arena, plane_cells(tiling) * tiling.channel_blocks.size),
        planes_(order == Order::channels_first ? tiling.channel_blocks.size : 1),
        order_(order) {
    const int64_t pixel = tiling.channel_blocks.size / planes_;
    steps_ = {region_[1] * region_[2] * pixel, region_[2] * pixel, pixel,
              order == Order::channels_first ? plane_cells(tiling) : 1};
  }

  static size_t bytes(const Tiling& tiling) {
    return Terms<T>::bytes(plane_cells(tiling) * tiling.channel_blocks.size);
  }

  [[nodiscard]] const Terms<T>& terms() const { return terms_; }

  [[nodiscard]] Offsets position_offsets(const Pixels& positions) {
    return positions_.of(
        0, positions,
        {step(0), packed_stride(slides_.y) * step(1), packed_stride(slides_.x) * step(2)});
  }

  /// For a window that lies within the tiling's own.
  [[nodiscard]] Offsets tap_offsets(const Slides& window) {
    const auto [y, x] = window;
    const int64_t first =
        (slides_.y.before - y.before) * step(1) + (slides_.x.before - x.before) * step(2);
    return order_ == Order::channels_first
               ? taps_.of(first, {channels_, y.taps, x.taps}, {step(3), step(1), step(2)})
               : taps_.of(first, {y.taps, x.taps, channels_}, {step(1), step(2), step(3)});
  }

  void load(Call& call, const Quaternions& image, const Tile& tile, Form form) {
    channels_ = image.extent(3);
    const Reach rows(slides_.y, tile.first[1], tile.size[1], image.extent(1));
    const Reach columns(slides_.x, tile.first[2], tile.size[2], image.extent(2));
    // Neighbouring tiles mostly have their padding in the same place, where it is still zero.
    if (replace(inside_, {rows.begin, rows.end, columns.begin, columns.end}) &&
        (rows.is_padded || columns.is_padded)) {
      clear_around(rows, columns);
    }
    const View<T, 6> cells = terms_.view({tile.size[0], region_[1], region_[2], channels_}, steps_);
    rows.copy(1, image.slice(0, tile.first[0], tile.size[0]), cells,
              [&](const auto& from, const auto& to) {
                columns.copy(2, from, to, [&](const auto& pixels, const auto& terms) {
                  lift_image(call, pixels, terms, form);
                });
              });
  }

 private:
  /// An odd number of cache lines, so that the planes fall in different sets.
  static int64_t plane_cells(const Tiling& tiling) {
    return (ceil_div(count_of(region_of(tiling.slides, tiling.tile)), 2) | 1) * 2;
  }

  [[nodiscard]] int64_t step(int axis) const { return steps_[axis] * Terms<T>::lanes; }

  /// What a tile reads along one axis. Counted from `origin`, the image lies from begin to end.
  struct Reach {
    Reach(const Slide& window, int64_t first, int64_t count, int64_t extent)
        : slide(window), origin(first * window.stride - window.before) {
      const int64_t span = (count - 1) * slide.stride + slide.taps;
      begin = std::clamp<int64_t>(-origin, 0, span);
      end = std::clamp<int64_t>(extent - origin, 0, span);
      is_padded = end - begin < span;
    }

    /// The pixels of the region that come before `pixel`.
    [[nodiscard]] int64_t packed(int64_t pixel) const {
      return pixel / slide.stride * packed_stride(slide) +
             std::min(pixel % slide.stride, slide.taps);
    }

    /// Calls `move` with matching parts of the image and of the region.
    template <class Move>
    void copy(int axis, const Quaternions& image, const View<T, 6>& region,
              const Move& move) const {
      // Without gaps between windows, all the pixels are a single run.
      const bool gaps = slide.stride > slide.taps;
      const int64_t runs = gaps ? slide.taps : 1, step = gaps ? slide.stride : 1;
      for (int64_t run = 0; run < runs; ++run) {
        const int64_t first = ceil_div(begin - run, step),
                      count = ceil_div(end - run, step) - first;
        if (count > 0) {
          move(stepped(image, axis, origin + first * step + run, count, step),
               stepped(region, axis, first * runs + run, count, runs));
        }
      }
    }

    Slide slide;
    int64_t origin, begin, end;
    bool is_padded;
  };

  /// Clears what lies between the rows of the image in memory.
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

  Slides slides_;
  Pixels region_;
  Terms<T> terms_;
  int64_t planes_, channels_ = 0;
  Order order_;
  Axes steps_{};  ///< In cells, between images, rows, columns and channels.
  Axes inside_ = {-1};
  OffsetTable taps_, positions_;
};

}  // namespace sylvite::quaternion
