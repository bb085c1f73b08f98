// Scheduling steps for the kernels that number their threads; see generators/gpu/grid_layout.h.
#pragma once

#include <Halide.h>

#include "schedules/gpu/sweep.h"

namespace sylvite {

/// The stores to an output of Words. Threads store to different words, or else the same value,
/// which Halide cannot tell from their offsets.
inline Halide::Stage stores_to(Halide::Func out) {
  leave_undefined_on_gpu(out);
  return out.update().allow_race_conditions();
}

/// Gives each position of a grid a thread, whose loop then has the name of `positions`.
inline void spread_over_threads(Halide::Stage stores, const Halide::RVar& positions,
                                int block_size) {
  const Halide::RVar block("block");
  stores.split(positions, block, positions, block_size, Halide::TailStrategy::GuardWithIf)
      .gpu_blocks(block)
      .gpu_threads(positions)
      .never_partition_all();
}

/// A word of four lanes is one 128-bit access.
inline void move_as_words(Halide::Stage stage, const Halide::Var& lane, bool is_wide) {
  is_wide ? stage.vectorize(lane) : stage.unroll(lane);
}

}  // namespace sylvite
