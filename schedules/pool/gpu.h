#pragma once

#include <Halide.h>

#include "generators/pool/formula.h"
#include "generators/pool/kernels_gpu.h"
#include "schedules/tunable.h"

namespace sylvite {

struct PoolGpuParameters {
  /// Kernels with teams take pool_block_size instead.
  Tunable<int> block_size{"block_size", 256, {64, 128, 256, 512}};
  /// The taps along x that a thread loads before it waits for any. Planes take pool_adjacent_bytes.
  Tunable<int> slots{"slots", 3, {1, 2, 3, 4, 8}};
};

void schedule_formula_gpu(PoolStages& s, const Halide::Func& out, const Halide::RVar& outputs);

/// `rounds_simply` is the condition under which the output step is shorter.
void schedule_pool_gpu(PoolGpuStages& s, Halide::Func out, bool reads_wide, bool writes_wide,
                       const Halide::Expr& rounds_simply);

}  // namespace sylvite
