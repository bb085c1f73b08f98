// The convolution's kernels work on one tile, so they are serial.
#pragma once

#include <Halide.h>

#include "generators/binary_conv/formula.h"
#include "generators/binary_conv/kernels.h"
#include "generators/mismatch_count.h"
#include "schedules/tunable.h"

namespace sylvite {

/// `place` is a function of the filter alone.
void schedule_generic_cpu(ConvFormula& f, const Halide::Func& place, Halide::Func out);

struct ConvCountParameters {
  /// The filters and patches whose counters are live together.
  Tunable<int> tile_n{"tile_n", 16, {8, 16, 32}};
  Tunable<int> tile_m{"tile_m", 2, {1, 2, 4, 8}};
  /// Count with the AVX2 look-up tile in place of Halide's loop, whose parameters then mean
  /// nothing.
  Tunable<bool> lookup_tile{"lookup_tile", false};
};

/// The mismatches, as a call of the tile in schedules/binary_gemm/avx2.cpp.
Halide::Func count_tile_by_lookup(const Halide::ExternFuncArgument& patches,
                                  const Halide::ExternFuncArgument& filters,
                                  const Halide::Expr& depth);

/// The columns of `out` are a multiple of `column_unit`.
void schedule_counts_cpu(MismatchStages& s, Halide::Func out, int column_unit,
                         const ConvCountParameters& parameters, const Halide::Target& target);

void schedule_signs_cpu(Halide::Func masks, Halide::Func out);

void schedule_depthwise_cpu(DepthwiseStages& s, Halide::Func out, const Halide::Target& target);

/// The conditions under which an output step has less to do.
struct CommonCases {
  Halide::Expr one_part, no_correction;
};

/// For int32 and float outputs. `has_residual` is undefined if there never is one.
void schedule_values_cpu(ConvStages& s, Halide::Func out, const CommonCases& common,
                         const Halide::Expr& has_residual);

void schedule_bits_cpu(ConvStages& s, Halide::Func out, const CommonCases& common,
                       const Halide::Expr& one_cell, const Halide::Target& target);

void schedule_pool_bits_cpu(BitPoolFormula& f, Halide::Func out);

}  // namespace sylvite
