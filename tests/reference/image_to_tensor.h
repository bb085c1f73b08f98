#pragma once

#include <algorithm>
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

/// The value at one of `positions` along an axis of `cells`, which `pixel` reads. Lengths are
/// multiplied by 2 * positions, which makes them whole.
template <class Pixel>
float resized(const Pixel& pixel, int64_t cells, int64_t positions, int64_t position,
              bool antialias) {
  const auto distance = [&](int64_t cell) {
    return (2 * position + 1) * cells - (2 * cell + 1) * positions;
  };
  if (!antialias) {
    int64_t cell = 0;
    while (cell + 1 < cells && distance(cell + 1) >= 0) {
      ++cell;
    }
    const int64_t past = std::max<int64_t>(distance(cell), 0);
    const float a = pixel(cell), b = pixel(past > 0 && cell + 1 < cells ? cell + 1 : cell);
    return a + (b - a) * (static_cast<float>(past) / static_cast<float>(2 * positions));
  }
  const auto height = [&](int64_t cell) {
    return 2 * std::max(cells, positions) - std::abs(distance(cell));
  };
  int64_t total = 0;
  for (int64_t cell = 0; cell < cells; ++cell) {
    total += std::max<int64_t>(height(cell), 0);
  }
  float sum = 0;
  for (int64_t cell = 0; cell < cells; ++cell) {
    if (height(cell) > 0) {
      sum += pixel(cell) * (static_cast<float>(height(cell)) / static_cast<float>(total));
    }
  }
  return sum;
}

}  // namespace sylvite::reference
