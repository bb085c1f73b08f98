#pragma once

#include <Halide.h>

#include <vector>

#include "generators/reorder/kernels.h"
#include "schedules/tunable.h"

namespace sylvite {

struct TransposeParameters {
  /// The innermost loop follows the rows of the input, rather than those of the output.
  Tunable<bool> along_input{"along_input", false};
  /// The bytes in a row of the widest tile of the output. 0 is what suits the registers and cache.
  Tunable<int> tile_bytes{"tile_bytes", 0, {0, 16, 32, 64, 128}};
  /// Transposes bytes with the tile of schedules/reorder/avx2.cpp.
  Tunable<bool> byte_tile{"byte_tile", false};
  /// Scales the strips that the plan asks for.
  Tunable<int> strip_percent{"strip_percent", 100, {25, 50, 100, 200, 400}, {1, 1600}};
  /// For pixels of a few channels: the vectors of each channel in one step.
  Tunable<int> step_vectors{"step_vectors", 1, {1, 2, 4}};
};

/// For matrices of at least min_transpose_side rows and columns. The innermost loop over tiles
/// covers `strip_bytes` of a row.
void schedule_transpose_cpu(const Halide::Pipeline& pipeline, Halide::ImageParam in,
                            const Halide::Expr& strip_bytes, const TransposeParameters& parameters,
                            const Halide::Target& target);

/// The same for bytes on AVX2, in place of the formula.
Halide::Func transpose_by_byte_tile(const Halide::ExternFuncArgument& in,
                                    const Halide::Expr& strip_bytes,
                                    const TransposeParameters& parameters);

/// For AVX2, in place of a copy of runs that is a transposition.
Halide::Func transpose_runs_by_tiles(const Halide::ExternFuncArgument& in);

/// For an output of dense pixels, with 2 to max_pixel_channels channels.
void schedule_to_pixels_cpu(const Halide::Pipeline& pipeline, const TransposeParameters& parameters,
                            const Halide::Target& target);

/// For an input of dense pixels, with 2 to max_pixel_channels channels.
void schedule_to_planes_cpu(const Halide::Pipeline& pipeline, Halide::ImageParam in,
                            const TransposeParameters& parameters, const Halide::Target& target);

/// The tiles of a listed transposition, from the fastest down to one element.
std::vector<ListedTile> listed_tiles(const Halide::Type& type, const Halide::Target& target);

void schedule_listed_cpu(const Halide::Pipeline& pipeline, const std::vector<ListedStages>& stages);

}  // namespace sylvite
