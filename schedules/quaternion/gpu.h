#pragma once

#include <Halide.h>

#include "generators/quaternion/formula.h"
#include "generators/quaternion/kernels_gpu.h"
#include "schedules/tunable.h"

namespace sylvite {

struct QuaternionGpuParameters {
  /// The sums of one thread, which are all of the same term.
  Tunable<int> tile_rows{"tile_rows", 8, {4, 8, 12}};
  Tunable<int> tile_columns{"tile_columns", 8, {4, 8}};
  /// The tiles of a block. Each has eight threads.
  Tunable<int> tiles_down{"tiles_down", 4, {2, 4, 6, 8, 9, 16}};
  Tunable<int> tiles_across{"tiles_across", 4, {1, 2, 4, 8}};
  /// How much of the depth a block holds in shared memory.
  Tunable<int> chunk_steps{"chunk_steps", 8, {4, 8, 16}};
  Tunable<int> unroll_steps{"unroll_steps", 2, {1, 2, 4}};

  [[nodiscard]] BlockShape shape() const {
    return {tile_rows, tile_columns, tiles_down, tiles_across, chunk_steps};
  }
};

void schedule_gpu(quaternion::HamiltonSum& sum, Halide::Func out, const Halide::RDom& stores);

/// `rows_are_adjacent` says that neighbours in memory are rows or columns, rather than steps.
void schedule_gpu(BlockStages& s, Halide::Func out, const QuaternionGpuParameters& parameters,
                  bool rows_are_adjacent, Halide::Pipeline pipeline);

void schedule_gpu(RepairStages& s, Halide::Func out);

void schedule_gpu(PartStages& s, Halide::Func out, int lanes, int cells);

}  // namespace sylvite
