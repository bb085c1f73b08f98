#include "schedules/pack_bits/gpu.h"

namespace sylvite {

using namespace Halide;

void schedule_pack_bits_gpu(SweepStages& s, Func loads, const Func& out,
                            const SweepParameters& parameters) {
  schedule_sweep_gpu(s, out, parameters);
  const Var piece = loads.args()[1];
  loads.compute_at(out, s.stores.y).vectorize(s.lane).unroll(piece).unroll(s.k);
}

}  // namespace sylvite
