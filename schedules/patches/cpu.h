// Each kernel handles at most one tile, so none is parallel: the plan spreads the tiles.
#pragma once

#include <Halide.h>

#include "generators/patches/formula.h"
#include "schedules/tunable.h"

namespace sylvite {

void schedule_generic_unfold_cpu(Halide::Func patches, const Halide::Expr& planar,
                                 const Halide::Target& target);

void schedule_generic_fold_cpu(formula::Fold& s, const Halide::Target& target);

struct ScatterParameters {
  /// A ragged run of this many vectors is added from end to end, and shorter ones a column at a
  /// time.
  Tunable<int> long_run_vectors{"long_run_vectors", 8, {2, 4, 8, 16}};
  /// How many runs of a column are added in one step.
  Tunable<int> unrolled_runs{"unrolled_runs", 1, {1, 2, 4}};
};

void schedule_scatter_cpu(Halide::Func sums, const Halide::Expr& lengthened,
                          const ScatterParameters& parameters, const Halide::Target& target);

void schedule_finish_cpu(Halide::Func out, const Halide::Expr& average);

}  // namespace sylvite
