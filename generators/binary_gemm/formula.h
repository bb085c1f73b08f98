// The XNOR GEMM: the product of two matrices of +1 and -1, each held as words of sign bits.
//
//     dot[m][n] = depth - 2 * (the number of bits in which row m of a and column n of b differ)
//
// The tuned kernels count as generators/mismatch_count.h does, and share all the other steps.
#pragma once

#include <Halide.h>

#include <cstdint>

#include "generators/bit_layout.h"
#include "generators/common.h"
#include "generators/float_bits.h"

namespace sylvite {

/// Equal bits give +1 and unequal bits -1.
inline Halide::Expr signed_dot(const Halide::Expr& mismatches, const Halide::Expr& depth) {
  return depth - 2 * mismatches;
}

/// The bits of word `word` that lie within the depth, of which there is at least one.
inline Halide::Expr mask_of_depth(const Halide::Expr& word, const Halide::Expr& depth) {
  using namespace Halide;
  return UInt(32).max() >> cast<uint32_t>(max((word + 1) * word_bits - depth, 0));
}

/// dot[m][n], from a(word, m) and b(word, n). Bits past the depth are ignored.
inline Halide::Expr xnor_product(const Halide::Func& a, const Halide::Func& b,
                                 const Halide::Expr& depth, const Halide::Var& n,
                                 const Halide::Var& m) {
  using namespace Halide;
  const RDom word(0, ceil_div(depth, word_bits), "word");
  const Expr differing = (a(word, m) ^ b(word, n)) & mask_of_depth(word, depth);
  return signed_dot(sum(cast<int32_t>(popcount(differing)), "mismatches"), depth);
}

/// ((dot * row_scale) * column_scale) + bias, each step rounded to float32.
inline Halide::Expr scaled_float(const Halide::Expr& dot, const Halide::Expr& row_scale,
                                 const Halide::Expr& column_scale, const Halide::Expr& bias) {
  return Halide::strict_float(unfused(Halide::cast<float>(dot) * row_scale * column_scale) + bias);
}

/// Adding -0 changes no float, whereas adding +0 would turn -0 into +0.
inline Halide::Expr no_addend() { return Halide::Expr(-0.0F); }

/// sat16(rne(256 * f32(dot * scale))), or the lowest code if the scale is not finite, which only a
/// GPU meets.
inline Halide::Expr scaled_q8_8(const Halide::Expr& dot, const Halide::Expr& scale) {
  using namespace Halide;
  constexpr float lowest = INT16_MIN / 256.0F, highest = INT16_MAX / 256.0F;
  // Both choices are made once for a row, and so cost its elements nothing.
  const Expr is_valid = has_finite_bits(scale);
  const Expr factor = select(is_valid, scale, 0.0F), top = select(is_valid, highest, lowest);
  // Floats near 1.5 * 2^15 are 1/256 apart, so adding it rounds. The low bits are then the code.
  const Expr shifted = strict_float(clamp(cast<float>(dot) * factor, lowest, top) + 0x1.8p15F);
  return cast<int16_t>(reinterpret<uint32_t>(shifted));
}

}  // namespace sylvite
