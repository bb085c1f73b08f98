#pragma once

#include <Halide.h>

#include "generators/binary_gemm/output.h"
#include "generators/mismatch_count.h"
#include "schedules/tunable.h"

namespace sylvite {

struct BinaryGemmParameters {
  /// The outputs whose counters are live together. tile_n is a power of two.
  Tunable<int> tile_n{"tile_n", 16, {1, 2, 4, 8, 16, 32, 64, 128, 256}, {1, 256}};
  Tunable<int> tile_m{"tile_m", 2, {1, 2, 4, 8, 16, 32, 64, 128}, {1, 256}};
  /// The outputs of one parallel task, rounded up to whole tiles.
  Tunable<int> block_n{"block_n", 256, {64, 128, 256, 1024, 4096}, {1, 65536}};
  Tunable<int> block_m{"block_m", 64, {1, 16, 64, 256, 1024}, {1, 65536}};
  /// How far ahead to prefetch short rows or panels, where they are many. 0 leaves it to the CPU,
  /// as do sweep_words and the look-up tile.
  Tunable<int> prefetch_bytes{"prefetch_bytes", 0, {0, 1024, 2048, 4096, 8192}, {0, 65536}};
  /// If not 0, this many words of all a block's panels are counted before the next. That reads a
  /// plain B along its rows.
  Tunable<int> sweep_words{"sweep_words", 0, {0, 4, 8, 16}};
  /// Count with the AVX2 look-up tile in place of Halide's loop. Needs counter_bits=16.
  Tunable<bool> lookup_tile{"lookup_tile", false};
};

/// Defines `counts` as a call of the tile in avx2.cpp.
void use_lookup_tile(MismatchStages& s, const Halide::ExternFuncArgument& a,
                     const Halide::ExternFuncArgument& panels, const Halide::Expr& depth,
                     const Halide::Expr& columns);

void schedule_cpu(MismatchStages& s, BinaryGemmOutput& output, const Halide::Pipeline& pipeline,
                  const Halide::ImageParam& a, const Halide::ImageParam& b, const BitFormat& format,
                  const BinaryGemmParameters& parameters, const Halide::Target& target);

/// For the formula. It runs on one thread, since the plan cuts the call into tiles.
void schedule_generic_cpu(BinaryGemmOutput& output, const Halide::ImageParam& b,
                          const Halide::Target& target);

}  // namespace sylvite
