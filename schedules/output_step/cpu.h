#pragma once

#include <Halide.h>

#include <optional>

#include "schedules/tunable.h"

namespace sylvite {

struct OutputStepParameters {
  /// The pixels whose values are in registers together, and share the test of each slot.
  Tunable<int> tile_rows{"tile_rows", 1, {1, 2, 3, 4, 6, 8}};
};

/// `dots` is the stage of a binary convolution that `values` start from.
void schedule_cpu(Halide::Func values, std::optional<Halide::Func> dots, Halide::Func out,
                  bool is_edge, const OutputStepParameters& parameters,
                  const Halide::Target& target);

}  // namespace sylvite
