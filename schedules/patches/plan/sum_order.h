// The orders in which fold and wrap can add the blocks of a tile. All give the same bits.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "generators/patches/layout.h"
#include "kernels/patches.h"
#include "schedules/patches/plan/geometry.h"
#include "schedules/patches/plan/loops.h"

namespace sylvite::patches {

/// A cell must meet its taps in increasing (ky, kx) order, which is also that of decreasing
/// (oy, ox). So each axis can be walked by taps or, backwards, by windows.
enum class Order : uint8_t {
  by_taps,
  by_windows,  ///< Reads whole windows, in the longest runs.
  /// By taps along y and by windows along x, with oy innermost. This keeps short runs that overlap
  /// apart in time, as a load from part of a recent store stalls.
  rows_inside,
  /// By windows, with the planes innermost. That too keeps runs apart, and reads each window once.
  planes_inside,
};

/// How the tiles of one call are summed.
struct SumMethod {
  Order order = Order::by_taps;
  int64_t phases = 1;  ///< See SlidingAxis.
  /// The cells beside each row of a tile that take what falls outside it. With them, short runs are
  /// whole, and form one block along x.
  int64_t margin = 0;
  bool masked = false;  ///< Whether a short run is read as whole vectors, whose excess is dropped.
};

inline SumMethod choose_sum_method(const Geometry& g) {
  namespace route = routes::patches;
  if (g.planar) {
    // Phases make a block of every few taps, which pays only if each has some windows.
    const int64_t windows = g.x.positions * g.y.positions * g.planes.extent * g.images.extent;
    const bool suits_phases = g.x.stride > 1 && g.x.positions >= 4 && windows >= 16 &&
                              g.x.stride <= std::min<int64_t>(8 * g.x.taps, 1024);
    return {Order::by_taps, suits_phases && route::fold_phases.take() ? g.x.stride : 1};
  }
  const int64_t run = g.cell * (g.x.dilation == 1 ? g.x.taps : 1);
  const auto kept_apart = [&](Order order) {
    // What follows a masked run must be more of the patches.
    const bool suits_mask =
        lengthened_run(static_cast<int>(run)) > run && g.x.window_step == g.y.taps * run;
    return SumMethod{order, 1, g.x.taps - 1, suits_mask && route::fold_masked.take()};
  };
  // A short run overlaps the vectors of the one before it.
  if (run < 32 && g.x.overlaps() && g.x.dilation == 1) {
    if (g.images.extent * g.planes.extent >= 4 && route::fold_planes_inside.take()) {
      return kept_apart(Order::planes_inside);
    }
    if (std::max(g.y.positions, g.planes.extent) >= 8 && route::fold_rows_inside.take()) {
      return kept_apart(Order::rows_inside);
    }
  }
  const bool suits_windows = run >= 8 || !g.x.overlaps();
  return {suits_windows && route::fold_by_windows.take() ? Order::by_windows : Order::by_taps};
}

inline RunNest nest_by_taps(const Geometry& g, BlockLoops y, BlockLoops x) {
  RunNest loops(g.cell, y.image_offset + x.image_offset, y.patches_offset + x.patches_offset);
  loops.add(x.windows).add(y.windows).add(g.planes).add(g.images);
  // The taps of a block that is split into phases reach different cells, so their order is free.
  loops.add(g.x.phases > 1 ? x.taps : Loop{});
  if (loops.run() < 32) {
    loops.lengthen_first_loop(16, block_loops + 1);
  }
  return loops.add(g.x.phases > 1 ? Loop{} : x.taps).add(y.taps);
}

inline RunNest nest_rows_inside(const Geometry& g, BlockLoops y, BlockLoops x) {
  x.reverse_windows();
  RunNest loops(g.cell, y.image_offset + x.image_offset, y.patches_offset + x.patches_offset);
  loops.add(x.taps).add(y.windows).add(g.planes).add(g.images).lengthen_first_loop(16, block_loops);
  return loops.add(x.windows).add(y.taps);
}

inline RunNest nest_by_windows(const Geometry& g, BlockLoops y, BlockLoops x) {
  if (g.y.overlaps()) {
    y.reverse_windows();
  }
  if (g.x.overlaps()) {
    x.reverse_windows();
  }
  RunNest loops(g.cell, y.image_offset + x.image_offset, y.patches_offset + x.patches_offset);
  return loops.add(x.taps).add(y.taps).add(x.windows).add(y.windows).add(g.planes).add(g.images);
}

inline RunNest nest_planes_inside(const Geometry& g, BlockLoops y, BlockLoops x) {
  y.reverse_windows();
  x.reverse_windows();
  RunNest loops(g.cell, y.image_offset + x.image_offset, y.patches_offset + x.patches_offset);
  return loops.add(x.taps).add(g.planes).add(g.images).add(y.taps).add(x.windows).add(y.windows);
}

/// Calls `visit` with nests from the image to the patches, which cover all the taps inside it.
template <class Visit>
void for_each_nest(const Geometry& g, Order order, const Visit& visit) {
  const auto along = [](const SlidingAxis& axis, bool by_taps, const auto& use) {
    const auto unless_empty = [&](const Block& block) {
      if (!block.empty()) {
        use(block);
      }
    };
    by_taps ? axis.for_each_block(Group::taps, unless_empty)
            : axis.for_each_block_backwards(unless_empty);
  };
  const auto nest = std::array{nest_by_taps, nest_by_windows, nest_rows_inside,
                               nest_planes_inside}[static_cast<int>(order)];
  const auto across = [&](const Block& y) {
    along(g.x, order == Order::by_taps,
          [&](const Block& x) { visit(nest(g, {g.y, y}, {g.x, x})); });
  };
  const bool by_ky = order == Order::by_taps || order == Order::rows_inside;
  const bool one_block_across = !g.x.meets_padding() && g.x.phases == 1;
  along(g.y, by_ky, [&](const Block& y) {
    if (!g.y.overlaps() || !g.x.overlaps() || one_block_across) {
      across(y);
      return;
    }
    // One ky must be done, across all the blocks along x, before the next begins.
    for (int64_t i = 0; i < (by_ky ? y.taps : y.windows).count; ++i) {
      across(by_ky ? Block{y.windows, {y.taps.first + i, 1}}
                   : Block{{y.windows.end() - 1 - i, 1}, y.taps});
    }
  });
}

}  // namespace sylvite::patches
