#include "schedules/patches/cpu.h"

#include <algorithm>
#include <vector>

#include "generators/patches/layout.h"
#include "schedules/runs.h"

namespace sylvite {

using namespace Halide;

void schedule_generic_unfold_cpu(Func patches, const Expr& planar, const Target& target) {
  const std::vector<Var> index = patches.args();
  const Var &c = index[0], &plane = index.back();
  // Between those two come the taps, then as many windows.
  const auto windows = index.begin() + std::ssize(index) / 2;
  std::vector<VarOrRVar> windows_inside(windows, index.end() - 1);
  windows_inside.insert(windows_inside.end(), index.begin() + 1, windows);
  windows_inside.insert(windows_inside.end(), {c, plane});
  const int lanes = target.natural_vector_size(patches.type());
  patches.never_partition_all();
  patches.specialize(planar).reorder(windows_inside);
  patches.specialize(patches.output_buffer().width() >= lanes)
      .vectorize(c, lanes, TailStrategy::ShiftInwards);
}

void schedule_generic_fold_cpu(formula::Fold& s, const Target& target) {
  const Var word = s.image.args()[0], c = s.image.args()[1], lane{"lane"};
  const int lanes = target.natural_vector_size(s.sums.types()[0]);
  const Expr fills_vectors = s.image.output_buffer().dim(1).extent() >= lanes;
  s.across.compute_root();
  s.down.compute_root();
  s.image.never_partition_all();
  s.image.specialize(fills_vectors)
      .split(c, c, lane, lanes, TailStrategy::ShiftInwards)
      .reorder(lane, word)
      .vectorize(lane);
  s.sums.compute_at(s.image, c).bound_storage(c, lanes).store_in(MemoryType::Stack);
  s.sums.specialize(fills_vectors).vectorize(c, lanes);
  s.sums.update().specialize(fills_vectors).vectorize(c, lanes, TailStrategy::GuardWithIf);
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
