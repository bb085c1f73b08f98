#pragma once

#include <Halide.h>

#include "generators/binary_gemm_output.h"
#include "generators/mismatch_count.h"

namespace sylvite {

struct BinaryGemmParameters {
  /// The outputs whose counters are live together. tile_n is a power of two.
  Halide::GeneratorParam<int> tile_n{"tile_n", 16, 1, 256};
  Halide::GeneratorParam<int> tile_m{"tile_m", 2, 1, 256};
  /// The outputs of one parallel task, rounded up to whole tiles and panels.
  Halide::GeneratorParam<int> block_n{"block_n", 256, 1, 65536};
  Halide::GeneratorParam<int> block_m{"block_m", 64, 1, 65536};
  /// How far ahead to prefetch short rows of the operand that has many. 0 leaves it to the CPU.
  Halide::GeneratorParam<int> prefetch_bytes{"prefetch_bytes", 0, 0, 1 << 16};
  /// Count with the AVX2 look-up tile in place of Halide's loop. Needs counter_bits=16.
  Halide::GeneratorParam<bool> lookup_tile{"lookup_tile", false};
};

/// Defines `counts` as a call of the tile in binary_gemm_avx2.cpp.
void use_lookup_tile(MismatchStages& s, const Halide::ExternFuncArgument& a,
                     const Halide::ExternFuncArgument& panels, const Halide::Expr& depth,
                     const Halide::Expr& columns);

void schedule_cpu(MismatchStages& s, BinaryGemmOutput& output, const Halide::ImageParam& a,
                  const Halide::ImageParam& b, const BitFormat& format,
                  const BinaryGemmParameters& parameters, const Halide::Target& target);

}  // namespace sylvite
