#include "schedules/patches/cpu.h"

#include <algorithm>
#include <vector>

#include "generators/patches/layout.h"
#include "schedules/runs.h"

namespace sylvite {

using namespace Halide;

void schedule_scatter_cpu(Func sums, const Expr& lengthened, const ScatterParameters& parameters,
                          const Target& target) {
  const std::vector<Var> index = sums.args();
  const Var& run = index[0];
  const Var lane{"lane"};
  const Expr length = sums.output_buffer().width(), runs = sums.output_buffer().height();
  const int widest = target.natural_vector_size(sums.type());

  const auto as_one_vector = [&](Stage stage, int width) {
    unroll_runs(stage.specialize(length == width)
                    .vectorize(run, width, TailStrategy::GuardWithIf)
                    .reorder(index[1], index[2], index[3], index[4], run),
                index[1], parameters.unrolled_runs);
  };
  // The last vector of a ragged run overlaps the one before, and a load from part of a recent store
  // stalls. So short runs are added a column of vectors at a time.
  const auto by_columns = [&](Stage stage, int width) {
    unroll_runs(stage.specialize(length >= width)
                    .split(run, run, lane, width, TailStrategy::ShiftInwardsAndBlend)
                    .vectorize(lane)
                    .reorder(index[1], run),
                index[1], parameters.unrolled_runs);
  };

  const Stage masked = sums.update().specialize(lengthened);
  as_one_vector(masked, sum_lanes / 2);
  as_one_vector(masked, sum_lanes);
  by_columns(masked, sum_lanes);

  Stage add = sums.update();
  for (const int width : {2, 3, 4, sum_lanes}) {
    as_one_vector(add, width);
  }
  const Expr several_vectors = length >= 4 * widest;
  add.specialize(several_vectors && length % widest == 0)
      .vectorize(run, widest, TailStrategy::GuardWithIf);
  add.specialize(length >= parameters.long_run_vectors * widest || (several_vectors && runs < 8))
      .vectorize(run, widest, TailStrategy::ShiftInwardsAndBlend);
  for (int width = widest; width >= std::min(widest, 4); width /= 2) {
    by_columns(add, width);
  }
  add.reorder(index[1], run);
}

void schedule_finish_cpu(Func out, const Expr& average) {
  const Var i = out.args()[0];
  out.vectorize(i, sum_lanes, TailStrategy::ShiftInwards).never_partition_all().specialize(average);
}

}  // namespace sylvite
