#include <algorithm>
#include <vector>

#include "generators/patches_layout.h"
#include "schedules/patches.h"

namespace sylvite {

using namespace Halide;

namespace {

void unroll_runs(Stage stage, const Var& runs, int count) {
  if (count > 1) {
    stage.unroll(runs, count, TailStrategy::GuardWithIf).partition(runs, Partition::Auto);
  }
}

}  // namespace

void schedule_gather_cpu(Func out, const GatherParameters& parameters, const Target& target) {
  const std::vector<Var> index = out.args();
  const Var& run = index[0];
  const Var lane{"lane"}, move{"move"};
  const Expr bytes = out.output_buffer().width();
  const int widest = target.natural_vector_size<uint8_t>();
  out.never_partition_all();

  // A short run is a fixed number of moves, the last overlapping the one before. What is left of
  // the loop over the run has one step, and goes outside the others.
  const auto in_moves = [&](Stage stage, int width, int moves) {
    stage.split(run, run, lane, width, TailStrategy::ShiftInwards)
        .vectorize(lane)
        .split(run, run, move, moves, TailStrategy::ShiftInwards)
        .unroll(move)
        .reorder(index[1], index[2], index[3], index[4], run);
  };
  for (int width = 1; width <= widest; width *= 2) {
    Stage one_move = out.specialize(bytes == width);
    in_moves(one_move, width, 1);
    // The rows of the most common window.
    if (width >= 4) {
      one_move.specialize(out.output_buffer().height() == 3).unroll(index[1], 3);
    }
    unroll_runs(one_move, index[1], parameters.unrolled_runs);
    if (width > 1) {
      const int most = width < widest ? 2 * width - 1 : 2 * width;
      in_moves(out.specialize(bytes > width && bytes <= most), width, 2);
    }
  }
  for (const int moves : {3, 4, 5, 6, 7, 8}) {
    in_moves(out.specialize(bytes > (moves - 1) * widest && bytes <= moves * widest), widest,
             moves);
  }
  out.specialize(bytes > 8 * widest)
      .vectorize(run, parameters.step_vectors * widest, TailStrategy::ShiftInwards);
  out.specialize_fail("a run is empty");
}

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
