#pragma once

#include <Halide.h>

#include "schedules/tunable.h"

namespace sylvite {

struct ImageToTensorParameters {
  /// The pixels of one step. Sixteen make a whole cache line of each plane.
  Tunable<int> lanes{"lanes", 16, {8, 16, 32}};
  /// On x86, load whole pixels and part their channels in registers, rather than by strided loads.
  Tunable<bool> staged{"staged", true};
};

/// Serial: the last vector of a row overlaps the one before it, so the wrapper shares out the rows.
void schedule_image_to_tensor_cpu(const Halide::Pipeline& pipeline, Halide::ImageParam image,
                                  int channels, const Halide::Expr& divide,
                                  const Halide::Expr& swap_rb,
                                  const ImageToTensorParameters& parameters,
                                  const Halide::Target& target);

}  // namespace sylvite
