#pragma once

#include <Halide.h>

#include "generators/patches/formula.h"
#include "generators/patches/kernels_gpu.h"
#include "schedules/tunable.h"

namespace sylvite {

void schedule_generic_unfold_gpu(Halide::Func patches, const Halide::Expr& planar);

void schedule_generic_fold_gpu(formula::Fold& s);

struct GatherGpuParameters {
  Tunable<int> block_size{"block_size", 256, {64, 128, 256, 512}};
};

struct FoldGpuParameters {
  Tunable<int> block_size{"block_size", 256, {64, 128, 256, 512}};
  /// The terms of each sum that a thread loads before it waits for any.
  Tunable<int> slots{"slots", 3, {1, 2, 3, 4}};
};

void schedule_gather_gpu(GatherStages& s, Halide::Func patches, int lanes,
                         const GatherGpuParameters& parameters);

void schedule_fold_gpu(FoldStages& s, Halide::Func image, const Halide::Expr& average, int lanes,
                       const FoldGpuParameters& parameters);

}  // namespace sylvite
