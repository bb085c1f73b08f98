#include "schedules/patches/gpu.h"

#include "schedules/gpu/grid.h"

namespace sylvite {

using namespace Halide;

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
