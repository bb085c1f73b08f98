// The tiles of unfold and unwrap. Everything here counts bytes.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <functional>
#include <numeric>
#include <optional>

#include "kernels/patches.h"
#include "runtime/call.h"
#include "schedules/patches/plan/frame.h"
#include "schedules/patches/plan/geometry.h"
#include "schedules/patches/plan/loops.h"
#include "schedules/plan/tiling.h"

namespace sylvite::patches {

/// Writes tiles of the patches. A tile is copied block by block straight from the image, or as one
/// block from a Frame.
class Gather {
 public:
  enum Axis : uint8_t { images, planes, oy, ox, ky, kx, cell, rank };

  static void run(runtime::Call& call, const Unfolding& job) {
    const Geometry& g = job.geometry;
    if (is_tiny(g) && !g.meets_padding()) {
      return copy(call, nest(g, {g.y, g.y.whole()}, {g.x, g.x.whole()}), job.image, job.patches);
    }
    const Filler filler(job.fill);
    const Rows rows = rows_of(g);
    const std::optional<Tiling<rank>> framed = framed_tiling(g, rows, call.isa());
    const int64_t bytes = framed ? framed_bytes(g, rows, framed->tile()) : 0;
    for_each_tile(call, framed ? *framed : direct_tiling(g),
                  [&](runtime::Call& inner) { return Gather(inner, job, filler, rows, bytes); });
  }

  void operator()(const Tiling<rank>::Tile& tile) {
    Geometry g = job_.geometry;
    g.images.extent = tile[images].count;
    g.planes.extent = tile[planes].count;
    g.cell = tile[cell].count;
    const int64_t n = tile[images].first, c = tile[planes].first;
    int64_t offset = n * g.images.out + c * g.planes.out + tile[cell].first;
    offset += g.y.crop_patches({tile[oy], tile[ky]});
    offset += g.x.crop_patches({tile[ox], tile[kx]});
    const uint8_t* image = job_.image + n * g.images.in + c * g.planes.in + tile[cell].first;
    if (frame_) {
      image = frame_->copy_tile(g, image);
    }
    write(g, image, job_.patches + offset);
  }

 private:
  using Extents = Tiling<rank>::Extents;

  /// How a row of windows is written.
  enum class Rows : uint8_t {
    as_runs,
    by_phases,   ///< As runs, from a frame that has a plane for each phase of the stride.
    transposed,  ///< It is a matrix, of which the patches hold the transpose.
  };

  /// A shorter run is one move if it may be lengthened to a power of two, and otherwise two.
  static constexpr int64_t one_move = Frame::spare_bytes;

  Gather(runtime::Call& call, const Unfolding& job, const Filler& filler, Rows rows,
         int64_t framed_bytes)
      : call_(call), job_(job), filler_(filler), rows_(rows) {
    if (framed_bytes > 0) {
      frame_.emplace(call, job.type, filler, phases(job.geometry, rows), framed_bytes);
    }
  }

  static Extents extents(const Geometry& g) {
    return {g.images.extent, g.planes.extent, g.y.positions, g.x.positions,
            g.y.taps,        g.x.taps,        g.cell};
  }

  /// Whether its cells are sooner copied one by one than arranged into runs.
  static bool is_tiny(const Geometry& g) {
    return written_bytes(extents(g)) <= 256 * g.cell && g.cell <= 256;
  }

  static Rows rows_of(const Geometry& g) {
    const SlidingAxis& x = g.x;
    if (!g.planar || (x.stride == 1 && x.positions > 1) || is_tiny(g)) {
      return Rows::as_runs;
    }
    // Vectors along a short row would be mostly empty. Three taps fill no tile of a transposition.
    const bool is_short = x.taps != 3 && x.positions < (x.taps == 2 ? 16 : 8);
    // Where no cell is in two windows, phases would be a second pass over as much as the patches.
    const bool lie_apart =
        !x.meets_padding() && x.stride >= x.taps && (x.taps >= 4 || (x.taps == 2 && x.stride > 2));
    if (x.dilation == 1 && (is_short || lie_apart) && routes::patches::unfold_permute.take()) {
      return Rows::transposed;
    }
    // Splitting into phases reads every cell, which is too many if the taps are sparse.
    const bool suits_phases = x.positions > 1 && x.stride <= 8 * x.taps;
    return suits_phases && routes::patches::unfold_phases.is_on() ? Rows::by_phases : Rows::as_runs;
  }

  static int64_t phases(const Geometry& g, Rows rows) {
    return rows == Rows::by_phases ? g.x.stride : 1;
  }

  static bool is_worth_lengthening(int64_t run) {
    return run < one_move && !std::has_single_bit(static_cast<uint64_t>(run));
  }

  static int64_t written_bytes(const Extents& tile) {
    return std::accumulate(tile.begin(), tile.end(), int64_t{1}, std::multiplies());
  }

  /// In doubles, since a wide stride could overflow.
  static int64_t framed_bytes(const Geometry& g, Rows rows, const Extents& tile) {
    const double bytes = static_cast<double>(tile[images] * tile[planes] * g.cell) *
                         static_cast<double>(g.y.span(tile[oy])) *
                         static_cast<double>(round_up(g.x.span(tile[ox]), phases(g, rows)));
    return static_cast<int64_t>(std::min<double>(bytes, 0x1p60));
  }

