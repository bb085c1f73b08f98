// The plan shares the work among the threads, so these schedules are serial.
#pragma once

#include <Halide.h>

#include "generators/arithmetic/formula.h"

namespace sylvite::arithmetic {

void schedule_function_cpu(Halide::Func out);

/// The strides are those along a row.
void schedule_combination_cpu(Halide::Func out, const Expr& a_stride, const Expr& b_stride);

/// The strides are the input's, along a row and from one to the next.
void schedule_copy_cpu(Halide::Func out, const Expr& stride, const Expr& row_stride);

void schedule_long_runs_cpu(ReductionStages& s);

void schedule_short_runs_cpu(ReductionStages& s, const Expr& length, const Expr& run_stride);

}  // namespace sylvite::arithmetic
