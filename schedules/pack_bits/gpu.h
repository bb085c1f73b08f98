#pragma once

#include <Halide.h>

#include "schedules/gpu/sweep.h"

namespace sylvite {

/// `loads` is (lane, piece, k, thread): the accesses from which each result is made.
void schedule_pack_bits_gpu(SweepStages& s, Halide::Func loads, const Halide::Func& out,
                            const SweepParameters& parameters);

}  // namespace sylvite
