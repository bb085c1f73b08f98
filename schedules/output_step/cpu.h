#pragma once

#include <Halide.h>

#include <vector>

#include "schedules/layers/register_tile.h"
#include "schedules/tunable.h"

namespace sylvite {

struct OutputStepParameters {
  /// The pixels whose values are in registers together, and share the choice of each step.
  Tunable<int> tile_rows{"tile_rows", 1, {1, 2, 3, 4, 6, 7, 8}};
  /// Whether tiles follow the order of memory. Otherwise they keep to their weights for longer.
  Tunable<bool> across_first{"across_first", false};
  /// How far ahead the addends and the result are fetched.
  Tunable<int> prefetch_tiles{"prefetch_tiles", 0, {0, 1, 2, 4}};
  Tunable<bool> prefetch_weights{"prefetch_weights", false};
  Tunable<bool> prefetch_out{"prefetch_out", false};
};

/// Holds the stages that the values start from in registers too.
struct OutputTile {
  RegisterTile shape;
  Halide::LoopLevel level;

  void hold(Halide::Func& stage) const { shape.hold(stage, level); }
  void hold(FilterStages& stages) const { shape.hold_sums(stages, level); }
};

OutputTile schedule_cpu(Halide::Func values, Halide::Func out, Halide::Func bits, int channels, bool is_edge,
                        const OutputStepParameters& parameters, const Halide::Target& target);

void prefetch_rows(const Halide::Pipeline& pipeline, const std::vector<Halide::ImageParam>& addends,
                   const Halide::Func& out, const OutputStepParameters& parameters);

/// Fetches the next tile's weights, which are (filter of the panel, step, panel).
void prefetch_weights(const Halide::Pipeline& pipeline, const Halide::ImageParam& weights,
                      const OutputStepParameters& parameters);

}  // namespace sylvite
