// Sign bits in plain loops.
#pragma once

#include <cmath>
#include <cstdint>

namespace reference {

inline bool sign_bit(double value, bool zero_is_positive) {
  return zero_is_positive ? value >= 0 : value > 0;
}

/// The value of a 16-bit float with `fraction_bits` stored bits: 10 for float16, 7 for bfloat16.
inline double small_float(uint16_t pattern, int fraction_bits) {
  const int exponent_limit = (1 << (15 - fraction_bits)) - 1;
  const int exponent = (pattern >> fraction_bits) & exponent_limit;
  const int fraction = pattern & ((1 << fraction_bits) - 1);
  double size = fraction == 0 ? INFINITY : NAN;
  if (exponent != exponent_limit) {
    const int significand = exponent == 0 ? 2 * fraction : fraction + (1 << fraction_bits);
    size = std::ldexp(significand, exponent - exponent_limit / 2 - fraction_bits);
  }
  return (pattern & 0x8000) != 0 ? -size : size;
}

/// +1 or -1 for bit `position` of a string whose words are `stride` apart.
inline int8_t sign_at(const uint32_t* words, int64_t stride, int64_t position) {
  return ((words[position / 32 * stride] >> (position % 32)) & 1) != 0 ? 1 : -1;
}

}  // namespace reference
