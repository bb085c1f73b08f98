#pragma once

#include <Halide.h>

#include "generators/binary_gemm/output.h"
#include "generators/mismatch_count.h"
#include "schedules/tunable.h"

namespace sylvite {

struct BinaryGemmGpuParameters {
  /// The threads of a block. There are step_words times as many, each counting part of a string.
  Tunable<int> threads_n{"threads_n", 16, {1, 2, 4, 8, 16, 32, 64}};
  Tunable<int> threads_m{"threads_m", 16, {1, 2, 4, 8, 16, 32, 64}};
  Tunable<int> step_words{"step_words", 1, {1, 2, 4, 8}};
  /// The outputs of one thread.
  Tunable<int> tile_n{"tile_n", 4, {1, 2, 4, 8}};
  Tunable<int> tile_m{"tile_m", 4, {1, 2, 4, 8}};
  /// How many words of both operands a block holds in shared memory. With 0 it reads them in place.
  Tunable<int> staged_words{"staged_words", 32, {0, 8, 16, 32, 64}};
  /// Multiply with tensor_cores.cu, and leave only the output step to Halide.
  /// It is no Tunable, since only some GPUs can run it.
  Halide::GeneratorParam<bool> tensor_cores{"tensor_cores", false};

  [[nodiscard]] int threads() const { return step_words.value() * threads_n * threads_m; }
  [[nodiscard]] int block_n() const { return threads_n.value() * tile_n; }
  [[nodiscard]] int block_m() const { return threads_m.value() * tile_m; }
};

/// The operands, both as (word, row).
struct OperandWords {
  Halide::Var word{"word"}, row{"row"};
  Halide::Func a{"a_words"}, b{"b_words"};
};

void schedule_gpu(MismatchStages& s, OperandWords& operands, BinaryGemmOutput& output,
                  const BinaryGemmGpuParameters& p);

/// For the formula: one thread for each output.
void schedule_generic_gpu(BinaryGemmOutput& output);

/// dot(n, m), as a call of schedules/binary_gemm/plan_tensor_cores.cpp.
Halide::Func tensor_core_dots(const Halide::ImageParam& a, const Halide::ImageParam& b,
                              const Halide::Expr& depth, const Halide::Target& target);

/// For an output step that reads dot products from memory.
void schedule_output_step_gpu(BinaryGemmOutput& output);

/// For a plain copy of (word, row).
void schedule_copy_gpu(Halide::Func out);

}  // namespace sylvite
