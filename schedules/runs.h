// The schedule of every kernel that copies runs of bytes inside a few loops.
#pragma once

#include <Halide.h>

#include <vector>

#include "schedules/tunable.h"

namespace sylvite {

struct RunParameters {
  explicit RunParameters(int usually_unrolled = 1)
      : unrolled_runs{"unrolled_runs", usually_unrolled, {1, 2, 4}} {}

  /// The vectors of one step along a long run.
  Tunable<int> step_vectors{"step_vectors", 2, {1, 2, 4}};
  /// How many runs of at most a vector are copied in one step of a long loop.
  Tunable<int> unrolled_runs;
};

inline void unroll_runs(Halide::Stage stage, const Halide::Var& runs, int count) {
  using namespace Halide;
  if (count > 1) {
    stage.unroll(runs, count, TailStrategy::GuardWithIf).partition(runs, Partition::Auto);
  }
}

/// Dimension 0 of `out` counts the bytes of a run. Runs are written in the order of the others.
inline void schedule_runs_cpu(Halide::Func out, const RunParameters& parameters,
                              const Halide::Target& target) {
  using namespace Halide;
  const std::vector<Var> index = out.args();
  const Var& run = index[0];
  const Var lane{"lane"}, move{"move"};
  const Expr bytes = out.output_buffer().width();
  const int widest = target.natural_vector_size<uint8_t>();
  out.never_partition_all();

  // A short run is a fixed number of moves, the last overlapping the one before. What is left of
  // the loop over the run has one step, and goes outside the others.
  std::vector<VarOrRVar> run_outermost(index.begin() + 1, index.end());
  run_outermost.emplace_back(run);
  const auto in_moves = [&](Stage stage, int width, int moves) {
    stage.split(run, run, lane, width, TailStrategy::ShiftInwards)
        .vectorize(lane)
        .split(run, run, move, moves, TailStrategy::ShiftInwards)
        .unroll(move)
        .reorder(run_outermost);
  };
  for (int width = 1; width <= widest; width *= 2) {
    Stage one_move = out.specialize(bytes == width);
    in_moves(one_move, width, 1);
    // The rows of a square window of floats, and of the most common window of anything.
    for (int rows = 2; rows <= 7; ++rows) {
      if (rows == 3 ? width >= 4 : width / 2 < 4 * rows && 4 * rows <= width) {
        one_move.specialize(out.output_buffer().height() == rows).unroll(index[1], rows);
      }
    }
    if (parameters.unrolled_runs > 1) {
      unroll_runs(one_move.specialize(out.output_buffer().height() >= 16), index[1],
                  parameters.unrolled_runs);
    }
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

}  // namespace sylvite
