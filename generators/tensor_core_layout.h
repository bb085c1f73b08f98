// What the tensor-core kernels and the code that launches them agree on.
#pragma once

#include <cstdint>

namespace sylvite::tensor_cores {

inline constexpr int block_threads = 128;
/// The side of the square of outputs that one block computes. Each output has a kernel for both.
inline constexpr int large_tile = 128, small_tile = 64;

/// `rows` bit strings. Strides count words.
struct Operand {
  const uint32_t* words;
  int64_t row_stride, word_stride;
  int32_t rows;
};

/// Output [m][n] comes from the first `depth` signs of row m of `a` and row n of `b`.
struct Product {
  Operand a, b;
  void* out;
  int64_t out_stride;
  int32_t depth;
  bool accumulate = false;
  const float *row_scale = nullptr, *column_scale = nullptr, *bias = nullptr;
};

}  // namespace sylvite::tensor_cores
