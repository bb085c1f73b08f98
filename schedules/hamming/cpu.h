#pragma once

#include <Halide.h>

#include "generators/hamming/kernels.h"
#include "generators/mismatch_count.h"
#include "schedules/tunable.h"

namespace sylvite {

struct HammingScanParameters {
  /// The rows whose counters are live together.
  Tunable<int> tile_rows{"tile_rows", 4, {2, 4, 8, 16}};
  /// How many parts of the rows are read side by side. A Zen 3 likes four, a Zen 5 one or two.
  Tunable<int> streams{"streams", 2, {1, 2, 4}};
  /// How far ahead each stream is prefetched. 0 leaves that to the CPU.
  Tunable<int> prefetch_bytes{"prefetch_bytes", 0, {0, 1024, 2048, 4096, 8192}, {0, 65536}};
  /// Count with the AVX2 tile in place of Halide's loop, which then has no tile_rows or counters.
  Tunable<bool> lookup_tile{"lookup_tile", false};
};

/// The dot products, as a call of the tile in avx2.cpp.
Halide::Func scan_by_lookup(const Halide::ExternFuncArgument& query,
                            const Halide::ExternFuncArgument& rows, const Halide::Expr& depth,
                            const HammingScanParameters& parameters);

/// The search's kernels work on one tile, so they are serial.
void schedule_scan_cpu(MismatchStages& s, const Halide::Pipeline& pipeline,
                       const Halide::ImageParam& rows, Halide::Func dots, bool dense_rows,
                       const HammingScanParameters& parameters);

void schedule_places_cpu(PlaceStages& s, Halide::Func out);

void schedule_products_cpu(ProductStages& s, Halide::Func products);

void schedule_reverse_bits_cpu(Halide::Func out, const Halide::Target& target);

}  // namespace sylvite
