#pragma once

#include <Halide.h>

#include "schedules/layers/register_tile.h"
#include "schedules/tunable.h"

namespace sylvite {

struct OutputStepParameters {
  /// The pixels whose values are in registers together, and share the test of each slot.
  Tunable<int> tile_rows{"tile_rows", 1, {1, 2, 3, 4, 6, 7, 8}};
};

/// Holds the stages that the values start from in registers too.
struct OutputTile {
  RegisterTile shape;
  Halide::LoopLevel level;

  void hold(Halide::Func& stage) const { shape.hold(stage, level); }
  void hold(FilterStages& stages) const { shape.hold_sums(stages, level); }
};

OutputTile schedule_cpu(Halide::Func values, Halide::Func out, Halide::Func bits, bool is_edge,
                        const OutputStepParameters& parameters, const Halide::Target& target);

}  // namespace sylvite
