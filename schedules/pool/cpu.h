// These kernels are serial: the plan shares its tiles among the threads.
#pragma once

#include <Halide.h>

#include "generators/pool/formula.h"
#include "generators/pool/kernels.h"
#include "generators/pool/running.h"
#include "schedules/tunable.h"

namespace sylvite {

struct PoolParameters {
  /// The most and the fewest outputs that share a loop over the taps. Between them is a loop for
  /// each power of two. Fewer than 64 read each cache line twice.
  Tunable<int> widest_tile{"widest_tile", 64, {16, 32, 64, 128}, {8, 128}};
  Tunable<int> narrowest_tile{"narrowest_tile", 4, {4}, {4, 16}};
  /// The widest tile of the loops for windows of 2x2 and 3x3, or 0 to compile none.
  Tunable<int> unrolled_tile{"unrolled_tile", 0, {0, 16, 32, 64}, {0, 64}};
  /// The outputs that are requantized together, in the kernels that put the taps in the lanes.
  Tunable<int> long_run_tile{"long_run_tile", 16, {4, 8, 16, 32}};
};

/// Conditions that shorten the arithmetic. Those that do not apply to a kernel are undefined.
struct Shortcuts {
  Halide::Expr is_unsigned, needs_no_limit;
};

void schedule_formula_cpu(PoolStages& s, Halide::Func out, const Halide::ImageParam& x,
                          const Halide::Expr& requantizes, Reduction reduction);

void schedule_windows_cpu(WindowStages& s, Halide::Func out, const Halide::ImageParam& x,
                          const Shortcuts& shortcuts, const PoolParameters& parameters);

void schedule_long_runs_cpu(WindowStages& s, Halide::Func out, const PoolParameters& parameters);

void schedule_running_cpu(RunningStages& s, Halide::Func out);

void schedule_pick_pixels_cpu(Halide::Func out, const Halide::ImageParam& x);

}  // namespace sylvite
