// The XNOR GEMM in plain loops, on +1 and -1 with no bit tricks.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <vector>

#include "tests/reference/pack_bits.h"

namespace reference {

inline std::vector<int8_t> signs(const uint32_t* words, int64_t stride, int64_t count) {
  std::vector<int8_t> values(count);
  for (int64_t k = 0; k < count; ++k) {
    values[k] = sign_at(words, stride, k);
  }
  return values;
}

inline int32_t dot(const std::vector<int8_t>& a, const std::vector<int8_t>& b) {
  int32_t sum = 0;
  for (size_t k = 0; k < a.size(); ++k) {
    sum += a[k] * b[k];
  }
  return sum;
}

struct FloatSteps {
  std::optional<float> row_scale, column_scale, bias, previous;
};

/// Relies on -ffp-contract=off, so that each step is rounded.
inline float float_output(int32_t dot, const FloatSteps& steps) {
  auto t = static_cast<float>(dot);
  t = steps.row_scale.has_value() ? t * *steps.row_scale : t;
  t = steps.column_scale.has_value() ? t * *steps.column_scale : t;
  t = steps.bias.has_value() ? t + *steps.bias : t;
  return steps.previous.has_value() ? *steps.previous + t : t;
}

inline int16_t q8_8_output(int32_t dot, float scale) {
  const float product = static_cast<float>(dot) * scale;
  return static_cast<int16_t>(std::clamp(std::nearbyint(256.0 * product), -32768.0, 32767.0));
}

}  // namespace reference
