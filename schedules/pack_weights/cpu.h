#pragma once

#include <Halide.h>

#include "generators/pack_weights/formula.h"
#include "schedules/tunable.h"

namespace sylvite {

struct PackWeightsParameters {
  /// Words in a vector, and the side of a transposed tile.
  Tunable<int> tile{"tile", 4, {2, 4, 8}, {2, 16}};
  /// How many rows of a plain operand are read side by side.
  Tunable<int> streams{"streams", 4, {1, 2, 4, 8, 16}, {1, 16}};
  /// How many panels one parallel task fills.
  Tunable<int> task_panels{"task_panels", 16, {1, 4, 16, 64}, {1, 256}};
};

void schedule_cpu(PanelStages& s, Halide::Func out, bool transposed,
                  const PackWeightsParameters& parameters);

}  // namespace sylvite
