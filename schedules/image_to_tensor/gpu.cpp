#include "schedules/image_to_tensor/gpu.h"

namespace sylvite {

using namespace Halide;

void schedule_image_to_tensor_gpu(SweepStages& s, Func pixels, const Func& out,
                                  const SweepParameters& parameters) {
  schedule_sweep_gpu(s, out, parameters);
  // An exact division has a branch, across which no load would move.
  pixels.compute_at(out, s.stores.y).unroll(s.k);
}

}  // namespace sylvite
