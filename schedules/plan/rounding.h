// Whole numbers of tiles. The divisor is positive; the value may have either sign.
#pragma once

#include <cstdint>

namespace sylvite {

constexpr int64_t ceil_div(int64_t value, int64_t divisor) {
  // Strides are usually 1, and a tiny call would notice the division.
  return divisor == 1 ? value : value / divisor + (value % divisor > 0 ? 1 : 0);
}

constexpr int64_t round_up(int64_t value, int64_t unit) { return ceil_div(value, unit) * unit; }

}  // namespace sylvite
