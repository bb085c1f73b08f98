#pragma once

#include <Halide.h>

#include "generators/reorder/kernels_gpu.h"
#include "schedules/tunable.h"

namespace sylvite {

struct TileParameters {
  /// How many loads a thread has in flight. Fewer take fewer registers.
  Tunable<int> unrolled_rows{"unrolled_rows", slot_rows, {4, 8, 16}};
};

void schedule_transpose_gpu(TileStages& s, Halide::Func out, const TileParameters& parameters);

}  // namespace sylvite
