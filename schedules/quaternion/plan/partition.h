// How the lifted route cuts a call into pieces that stay in the cache. The cuts fix the order of
// float sums, so they follow from the shapes and these constants alone.
#pragma once

#include <algorithm>
#include <cstdint>

#include "schedules/quaternion/plan/terms.h"

namespace sylvite::quaternion {

/// The terms of one tile: a third of an L2 cache of 512 KiB.
inline constexpr int64_t tile_bytes = int64_t{160} * 1024;

/// A weight gradient is cut into this many, if it has the pixels.
inline constexpr int64_t enough_tasks = 32;

/// Positions of the window: images, rows and columns.
using Tile = Tiling<3>::Tile;

constexpr Pixels size_of(const Tile& tile) { return {tile[0].count, tile[1].count, tile[2].count}; }

/// As much of the tile as lies in `array`, which must reach its start.
template <class T>
View<T, 5> within(View<T, 5> array, const Tile& tile) {
  for (int axis = 0; axis < 3; ++axis) {
    const auto [first, count] = tile[axis];
    array = array.slice(axis, first, std::min(count, array.extent(axis) - first));
  }
  return array;
}

/// The pixels of `image` under the windows of a tile, and between them.
inline Quaternions under(const Quaternions& image, WindowAxes window, const Tile& tile) {
  return sliced(sliced(sliced(image, 0, tile[0]), 1, window.y.crop(tile[1])), 2,
                window.x.crop(tile[2]));
}

/// The stride in working memory, which leaves out any pixels between windows.
constexpr int64_t packed_stride(const Axis& axis) { return std::min(axis.stride, axis.taps); }

constexpr int64_t packed_span(const Axis& axis, int64_t positions) {
  return (positions - 1) * packed_stride(axis) + axis.taps;
}

/// In one block, whose lifted weights must stay in the L2 cache. Doubles take twice the room.
constexpr int64_t most_channels(int64_t taps, int64_t channels, int64_t cell_bytes) {
  const bool is_roomy = cell_bytes == unit_bytes || taps * channels <= 2 * max_run;
  return std::clamp<int64_t>((is_roomy ? 3 : 1) * max_run / taps, 1, 64);
}

/// In one block. Each block may lift the pixels again, so a single tap takes wider ones.
constexpr int64_t most_columns(int64_t taps) {
  if (taps == 1) {
    return 64;
  }
  return taps > 1024 ? column_multiple : 32;
}

/// Tiles of the window's positions, and blocks of the weights.
struct Partition {
  /// `channels` of the image meet `columns` of the factor, and a quaternion's terms take
  /// `cell_bytes`. If results are stored at the positions, they are `out_steps` apart.
  Partition(const Pixels& positions, const WindowAxes& axes, int64_t channels, int64_t columns,
            int64_t cell_bytes, const Pixels& out_steps = {})
      : window(axes), tiles(positions), blocks({channels, columns}) {
    blocks.cut_evenly(0, most_channels(window.taps(), channels, cell_bytes));
    blocks.cut_evenly(1, most_columns(window.taps()), column_multiple);
    for (int axis = 0; axis < 3; ++axis) {
      tiles.cut_evenly(axis, 4096);
    }
    // Short sums take larger tiles, to repay the start of each. A tile of `few_pixels` stays whole
    // even if it exceeds the budget, to repay lifting the weights.
    const int64_t budget = (window.taps() * channels <= 32 ? 2 : 1) * tile_bytes / cell_bytes;
    const int64_t few_pixels = window.taps() * channels <= max_run ? 128 : 256;
    constexpr int64_t most_cells = 1 << 18;  // Under large windows; it keeps offsets in 32 bits.
    const auto is_too_large = [&] {
      const int64_t pixels = tile_pixels(), cells = count_of(region()) * block_channels();
      return pixels > few_pixels ? cells + pixels * row_pitch(block_columns()) > budget
                                 : pixels > 1 && cells > most_cells + 4 * window.taps();
    };
    while (is_too_large() || !is_within_reach(tiles.tile(), out_steps)) {
      halve_tile();
    }
  }

  /// The tile must have several pixels.
  void halve_tile() {
    // Long rows read memory faster, and square tiles share fewer pixels with their neighbours.
    const Pixels& tile = tiles.tile();
    const int side = tile[1] > 1 && 16 * tile[1] > tile[2] ? 1 : 2;
    const int axis = tile[0] > 1 ? 0 : side;
    tiles.cut(axis, ceil_div(tile[axis], 2));
  }

  /// The pixels that the windows of a tile read.
  [[nodiscard]] Pixels region() const {
    const Pixels& tile = tiles.tile();
    return {tile[0], packed_span(window.y, tile[1]), packed_span(window.x, tile[2])};
  }

  [[nodiscard]] int64_t tile_pixels() const { return count_of(tiles.tile()); }
  [[nodiscard]] int64_t block_channels() const { return blocks.tile()[0]; }
  [[nodiscard]] int64_t block_columns() const { return blocks.tile()[1]; }
  [[nodiscard]] int64_t window_cells() const { return window.taps() * block_channels(); }

  WindowAxes window;
  Tiling<3> tiles;
  Tiling<2> blocks;  ///< Channels and columns.
};

}  // namespace sylvite::quaternion
