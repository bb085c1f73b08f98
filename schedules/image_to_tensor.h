#pragma once

#include <Halide.h>

namespace sylvite {

/// Serial: the last vector of a row overlaps the one before it, so the wrapper shares out the rows.
void schedule_image_to_tensor_cpu(const Halide::Pipeline& pipeline, Halide::ImageParam image,
                                  int channels, const Halide::Expr& divide,
                                  const Halide::Expr& swap_rb, const Halide::Target& target);

}  // namespace sylvite
