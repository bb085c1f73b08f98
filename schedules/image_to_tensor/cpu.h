#pragma once

#include <Halide.h>

#include "schedules/tunable.h"

namespace sylvite {

// These schedules are serial. The last vector of a row overlaps the one before it, so the plan
// gives each thread a tile of its own.

/// For the formula, whose output is (x, y, c, n).
void schedule_image_to_tensor_cpu(Halide::Func out);

struct DensePixelParameters {
  /// The pixels of one step. Sixteen make a whole cache line of each plane.
  Tunable<int> lanes{"lanes", 16, {8, 16, 32}};
  /// On x86, load whole pixels and part their channels in registers, rather than by strided loads.
  Tunable<bool> staged{"staged", true};
};

void schedule_dense_pixels_cpu(const Halide::Pipeline& pipeline, Halide::ImageParam image,
                               int channels, const Halide::Expr& divide,
                               const Halide::Expr& swap_rb, const DensePixelParameters& parameters,
                               const Halide::Target& target);

/// The two passes of a resize. The first outputs a copy of `rows`; `pixels` is one of `columns`.
void schedule_resized_rows_cpu(const Halide::Pipeline& pipeline, Halide::Func rows,
                               const Halide::ImageParam& image, const Halide::Target& target);
void schedule_resized_columns_cpu(Halide::Func columns, Halide::Func pixels, Halide::Func out,
                                  const Halide::Target& target);

void schedule_picked_pairs_cpu(Halide::Func pairs, Halide::Func corners, Halide::Func out,
                               const Halide::Target& target);

}  // namespace sylvite
