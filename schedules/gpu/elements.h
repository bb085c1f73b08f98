// The plainest GPU schedule: a thread for each element of the output.
#pragma once

#include <Halide.h>

#include <vector>

namespace sylvite {

/// Halide numbers the elements in 32 bits, so a plan must give each launch at most max_grid_size.
inline void schedule_elements_gpu(Halide::Func out) {
  const std::vector<Halide::Var> index = out.args();
  const Halide::Var& element = index[0];
  for (size_t axis = 1; axis < index.size(); ++axis) {
    out.fuse(element, index[axis], element);
  }
  const Halide::Var block{"block"}, thread{"thread"};
  out.gpu_tile(element, block, thread, 128, Halide::TailStrategy::GuardWithIf)
      .never_partition_all();
}

}  // namespace sylvite
