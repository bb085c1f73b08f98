// What the tensor-core kernels and the code that launches them agree on.
#pragma once

#include <cstdint>

namespace sylvite::tensor_cores {

inline constexpr int block_threads = 128;
/// The side of the square of outputs that one block computes, in each of the two kernels.
inline constexpr int large_tile = 128, small_tile = 64;

/// `rows` bit strings. Strides count words.
struct Operand {
  const uint32_t* words;
  int64_t row_stride, word_stride;
  int32_t rows;
};

/// out[m][n] is the dot product of the first `depth` signs of row m of `a` and row n of `b`.
struct Product {
  Operand a, b;
  int32_t* out;
  int64_t out_stride;
  int32_t depth;
};

}  // namespace sylvite::tensor_cores
