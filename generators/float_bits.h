// Tests of a float that look at its bits, as the PTX back end assumes that every float is finite.
#pragma once

#include <Halide.h>

#include <cstdint>

namespace sylvite {

/// For a float32.
inline Halide::Expr has_finite_bits(const Halide::Expr& value) {
  return (Halide::reinterpret<int32_t>(value) & 0x7FFF'FFFF) < 0x7F80'0000;
}

}  // namespace sylvite
