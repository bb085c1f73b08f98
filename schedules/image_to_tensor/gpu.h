#pragma once

#include <Halide.h>

#include "schedules/gpu/sweep.h"

namespace sylvite {

/// `pixels` is (channel, k, thread).
void schedule_image_to_tensor_gpu(SweepStages& s, Halide::Func pixels, const Halide::Func& out,
                                  const SweepParameters& parameters);

/// A thread for each element of `out`, which is (x, y, c, n).
void schedule_resize_gpu(Halide::Func rows, Halide::Func columns, Halide::Func out);

}  // namespace sylvite
