// The output steps of the XNOR GEMM, from mismatch counts to results.
#pragma once

#include <Halide.h>

#include <cstdint>

#include "generators/common.h"

namespace sylvite {

/// Equal bits give +1 and unequal bits -1.
inline Halide::Expr signed_dot(const Halide::Expr& mismatches, const Halide::Expr& depth) {
  return depth - 2 * mismatches;
}

/// ((dot * row_scale) * column_scale) + bias, each step rounded to float32.
inline Halide::Expr scaled_float(const Halide::Expr& dot, const Halide::Expr& row_scale,
                                 const Halide::Expr& column_scale, const Halide::Expr& bias) {
  return Halide::strict_float(unfused(Halide::cast<float>(dot) * row_scale * column_scale) + bias);
}

/// Adding -0 changes no float, whereas adding +0 would turn -0 into +0.
inline Halide::Expr no_addend() { return Halide::Expr(-0.0F); }

/// A scale in Q8.8: truncated towards zero, then saturated. NaN gives 0.
inline Halide::Expr to_q8_8(const Halide::Expr& scale) {
  using namespace Halide;
  // From the bits, as the PTX back end assumes that no float is NaN.
  const Expr is_nan = (reinterpret<int32_t>(scale) & 0x7FFF'FFFF) > 0x7F80'0000;
  return select(is_nan, 0,
                cast<int32_t>(strict_float(clamp(scale * 256.0F, INT16_MIN, INT16_MAX))));
}

/// sat16(dot * scale). Any dot beyond 2^15 saturates as 2^15 does, so the product fits 32 bits.
inline Halide::Expr scaled_q8_8(const Halide::Expr& dot, const Halide::Expr& scale) {
  using namespace Halide;
  return saturating_cast<int16_t>(clamp(dot, INT16_MIN, -INT16_MIN) * scale);
}

}  // namespace sylvite
