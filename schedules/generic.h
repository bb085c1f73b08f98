// Plain schedules that suit any formula. They are right on every shape, and seldom the fastest.
#pragma once

#include <Halide.h>

#include <span>
#include <vector>

namespace sylvite {

/// Gives each element a GPU thread, whose loop it returns. The first of `axes` varies fastest.
/// There must be fewer than 2^31 elements, since Halide counts them in 32 bits.
inline Halide::Var thread_for_each(Halide::Stage stage, const std::vector<Halide::Var>& axes) {
  constexpr int block_threads = 128;
  const Halide::Var element{"element"}, block{"block"};
  Halide::Var thread{"thread"};
  stage.reorder({axes.begin(), axes.end()}).rename(axes[0], element);
  for (const Halide::Var& axis : std::span(axes).subspan(1)) {
    stage.fuse(element, axis, element);
  }
  stage.gpu_tile(element, block, thread, block_threads, Halide::TailStrategy::GuardWithIf)
      .never_partition_all();
  return thread;
}

/// On a CPU, vectors along the first dimension and tasks along the last. On a GPU, thread_for_each.
/// Every other stage is computed where it is used.
inline void schedule_generic(Halide::Func out, const Halide::Target& target) {
  const std::vector<Halide::Var> axes = out.args();
  if (target.has_gpu_feature()) {
    thread_for_each(out, axes);
    return;
  }
  const int lanes = target.natural_vector_size(out.type());
  if (axes.size() > 1) {
    out.parallel(axes.back());
  }
  out.never_partition_all()
      .specialize(out.output_buffer().width() >= lanes)
      .vectorize(axes[0], lanes, Halide::TailStrategy::ShiftInwards);
}

}  // namespace sylvite
