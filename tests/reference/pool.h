// Quantized pooling in plain loops and exact integers.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace sylvite::reference {

__extension__ using Wide = __int128;

/// numerator / denominator * 2^exponent
struct Ratio {
  int64_t numerator, denominator, exponent;
};

inline Ratio ratio_of_scales(float scale, float out_scale) {
  int a = 0, b = 0;
  const auto numerator = static_cast<int64_t>(std::ldexp(std::frexp(scale, &a), 24));
  const auto denominator = static_cast<int64_t>(std::ldexp(std::frexp(out_scale, &b), 24));
  return {numerator, denominator, a - b};
}

/// sum * ratio / divisor to the nearest integer, with ties to even. Past the exponents kept here,
/// every result but 0 is far outside the codes, or every result is 0.
inline Wide round_quotient(int64_t sum, int64_t divisor, const Ratio& ratio) {
  const int64_t exponent = std::clamp<int64_t>(ratio.exponent, -72, 52);
  const Wide top = Wide{std::abs(sum)} * ratio.numerator << std::max<int64_t>(exponent, 0);
  const Wide bottom = Wide{divisor} * ratio.denominator << std::max<int64_t>(-exponent, 0);
  const Wide quotient = top / bottom;
  const Wide twice_rest = 2 * (top - quotient * bottom);
  const bool up = twice_rest > bottom || (twice_rest == bottom && quotient % 2 == 1);
  return (sum < 0 ? -1 : 1) * (quotient + (up ? 1 : 0));
}

struct PooledAxis {
  int64_t size, window, stride, before, after, dilation = 1;

  /// Counts windows one by one: in ceil mode, until one has reached the end of the padded image.
  [[nodiscard]] int64_t outputs(bool ceil_mode) const {
    int64_t count = 0;
    for (int64_t begin = -before; begin < size; begin += stride, ++count) {
      if (begin + (window - 1) * dilation + 1 - (ceil_mode ? stride - 1 : 0) > size + after) {
        break;
      }
    }
    return count;
  }
};

struct PoolRule {
  bool is_max, count_include_pad, is_tflite;
  Ratio ratio;
  int64_t zero, out_zero, lowest, highest;
  int64_t given_divisor = 0;
  int64_t lowest_of_type = 0;  ///< The max of no codes.
};

/// The output at (row, column) of the image whose codes are code_at(y, x).
template <class CodeAt>
int64_t pool(const CodeAt& code_at, const PooledAxis& down, const PooledAxis& across, int64_t row,
             int64_t column, const PoolRule& rule) {
  int64_t total = 0, largest = rule.lowest_of_type, valid = 0, padded = 0;
  for (int64_t i = 0; i < down.window; ++i) {
    for (int64_t j = 0; j < across.window; ++j) {
      const int64_t y = row * down.stride - down.before + i * down.dilation;
      const int64_t x = column * across.stride - across.before + j * across.dilation;
      padded += y < down.size + down.after && x < across.size + across.after ? 1 : 0;
      if (y >= 0 && y < down.size && x >= 0 && x < across.size) {
        const int64_t code = code_at(y, x);
        total += code;
        largest = std::max(largest, code);
        ++valid;
      }
    }
  }
  Wide result = rule.out_zero;
  if (rule.is_max) {
    result += round_quotient(largest - rule.zero, 1, rule.ratio);
  } else if (rule.is_tflite) {
    result = (total > 0 ? total + valid / 2 : total - valid / 2) / valid;
  } else if (rule.given_divisor != 0) {
    result += (rule.given_divisor < 0 ? -1 : 1) *
              round_quotient(total - valid * rule.zero, std::abs(rule.given_divisor), rule.ratio);
  } else {
    result += round_quotient(total - valid * rule.zero, rule.count_include_pad ? padded : valid,
                             rule.ratio);
  }
  return static_cast<int64_t>(std::clamp<Wide>(result, rule.lowest, rule.highest));
}

}  // namespace sylvite::reference
