#pragma once

#include <Halide.h>

#include "generators/pack_bits/kernels.h"
#include "schedules/tunable.h"

namespace sylvite {

struct PackBitsParameters {
  /// About how many bytes of the unpacked array one parallel task covers.
  Tunable<int> task_bytes{"task_bytes", 1 << 16, {1 << 14, 1 << 16, 1 << 18}, {1 << 12, 1 << 22}};
  /// How many bytes of each row are read before the next eight rows, when encoding columns.
  Tunable<int> run_bytes{"run_bytes", 4096, {512, 1024, 2048, 4096, 8192, 16384}, {512, 16384}};
  /// How many rows are taken side by side, when encoding or decoding rows. Memory serves several
  /// streams faster, but more than three take very long to compile.
  Tunable<int> streams{"streams", 2, {1, 2, 3}, {1, 8}};
  /// How many words of each column to prefetch ahead, when encoding columns of short rows. From
  /// 1024 bytes a row, it counts octets.
  Tunable<int> prefetch_words{"prefetch_words", 1, {0, 1, 2, 4}};
};

void schedule_pack_rows_cpu(Halide::Func out, const Halide::ImageParam& x,
                            const Halide::Expr& zero_is_positive,
                            const PackBitsParameters& parameters);

void schedule_pack_columns_cpu(ColumnStages& s, const Halide::Pipeline& pipeline,
                               const Halide::ImageParam& x, const Halide::Expr& zero_is_positive,
                               const PackBitsParameters& parameters, const Halide::Target& target);

void schedule_unpack_rows_cpu(RowSigns& s, Halide::Func out, const PackBitsParameters& parameters);

void schedule_unpack_columns_cpu(Halide::Func out, const PackBitsParameters& parameters);

}  // namespace sylvite
