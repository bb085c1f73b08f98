#include "schedules/patches/gpu.h"

#include <algorithm>
#include <vector>

#include "schedules/generic.h"
#include "schedules/gpu/grid.h"

namespace sylvite {

using namespace Halide;

void schedule_generic_unfold_gpu(Func patches, const Expr& planar) {
  // Between the first and the last come the taps, then as many windows.
  std::vector<Var> windows_inside = patches.args();
  std::rotate(windows_inside.begin() + 1, windows_inside.begin() + patches.dimensions() / 2,
              windows_inside.end() - 1);
  thread_for_each(patches.specialize(planar), windows_inside);
  thread_for_each(patches, patches.args());
}

void schedule_generic_fold_gpu(formula::Fold& s) {
  const std::vector<Var> index = s.image.args();
  const Var row{"row"}, rows{"rows"}, block{"block"}, thread{"thread"}, low{"low"}, high{"high"};
  const OutputImageParam image = s.image.output_buffer();
  // After a fusion of fusions, Halide would not see that a thread has only one sum. So the rows of
  // all planes go on the grid's other two axes, which hold 65,535 blocks each.
  s.image.fuse(index[1], index[2], row)
      .split(row, block, thread, 64, TailStrategy::GuardWithIf)
      .fuse(index[3], index[4], rows)
      .split(rows, high, low, min(image.dim(3).extent() * image.dim(4).extent(), 65'535),
             TailStrategy::GuardWithIf)
      .gpu_blocks(block, low, high)
      .gpu_threads(thread)
      .never_partition_all();
  for (Func stage : {s.across, s.down, s.sums}) {
    stage.compute_at(s.image, thread).store_in(MemoryType::Register);
    for (const Var& axis : stage.args()) {
      stage.bound_extent(axis, 1);
    }
  }
}

void schedule_gather_gpu(GatherStages& s, Func patches, int lanes,
                         const GatherGpuParameters& parameters) {
  const RVar slot = s.stores.x, pass = s.stores.y, thread = s.stores.z;
  stores_to(patches).reorder(s.lane, slot, pass, thread).unroll(slot);
  spread_over_threads(patches.update(), thread, parameters.block_size);
  move_as_words(patches.update(), s.lane, lanes > 1);
  s.start.compute_at(patches, thread).store_in(MemoryType::Register);
  s.words.compute_at(patches, pass).store_in(MemoryType::Register).unroll(s.slot);
  move_as_words(s.words, s.lane, lanes > 1);
}

void schedule_fold_gpu(FoldStages& s, Func image, const Expr& average, int lanes,
                       const FoldGpuParameters& parameters) {
  const RVar member = s.stores.x, thread = s.stores.y;
  spread_over_threads(stores_to(image).reorder(s.lane, member, thread).unroll(member), thread,
                      parameters.block_size);
  move_as_words(image.update(), s.lane, lanes > 1);
  for (Func stage : {s.start, s.sums, s.results}) {
    stage.compute_at(image, thread).store_in(MemoryType::Register);
  }
  s.sums.unroll(s.lane).unroll(s.member);
  s.sums.update()
      .reorder(s.lane, s.member, s.terms.x, s.terms.y, s.terms.z)
      .unroll(s.member)
      .unroll(s.terms.x);
  move_as_words(s.sums.update(), s.lane, lanes > 1);
  s.results.unroll(s.lane).unroll(s.member).specialize(average);
}

}  // namespace sylvite
