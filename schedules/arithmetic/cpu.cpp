#include "schedules/arithmetic/cpu.h"

namespace sylvite::arithmetic {

using namespace Halide;

void schedule_function_cpu(Func out) {
  out.vectorize(out.args()[0], shortest_float_row, TailStrategy::ShiftInwards)
      .never_partition_all();
}

void schedule_combination_cpu(Func out, const Expr& a_stride, const Expr& b_stride) {
  schedule_function_cpu(out);
  out.specialize(a_stride == 1 && b_stride == 1);
  out.specialize(a_stride == 1 && b_stride == 0);
  out.specialize(a_stride == 0 && b_stride == 1);
  out.specialize_fail("one input must have dense rows, and the other dense or broadcast ones");
}

void schedule_copy_cpu(Func out, const Expr& stride, const Expr& row_stride) {
  constexpr int lanes = 8;
  const Var c = out.args()[0], x = out.args()[1];
  const OutputImageParam buffer = out.output_buffer();
  out.never_partition_all();
  for (const int width : {lanes, lanes / 2}) {
    Stage wide = out.specialize(buffer.width() >= width);
    wide.vectorize(c, width, TailStrategy::ShiftInwards).specialize(stride == 1);
    wide.specialize(stride == 0);
  }
  for (const int width : {3, 2, 1}) {
    Stage narrow = out.specialize(buffer.width() == width).unroll(c);
    if (width > 1) {
      // One number for each pixel, or the same ones for all, are interleaved in registers.
      const Expr is_dense = buffer.dim(1).stride() == width && buffer.height() >= lanes;
      for (const Expr& repeats : {stride == 0 && row_stride == 1, row_stride == 0}) {
        narrow.specialize(is_dense && repeats).vectorize(x, lanes, TailStrategy::ShiftInwards);
      }
    }
  }
  out.specialize_fail("a row is empty");
}

void schedule_long_runs_cpu(ReductionStages& s) {
  s.result.never_partition_all();
  s.partial.compute_at(s.result, s.run).vectorize(s.part);
  s.partial.update().reorder(s.part, s.partial.rvars()[0]).vectorize(s.part);
}

void schedule_short_runs_cpu(ReductionStages& s, const Expr& length, const Expr& run_stride) {
  constexpr int lanes = 8;
  const OutputImageParam out = s.result.output_buffer();
  s.result.never_partition_all();
  s.partial.compute_at(s.result, s.run).vectorize(s.run);
  s.partial.update().vectorize(s.run);
  // A vector holds one element of each of several runs. Dense runs are parted by shuffles.
  Stage many = s.result.specialize(out.width() >= lanes);
  many.vectorize(s.run, lanes, TailStrategy::ShiftInwards);
  for (const int dense : {2, 3, 4}) {
    const Expr is_dense = length == dense && run_stride == dense;
    many.specialize(is_dense && out.dim(0).stride() == 1);
  }
}

}  // namespace sylvite::arithmetic
