// The schedule of every kernel that follows a Sweep.
#pragma once

#include <Halide.h>

#include "generators/gpu/sweep.h"
#include "schedules/tunable.h"

namespace sylvite {

struct SweepParameters {
  Tunable<int> block_threads{"block_threads", 128, {64, 128, 256, 512}};
};

/// For an output that only its update writes. The pure stage compiles to nothing, but if it were
/// left on the host, Halide would ask for host memory.
inline void leave_undefined_on_gpu(Halide::Func& out) { out.gpu_single_thread(); }

/// A thread holds all the results of a pass in registers before it stores any, so that their loads
/// are in flight together.
inline void schedule_sweep_gpu(SweepStages& s, Halide::Func out,
                               const SweepParameters& parameters) {
  using namespace Halide;
  const RVar block{"block"}, thread{"thread_in_block"};
  leave_undefined_on_gpu(out);
  // Two threads store to one place only where both repeat the last position, and then agree.
  out.update()
      .allow_race_conditions()
      .split(s.stores.z, block, thread, parameters.block_threads, TailStrategy::GuardWithIf)
      .reorder(s.lane, s.stores.x, s.stores.y, thread, block)
      .vectorize(s.lane)
      .unroll(s.stores.x)
      .gpu_blocks(block)
      .gpu_threads(thread)
      .never_partition_all();
  s.first.compute_at(out, thread);
  if (s.has_few_axes.defined()) {
    s.first.specialize(s.has_few_axes);
  }
  s.results.compute_at(out, s.stores.y).vectorize(s.lane).unroll(s.k);
}

}  // namespace sylvite
