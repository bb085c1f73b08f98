#pragma once

#include <cmath>
#include <cstdint>

namespace sylvite::reference {

inline float normalized(uint8_t value, double scale, float mean, float deviation) {
  // With 32 bits in the scale, a double holds the product exactly.
  int exponent = 0;
  const double digits = std::round(std::ldexp(std::frexp(scale, &exponent), 32));
  const auto scaled = static_cast<float>(value * std::ldexp(digits, exponent - 32));
  return (scaled - mean) / deviation;
}

}  // namespace sylvite::reference
