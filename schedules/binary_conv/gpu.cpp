#include "schedules/binary_conv/gpu.h"

#include <utility>
#include <vector>

#include "schedules/gpu/grid.h"

namespace sylvite {

using namespace Halide;

namespace {

/// Returns the level of one thread.
LoopLevel store_by_threads(const DirectConvStages& s, const Func& out, const Expr& is_grouped,
                           const BinaryConvGpuParameters& parameters) {
  Stage stores = stores_to(out);
  spread_over_threads(stores, s.store.y, parameters.threads);
  stores.unroll(s.store.x).specialize(is_grouped);
  return {out, s.store.y};
}

Func& keep_in_registers(Func& values, const DirectConvStages& s, const LoopLevel& level) {
  values.compute_at(level).store_in(MemoryType::Register).bound(s.slot, 0, thread_filters);
  for (size_t d = 1; d < values.args().size(); ++d) {
    values.bound_extent(values.args()[d], 1);
  }
  return values.never_partition_all();
}

/// Words are the outer loop, so that their masks are loaded once for all the taps. `together` of a
/// thread's filters lie side by side.
void count_at(DirectConvStages& s, const LoopLevel& level, int together) {
  keep_in_registers(s.mismatches, s, level).unroll(s.slot);
  s.mismatches.update()
      .reorder(s.slot, s.step.x, s.step.y, s.step.z)
      .unroll(s.slot)
      .never_partition_all();
  for (auto [loaded, loop] : {std::pair{s.weights, s.step.x}, {s.masks, s.step.z}}) {
    keep_in_registers(loaded, s, {s.mismatches, loop});
    if (together > 1) {
      loaded.vectorize(s.slot, together, TailStrategy::RoundUp);
    }
    loaded.unroll(s.slot);
  }
}

}  // namespace

void schedule_generic_gpu(ConvFormula& f, const Func& /*place*/, Func out) {
  constexpr int block_threads = 64;
  const Var turn{"turn"}, thread{"thread"};
  out.split(f.o, turn, thread, block_threads, TailStrategy::GuardWithIf)
      .reorder(turn, thread)
      .gpu_blocks(f.x, f.y, f.n)
      .gpu_threads(thread)
      .never_partition_all();
  const auto in_a_register = [](Func& value, const LoopLevel& level) {
    value.compute_at(level).store_in(MemoryType::Register).update().never_partition_all();
  };
  if (f.bytes.defined()) {
    in_a_register(f.bytes, {out, turn});
    in_a_register(f.pooled, {f.bytes, f.bit.x});
    in_a_register(f.dot, {f.pooled, f.cell.x});
  } else {
    in_a_register(f.dot, {out, turn});
  }
}

void schedule_values_gpu(DirectConvStages& s, const Func& out, const Expr& is_grouped,
                         const BinaryConvGpuParameters& parameters) {
  count_at(s, store_by_threads(s, out, is_grouped, parameters), 1);
}

void schedule_bits_gpu(DirectConvStages& s, const Func& out, const Expr& is_grouped,
                       const BinaryConvGpuParameters& parameters) {
  keep_in_registers(s.pooled, s, store_by_threads(s, out, is_grouped, parameters)).unroll(s.slot);
  s.pooled.update().reorder(s.slot, s.window).unroll(s.slot).never_partition_all();
  count_at(s, {s.pooled, s.window}, quad_words);
}

void schedule_filters_gpu(Func out) {
  // Only the x axis of a grid is long enough.
  const std::vector<Var> at = out.args();
  const Var block{"block"};
  out.fuse(at[1], at[2], block)
      .fuse(block, at[3], block)
      .gpu_blocks(block)
      .gpu_threads(at[0])
      .never_partition_all();
}

void schedule_pool_bits_gpu(BitPoolFormula& f, const Func& out, const RVar& threads,
                            const BinaryConvGpuParameters& parameters) {
  spread_over_threads(stores_to(out), threads, parameters.threads);
  f.any.compute_at(out, threads).store_in(MemoryType::Register);
  f.any.update().never_partition_all();
}

}  // namespace sylvite
