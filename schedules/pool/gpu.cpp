#include "schedules/pool/gpu.h"

#include "schedules/gpu/grid.h"

namespace sylvite {

using namespace Halide;

void schedule_formula_gpu(PoolStages& s, const Func& out, const RVar& outputs) {
  spread_over_threads(stores_to(out), outputs, pool_block_size);
  s.totals.compute_at(out, outputs).store_in(MemoryType::Register);
}

void schedule_pool_gpu(PoolGpuStages& s, Func out, bool reads_wide, bool writes_wide,
                       const Expr& rounds_simply) {
  const RVar channel = s.stores.x, thread = s.stores.y, block = s.stores.z;
  stores_to(out)
      .reorder(s.lane, channel, thread, block)
      .unroll(channel)
      .gpu_threads(thread)
      .gpu_blocks(block)
      .never_partition_all();
  move_as_words(out.update(), s.lane, writes_wide);
  const LoopLevel writer(out, thread);
  s.writes.compute_at(writer).store_in(MemoryType::Register);
  s.codes.compute_at(writer)
      .store_in(MemoryType::Register)
      .unroll(s.lane)
      .specialize(rounds_simply);

  LoopLevel reader(out, thread);
  if (s.shared.defined()) {
    s.shared.compute_at(out, block)
        .store_in(MemoryType::GPUShared)
        .bound(s.thread, 0, pool_block_size)
        .reorder_storage(s.thread, s.lane)
        .unroll(s.lane)
        .gpu_threads(s.thread);
    s.totals.compute_at(writer).store_in(MemoryType::Register).unroll(s.lane);
    s.totals.update().reorder(s.lane, s.members).unroll(s.lane);
    reader = LoopLevel(s.shared, s.thread);
  }
  s.reads.compute_at(reader).store_in(MemoryType::Register);
  s.parts.compute_at(reader).store_in(MemoryType::Register).unroll(s.lane);
  s.parts.update().reorder(s.lane, s.taps.x, s.taps.y, s.taps.z).unroll(s.taps.x);
  move_as_words(s.parts.update(), s.lane, reads_wide);
}

}  // namespace sylvite
