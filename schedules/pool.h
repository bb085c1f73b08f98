// These kernels are serial: the wrapper shares its tiles among the threads.
#pragma once

#include <Halide.h>

#include "generators/pool.h"

namespace sylvite {

struct PoolParameters {
  /// How many lanes share a loop over the taps. Fewer than 64 would read each cache line twice.
  Halide::GeneratorParam<int> tile_lanes{"tile_lanes", 64, 32, 128};
  /// Whether to compile loops for windows of 2x2 and 3x3.
  Halide::GeneratorParam<bool> unroll_windows{"unroll_windows", false};
};

/// `is_unsigned` and `is_unit_gain` are conditions that shorten the arithmetic; the second may be
/// undefined.
void schedule_windows_cpu(WindowStages& s, Halide::Func out, const Halide::ImageParam& x,
                          const Halide::Expr& is_unsigned, const Halide::Expr& is_unit_gain,
                          const PoolParameters& parameters, const Halide::Target& target);

void schedule_long_runs_cpu(WindowStages& s, Halide::Func out);

void schedule_pick_pixels_cpu(Halide::Func out, const Halide::ImageParam& x);

}  // namespace sylvite
