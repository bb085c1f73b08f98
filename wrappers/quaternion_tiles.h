// How the CPU cuts a quaternion operator into pieces that stay in the cache. The cuts follow from
// the shapes alone, so that the number of threads cannot change the order of a sum.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>
#include <vector>

#include "wrappers/quaternion_terms.h"

namespace sylvite::quaternion {

/// Images, rows and columns.
using Pixels = std::array<int64_t, 3>;

constexpr int64_t count_of(const Pixels& pixels) { return pixels[0] * pixels[1] * pixels[2]; }

/// Returns whether that changed it.
template <class T>
bool replace(T& current, const T& wanted) {
  return std::exchange(current, wanted) != wanted;
}

/// Positions of the window.
struct Tile {
  Pixels first, size;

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

/// Equal blocks of channels, but for the last.
struct Blocks {
  Blocks(int64_t channels, int64_t most, int64_t multiple)
      : total(channels),
        size(
            std::min(ceil_div(ceil_div(total, ceil_div(total, most)), multiple) * multiple, total)),
        count(ceil_div(total, size)) {}

  template <class T>
  [[nodiscard]] View<T, 5> of(const View<T, 5>& array, int axis, int64_t block) const {
    return array.slice(axis, block * size, std::min(size, total - block * size));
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

struct Tiling {
  /// `channels` of the image meet `columns` of the other factor, at each of `all_positions`.
  Tiling(const Pixels& all_positions, const Slides& window, int64_t channels, int64_t columns,
         int64_t cell_bytes)
      : slides(window),
        channel_blocks(channels, std::clamp<int64_t>(3 * max_run / window.taps(), 1, 64), 1),
        column_blocks(columns, window.taps() > 1024 ? column_multiple : max_block_columns,
                      column_multiple),
        positions(all_positions) {
    // A third of an L2 cache, unless a tile would then be too small to repay lifting the weights.
    const int64_t budget = int64_t{160} * 1024 / cell_bytes;
    const int64_t few_pixels = window_cells() <= max_run ? 128 : 256;
    constexpr int64_t most_cells = 1 << 18;  // Under large windows; it keeps offsets in 32 bits.
    for (int axis = 0; axis < 3; ++axis) {
      tile[axis] = ceil_div(positions[axis], ceil_div(positions[axis], 4096));
    }
    const auto is_too_large = [&] {
      const int64_t pixels = count_of(tile);
      const int64_t cells = count_of(region_of(slides, tile)) * channel_blocks.size;
      return pixels > few_pixels ? cells + pixels * row_pitch(column_blocks.size) > budget
                                 : pixels > 1 && cells > most_cells + 4 * slides.taps();
    };
    while (is_too_large()) {
      // Long rows read memory faster, and square tiles share fewer pixels with their neighbours.
      const int side = tile[1] > 1 && 16 * tile[1] > tile[2] ? 1 : 2;
      const int axis = tile[0] > 1 ? 0 : side;
      tile[axis] = ceil_div(tile[axis], 2);
    }
    for (int axis = 0; axis < 3; ++axis) {
      grid[axis] = ceil_div(positions[axis], tile[axis]);
    }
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

/// The terms of the pixels under one tile's windows, for one block of channels. Each channel is a
/// plane. The cell for a position and a tap is at the sum of their offsets.
template <class T>
class Patches {
 public:
  Patches(Arena& arena, const Tiling& tiling)
      : slides_(tiling.slides),
        region_(region_of(slides_, tiling.tile)),
        plane_(plane_cells(tiling)),
        terms_(arena, plane_ * tiling.channel_blocks.size) {}

  static size_t bytes(const Tiling& tiling) {
    return plane_cells(tiling) * tiling.channel_blocks.size * 8 * sizeof(T) + line_bytes;
  }

  [[nodiscard]] const Terms<T>& terms() const { return terms_; }
  [[nodiscard]] Offsets position_offsets() const { return positions_.offsets; }

  /// For a window that lies within the tiling's own, in the order [channel][ky][kx].
  [[nodiscard]] Offsets tap_offsets(const Slides& window) {
    const Pixels extents = {channels_, window.y.taps, window.x.taps};
    const int64_t first =
        (slides_.y.before - window.y.before) * region_[2] + slides_.x.before - window.x.before;
    taps_.update(first, extents, {plane_, region_[2], 1});
    return taps_.offsets;
  }

  void load(Call& call, const Quaternions& image, const Tile& tile) {
    channels_ = image.extent(3);
    positions_.update(
        0, tile.size,
        {region_[1] * region_[2], packed_stride(slides_.y) * region_[2], packed_stride(slides_.x)});
    const Reach rows(slides_.y, tile.first[1], tile.size[1], image.extent(1));
    const Reach columns(slides_.x, tile.first[2], tile.size[2], image.extent(2));
    // Neighbouring tiles mostly have their padding in the same place, where it is still zero.
    if (replace(inside_, {rows.begin, rows.end, columns.begin, columns.end}) &&
        (rows.is_padded || columns.is_padded)) {
      terms_.clear();
    }
    const View<T, 6> cells = terms_.view({tile.size[0], region_[1], region_[2], channels_},
                                         {region_[1] * region_[2], region_[2], 1, plane_});
    rows.copy(1, image.slice(0, tile.first[0], tile.size[0]), cells,
              [&](const auto& from, const auto& to) {
                columns.copy(2, from, to, [&](const auto& pixels, const auto& terms) {
                  lift_image(call, pixels, terms);
                });
              });
  }

 private:
  /// An odd number of cache lines, so that the planes fall in different sets.
  static int64_t plane_cells(const Tiling& tiling) {
    return (ceil_div(count_of(region_of(tiling.slides, tiling.tile)), 2) | 1) * 2;
  }

  /// What a tile reads along one axis. Counted from `origin`, the image lies from begin to end.
  struct Reach {
    Reach(const Slide& window, int64_t first, int64_t count, int64_t extent)
        : slide(window), origin(first * window.stride - window.before) {
      const int64_t span = (count - 1) * slide.stride + slide.taps;
      begin = std::clamp<int64_t>(-origin, 0, span);
      end = std::clamp<int64_t>(extent - origin, 0, span);
      is_padded = end - begin < span;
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

  /// The offsets of a box of cells. Its steps never change, and the rest seldom does.
  struct Table {
    void update(int64_t first, const Pixels& extents, const Pixels& steps) {
      if (!replace(box, {first, extents[0], extents[1], extents[2]})) {
        return;
      }
      offsets.resize(count_of(extents));
      auto next = offsets.begin();
      for (int64_t i = 0; i < extents[0]; ++i) {
        for (int64_t j = 0; j < extents[1]; ++j) {
          for (int64_t k = 0; k < extents[2]; ++k) {
            const int64_t cell = first + i * steps[0] + j * steps[1] + k * steps[2];
            *next++ = static_cast<int32_t>(cell * (unit_bytes / int64_t{sizeof(T)}));
          }
        }
      }
    }

    Axes box{};
    std::vector<int32_t> offsets;
  };

  Slides slides_;
  Pixels region_;
  int64_t plane_, channels_ = 0;
  Axes inside_ = {-1};
  Terms<T> terms_;
  Table taps_, positions_;
};

}  // namespace sylvite::quaternion
