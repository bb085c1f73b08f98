// Chooses the constants with which the pooling kernels compute round(S * x) exactly, where x is the
// ratio of the scales over the divisor. generators/pool/kernels.h has the kernels' side.
//
// As x varies, round(S * x) changes only at x = (2n + 1) / 2S. So for all |S| <= limit, x may be
// replaced by any fraction that lies on the same side as x of every fraction whose denominator is
// at most 2 * limit. There is one whose own denominator is at most 4 * limit, and Euclid's
// algorithm finds it in a few steps. With that, the remainder of the division fits in 32 bits for
// every window, and in 16 bits for all of up to 21 cells and many larger ones.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace sylvite::pooling {

struct Fraction {
  uint64_t numerator = 1, denominator = 1;
};

/// numerator / denominator * 2^exponent. The denominator is positive.
struct ExactRatio {
  int64_t numerator = 1, denominator = 1, exponent = 0;
};

/// The most cells in an average, and the largest divisor, for which the bounds in this file hold.
inline constexpr int64_t max_tuned_cells = int64_t{1} << 19;

/// a / b * 2^exponent, for positive a and b, or a milder ratio that gives the same outputs. The
/// numerator is below 2^59 and the denominator below 2^41.
inline Fraction scale_ratio(uint32_t a, uint32_t b, int64_t exponent) {
  const int a_shift = std::countl_zero(a) - 1;
  const int b_shift = std::countl_zero(b) - 1;
  // a / b is now between 1/2 and 2. Below 2^-9 every quotient rounds to 0, and above 2^27 every
  // sum but 0 saturates, whatever the divisor.
  exponent = std::clamp<int64_t>(exponent - a_shift + b_shift, -10, 28);
  return {uint64_t{a} << (a_shift + std::max<int64_t>(exponent, 0)),
          uint64_t{b} << (b_shift + std::max<int64_t>(-exponent, 0))};
}

/// Moves a tie away from zero. It moves no average of max_tuned_cells bytes by 2^-22, and the
/// others are 2^-20 from a tie. For any pool, the second has 2^-26 and 2^-25.
inline constexpr Fraction just_above_one = {(1 << 30) + 1, 1 << 30};
inline constexpr ExactRatio barely_above_one = {(int64_t{1} << 42) + 1, int64_t{1} << 42};

/// `x` in lowest terms if its denominator is then at most `order`. Otherwise the simplest fraction
/// between the two neighbours of `x` among such fractions; its denominator is at most 2 * order.
inline Fraction simplest_equivalent(Fraction x, uint64_t order) {
  Fraction previous = {0, 1}, current = {1, 0};
  while (x.denominator != 0) {
    const uint64_t term = x.numerator / x.denominator;
    const auto advance = [&](uint64_t steps) {
      return Fraction{previous.numerator + steps * current.numerator,
                      previous.denominator + steps * current.denominator};
    };
    const Fraction next = advance(term);
    if (next.denominator > order) {
      return advance((order - previous.denominator) / current.denominator + 1);
    }
    previous = current;
    current = next;
    x = {x.denominator, x.numerator % x.denominator};
  }
  return current;
}

/// The constants for windows with one count of cells and one divisor.
struct Requantizer {
  Requantizer() = default;

  /// Each of the `cells` terms of S is a code less `zero`, which is from 0 to 255.
  Requantizer(Fraction ratio, int zero, int64_t cells, int64_t divisor)
      : bias(static_cast<int32_t>(cells * zero)) {
    const int64_t largest_sum = cells * std::max(zero, 255 - zero);
    limit = static_cast<int32_t>(largest_sum);
    Fraction x = {1, static_cast<uint64_t>(divisor)};
    if (ratio.numerator != ratio.denominator || divisor < cells) {
      x = {ratio.numerator, ratio.denominator * x.denominator};
      x = x.numerator / 256 < x.denominator ? x : Fraction{256, 1};
      // A quotient of 256 saturates the output. The margin covers the error of these doubles.
      const double saturating =
          257 * static_cast<double>(x.denominator) / static_cast<double>(x.numerator) + 1;
      limit = static_cast<int32_t>(std::min<double>(limit, saturating));
      x = simplest_equivalent(x, uint64_t{2} * limit);
    }

    numerator = static_cast<int32_t>(x.numerator);
    denominator = static_cast<int32_t>(x.denominator);
    // The gain keeps the multiplier below 2^(bits - 1). The multiplier is short by less than 1, so
    // the estimate is within 1/2 as long as limit * gain fits in the lanes.
    gain = 2 * numerator / denominator + 1;
    multiplier_32 = static_cast<int32_t>((x.numerator << 32) / (x.denominator * gain));
    // The remainder is then between -1/2 and 3/2 of the denominator.
    fits_16_bits = std::max<int64_t>({largest_sum, int64_t{limit} * gain,
                                      int64_t{3} * denominator / 2 + 1}) <= INT16_MAX;
  }

  [[nodiscard]] int32_t multiplier(int bits) const { return multiplier_32 >> (32 - bits); }

  int32_t bias = 0, numerator = 0, denominator = 0, limit = 0, gain = 0, multiplier_32 = 0;
  bool fits_16_bits = true;
};

}  // namespace sylvite::pooling
