#pragma once

#include <Halide.h>

#include "generators/quaternion.h"
#include "generators/quaternion_layout.h"
#include "schedules/tunable.h"

namespace sylvite {

struct QuaternionParameters {
  /// The sums that are in registers together.
  Tunable<int> tile_columns{"tile_columns", 4, {1, 2, 4}};
  Tunable<int> tile_rows{"tile_rows", 3, {2, 3, 4, 5, 6, 8, 9}, {1, max_tile_rows}};
  /// The steps along the depth in one pass of the inner loop.
  Tunable<int> unroll_depth{"unroll_depth", 1, {1, 2}};
  /// The steps along the depth from one prefetch to the next.
  Tunable<int> prefetch_every{"prefetch_every", 16, {8, 16, 32, 64}};
};

struct MultiplyStages {
  TermProduct product;
  Halide::Func halves{"halves"};  ///< The sums as (c, half, column, row).
  QuaternionMap lowered;
  Halide::Func totals{"totals"};  ///< (c, column, row)
  Halide::RDom stores;            ///< (column, row) of a tile, and then (down, across).
};

/// The arguments that choose a path through a tile.
struct MultiplyCases {
  Halide::Expr is_plain, accumulate;
  Halide::ImageParam upcoming;
};

void schedule_lift_cpu(QuaternionMap& map, const Halide::ImageParam& quaternions,
                       const Halide::Expr& factor_on_left, const Halide::Target& target);

void schedule_cpu(MultiplyStages& stages, const Halide::Pipeline& pipeline,
                  const MultiplyCases& cases, const QuaternionParameters& parameters,
                  const Halide::Target& target);

void schedule_round_cpu(Halide::Func out);

}  // namespace sylvite
