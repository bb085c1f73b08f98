#pragma once

#include <Halide.h>

namespace sylvite {

struct TransposeParameters {
  /// The innermost loop follows the rows of the input, rather than those of the output.
  Halide::GeneratorParam<bool> along_input{"along_input", false};
};

/// For matrices of at least min_transpose_side rows and columns. The innermost loop over tiles
/// covers `strip_bytes` of a row.
void schedule_transpose_cpu(const Halide::Pipeline& pipeline, Halide::ImageParam in,
                            const Halide::Expr& strip_bytes, const TransposeParameters& parameters,
                            const Halide::Target& target);

/// For an output of dense pixels, with 2 to max_pixel_channels channels.
void schedule_to_pixels_cpu(const Halide::Pipeline& pipeline, const Halide::Target& target);

/// For an input of dense pixels, with 2 to max_pixel_channels channels.
void schedule_to_planes_cpu(const Halide::Pipeline& pipeline, Halide::ImageParam in,
                            const Halide::Target& target);

void schedule_copy_runs_cpu(Halide::Func out, const Halide::Target& target);

}  // namespace sylvite