  /// A frame is worth its cost where it makes runs out of cells that lie apart, where the padding
  /// would cut runs that are already short, and where runs gain from reading past their ends.
  static bool gains_from_frame(const Geometry& g, Rows rows, int64_t long_run) {
    if (g.planar) {
      return rows == Rows::by_phases || (g.meets_padding() && g.cell * g.x.positions < long_run);
    }
    const int64_t run = g.cell * g.x.taps;
    const bool has_gaps = g.x.image_step != g.cell && 2 * g.cell < long_run;
    return (g.meets_padding() && 2 * run < long_run) ||
           (g.x.overlaps() && (has_gaps || is_worth_lengthening(run)));
  }

  static std::optional<Tiling<rank>> framed_tiling(const Geometry& g, Rows rows, Isa isa) {
    const runtime::Route& route =
        rows == Rows::by_phases ? routes::patches::unfold_phases : routes::patches::unfold_frame;
    const int64_t long_run = thresholds::patches::long_run_bytes(isa);
    if (!gains_from_frame(g, rows, long_run) || !route.is_on()) {
      return std::nullopt;
    }
    const int64_t small_tile = thresholds::patches::frame_bytes(isa), large_tile = 2 * small_tile;
    const auto within = [&](int64_t limit) {
      return
          [&g, rows, limit](const Extents& tile) { return framed_bytes(g, rows, tile) <= limit; };
    };
    // Neighbouring tiles share the cells that windows overlap by, so they must be a few times that.
    const auto worthwhile = [](const SlidingAxis& axis) {
      return std::max<int64_t>(4 * (axis.span(1) - 1) / axis.stride, 1);
    };
    Tiling<rank> tiling(extents(g));
    tiling.shrink(images, 1, within(small_tile));
    tiling.shrink(planes, 1, within(small_tile));
    tiling.shrink(oy, worthwhile(g.y), within(small_tile));
    tiling.shrink(ox, std::max(worthwhile(g.x), 4 * long_run / g.cell), within(small_tile));
    tiling.shrink(oy, 1, within(large_tile));
    tiling.shrink(ox, 8, within(large_tile));
    // Dilation and wide strides make a frame copy many cells that it never reads.
    const int64_t limit = std::min(large_tile, 4 * written_bytes(tiling.tile()));
    return within(limit)(tiling.tile()) && route.take() ? std::optional(tiling) : std::nullopt;
  }

  static Tiling<rank> direct_tiling(const Geometry& g) {
    // Each tap of a planar tile is a stream of its own, which should last for a page or more.
    const int64_t limit =
        std::clamp<int64_t>(g.planar ? 4096 * g.y.taps * g.x.taps : 0, 128 << 10, 1 << 30);
    const auto fits = [&](const Extents& tile) { return written_bytes(tile) <= limit; };
    Tiling<rank> tiling(extents(g));
    for (int axis = 0; axis < rank; ++axis) {
      // A cell is cut only between elements.
      tiling.shrink(axis, 1, fits, axis == cell ? 16 : 1);
    }
    return tiling;
  }

  /// In the order of the patches, so that writes are in sequence.
  static RunNest nest(const Geometry& g, const BlockLoops& y, const BlockLoops& x) {
    RunNest loops(g.cell, y.image_offset + x.image_offset, y.patches_offset + x.patches_offset);
    if (g.planar) {
      loops.add(x.windows).add(y.windows).add(x.taps).add(y.taps);
    } else {
      loops.add(x.taps).add(y.taps).add(x.windows).add(y.windows);
    }
    loops.add(g.planes).add(g.images);
    return loops;
  }

  void copy_block(const Geometry& g, const BlockLoops& y, const BlockLoops& x, const uint8_t* image,
                  uint8_t* patches) {
    if (rows_ == Rows::transposed) {
      return permute(call_, job_.type, {g.images, g.planes, y.taps, x.taps, y.windows, x.windows},
                     image + y.image_offset + x.image_offset,
                     patches + y.patches_offset + x.patches_offset);
    }
    RunNest loops = nest(g, y, x);
    const auto run = [&](const RunNest& part) { copy(call_, part, image, patches); };
    if (frame_ && is_worth_lengthening(loops.run()) && loops.runs() >= 256 &&
        routes::patches::unfold_whole_moves.take()) {
      loops.for_each_lengthened(
          static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(loops.run()))), run);
      return;
    }
    if (loops.run() <= one_move) {
      loops.lengthen_first_loop(6, 2);
    }
    run(loops);
  }

  void write(const Geometry& g, const uint8_t* image, uint8_t* patches) {
    const Group group = g.planar ? Group::taps : Group::windows;
    const auto fill = [&](const Block& y, const Block& x) {
      if (!y.empty() && !x.empty()) {
        filler_.fill(call_, nest(g, BlockLoops::in_patches(g.y, y), BlockLoops::in_patches(g.x, x)),
                     patches);
      }
    };
    g.y.for_each_block(group, [&](const Block& y) {
      if (!y.empty()) {
        g.x.for_each_block(group, [&](const Block& x) {
          if (!x.empty()) {
            copy_block(g, {g.y, y}, {g.x, x}, image, patches);
          }
          for (const Block& beside : g.x.padding_of(group, x)) {
            fill(y, beside);
          }
        });
      }
      for (const Block& beyond : g.y.padding_of(group, y)) {
        fill(beyond, g.x.whole());
      }
    });
  }

  runtime::Call& call_;
  const Unfolding& job_;
  const Filler& filler_;
  Rows rows_;
  std::optional<Frame> frame_;
};

}  // namespace sylvite::patches
