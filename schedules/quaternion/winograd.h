// The CPU schedules of the winograd route. The lanes of every vector are channels.
#pragma once

#include <Halide.h>

#include <algorithm>
#include <vector>

#include "generators/quaternion/winograd.h"

namespace sylvite::quaternion {

/// One component of one bundle at a time: each row across, and then each column `down`.
inline void schedule_passes(PatchStages& s, Func down, const Halide::Target& target) {
  down.reorder(s.lane, s.y, s.x, s.c, s.bundle).vectorize(s.lane).unroll(s.y);
  s.across.compute_at(down, s.c)
      .store_in(Halide::MemoryType::Stack)
      .reorder(s.lane, s.x, s.y)
      .vectorize(s.lane)
      .unroll(s.x);
  // Where a bundle is one vector, most of a patch then stays in registers.
  if (target.natural_vector_size<double>() >= bundle_lanes) {
    down.unroll(s.x);
    s.across.store_in(Halide::MemoryType::Register).unroll(s.y);
  }
}

inline void schedule_to_points(PatchStages& s, const Func& out, Func largest,
                               const Halide::Target& target) {
  schedule_passes(s, out, target);
  s.planes.compute_at(out, s.bundle)
      .store_in(Halide::MemoryType::Stack)
      .vectorize(s.lane)
      .unroll(s.c);
  largest.vectorize(s.lane);
  s.extreme.compute_at(largest, s.bundle)
      .store_in(Halide::MemoryType::Register)
      .vectorize(s.c)
      .vectorize(s.lane);
  s.extreme.update()
      .reorder(s.c, s.lane, s.pixels.x, s.pixels.y)
      .vectorize(s.c)
      .vectorize(s.lane)
      .unroll(s.pixels.x);
}

inline void schedule_from_points(PatchStages& s, Func out, Func smallest,
                                 const Halide::Target& target) {
  out.reorder(s.lane, s.c, s.x, s.y, s.bundle).vectorize(s.lane).unroll(s.c);
  s.planes.compute_at(out, s.bundle).store_in(Halide::MemoryType::Stack);
  schedule_passes(s, s.planes, target);
  smallest.vectorize(s.lane);
  s.extreme.compute_at(smallest, s.bundle).store_in(Halide::MemoryType::Register).vectorize(s.lane);
  s.extreme.update().reorder(s.lane, s.pixels.x, s.pixels.y).vectorize(s.lane);
}

/// The plain terms are read where they lie. The transforms of a few bundles of the factor wait on
/// the stack while the rows pass by, bundle_lanes at a time.
inline void schedule_at_points(PointStages& s, Func out, bool sums_tiles, int tile_bundles,
                               const Halide::Target& target) {
  using Halide::MemoryType, Halide::TailStrategy;
  const Var rows("rows"), bundles("bundles"), tile("tile");
  out.split(s.row, rows, s.row, bundle_lanes, TailStrategy::RoundUp)
      .split(s.bundle, bundles, s.bundle, tile_bundles, TailStrategy::RoundUp)
      .reorder(s.lane, s.c, s.row, s.bundle, rows, bundles, s.point)
      .vectorize(s.lane)
      .unroll(s.c);

  const auto stage = [&](Func& operand, const Var& level, int depth_axis, int most) {
    const std::vector<Var> args = operand.args();
    operand.compute_at(out, level)
        .store_in(MemoryType::Stack)
        .reorder_storage(args[1], args[2], args[3], args[0])
        .bound_storage(args[depth_axis], most)
        .reorder(args[1], args[0])
        .vectorize(args[1])
        .unroll(args[0]);
  };
  stage(s.factor, bundles, 2, max_point_depth);
  stage(s.image, rows, sums_tiles ? 2 : 3, max_point_depth / (sums_tiles ? 1 : bundle_lanes));

  // The sums of a tile take half of the registers, which is enough to hide the latency.
  const int bundle_vectors = bundle_lanes / target.natural_vector_size<double>();
  const int sum_vectors = bundle_vectors == 1 || target.arch == Halide::Target::ARM ? 16 : 8;
  const int together = bundle_vectors == 1 ? tile_bundles : 1;
  const int tile_rows = std::min(sum_vectors / bundle_vectors, bundle_lanes);
  for (Func sums : {s.plain, s.transform}) {
    Func finished = sums.in();
    finished.compute_at(out, rows)
        .store_in(MemoryType::Stack)
        .reorder_storage(s.lane, s.row, s.bundle, s.c)
        .split(s.row, tile, s.row, tile_rows, TailStrategy::RoundUp)
        .split(s.bundle, bundles, s.bundle, together, TailStrategy::RoundUp)
        .reorder(s.lane, s.bundle, s.row, tile, bundles, s.c)
        .vectorize(s.lane)
        .unroll(s.bundle)
        .unroll(s.row);
    if (sums_tiles) {
      finished.unroll(tile);  // So that the lane of each row is a constant.
    }
    sums.compute_at(finished, tile).store_in(MemoryType::Register).reorder_storage(s.lane, s.c);
    sums.update().reorder(s.lane, s.bundle, s.row, s.depth.x, s.depth.y);
    for (Halide::Stage step : {Halide::Stage(sums), sums.update()}) {
      step.vectorize(s.lane).unroll(s.bundle).unroll(s.row);
    }
  }
}

}  // namespace sylvite::quaternion
