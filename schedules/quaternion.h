#pragma once

#include <Halide.h>

#include "generators/quaternion.h"
#include "schedules/tunable.h"

namespace sylvite {

struct QuaternionParameters {
  /// The sums that are in registers together.
  Tunable<int> tile_columns{"tile_columns", 4, {1, 2, 4}};
  Tunable<int> tile_rows{"tile_rows", 3, {2, 3, 4, 5, 6, 8, 9}, {1, 16}};
  /// The steps along the depth in one pass of the inner loop.
  Tunable<int> unroll_depth{"unroll_depth", 1, {1, 2}};
};

void schedule_lift_cpu(QuaternionMap& map, const Halide::ImageParam& quaternions,
                       const Halide::Target& target);
void schedule_lower_cpu(QuaternionMap& map, const Halide::ImageParam& sums,
                        const Halide::Target& target);

void schedule_cpu(TermProduct& product, Halide::Func out, const QuaternionParameters& parameters,
                  const Halide::Target& target);

}  // namespace sylvite
