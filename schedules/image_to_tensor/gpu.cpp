#include "schedules/image_to_tensor/gpu.h"

namespace sylvite {

using namespace Halide;

void schedule_image_to_tensor_gpu(SweepStages& s, Func pixels, const Func& out,
                                  const SweepParameters& parameters) {
  schedule_sweep_gpu(s, out, parameters);
  // An exact division has a branch, across which no load would move.
  pixels.compute_at(out, s.stores.y).unroll(s.k);
}

void schedule_resize_gpu(Halide::Func rows, Halide::Func columns, Halide::Func out) {
  using namespace Halide;
  const std::vector<Var> index = out.args();
  const Var block{"block"}, thread{"thread"}, plane{"plane"};
  out.split(index[0], block, thread, 64, TailStrategy::GuardWithIf)
      .fuse(index[2], index[3], plane)
      .gpu_blocks(block, index[1], plane)
      .gpu_threads(thread)
      .never_partition_all();
  if (!columns.has_update_definition()) {
    return;
  }
  columns.compute_at(out, thread);
  rows.compute_at(columns, columns.rvars()[0]);
  for (Func sum : {rows, columns}) {
    sum.store_in(MemoryType::Register);
    for (const Var& axis : sum.args()) {
      sum.bound_extent(axis, 1);
    }
  }
}

}  // namespace sylvite
