// The exponential and the logarithm, from which formula.h makes the other functions. Halide's own
// differ between targets and do not cover the whole range. Use all of these under strict_float.
#pragma once

#include <Halide.h>

#include <cstdint>
#include <limits>
#include <numbers>
#include <vector>

namespace sylvite::arithmetic {

using Halide::Expr;

inline constexpr float infinity = std::numeric_limits<float>::infinity();
// NOLINTNEXTLINE(modernize-use-std-numbers): it is so short that its product with k is exact.
inline constexpr float ln2_high = 0x1.63p-1F;
inline constexpr auto ln2_low = static_cast<float>(std::numbers::ln2 - ln2_high);

inline Expr bits_of(const Expr& x) { return Halide::reinterpret<int32_t>(x); }
inline Expr float_of(const Expr& bits) { return Halide::reinterpret<float>(bits); }
inline Expr magnitude(const Expr& x) { return float_of(bits_of(x) & INT32_MAX); }
inline Expr is_not_a_number(const Expr& x) { return (bits_of(x) & INT32_MAX) > bits_of(infinity); }
inline Expr with_sign_of(const Expr& x, const Expr& positive) {
  return float_of(bits_of(positive) | (bits_of(x) & INT32_MIN));
}

/// A NaN in `x` passes through both of these.
inline Expr no_less_than(const Expr& x, const Expr& bound) { return select(x < bound, bound, x); }
inline Expr no_more_than(const Expr& x, const Expr& bound) { return select(x > bound, bound, x); }

/// By Horner's rule, in the type of `x`. The constant term comes first.
inline Expr polynomial(const Expr& x, const std::vector<double>& coefficients) {
  const auto constant = [&](double value) { return Halide::Internal::make_const(x.type(), value); };
  Expr sum = constant(coefficients.back());
  for (size_t power = coefficients.size() - 1; power-- > 0;) {
    sum = sum * x + constant(coefficients[power]);
  }
  return sum;
}

/// e^x = 2^k * (1 + excess), where k is the integer nearest x / ln 2.
struct Exponential {
  /// Beyond this, any product with e^x that the formulas make is 0 or infinite.
  static constexpr float reach = 120;

  /// |x| is at most `reach`. The exponent's error is multiplied by up to that much, so one that is
  /// computed comes as the sum of `x` and a small `rest`.
  explicit Exponential(const Expr& x, const Expr& rest = {}) {
    // Adding this rounds to an integer, which is left in the last bits.
    constexpr float shifter = 0x1.8p23F;
    const Expr shifted = (rest.defined() ? x + rest : x) * std::numbers::log2e_v<float> + shifter;
    const Expr whole = shifted - shifter;
    const Expr low = rest.defined() ? whole * ln2_low - rest : whole * ln2_low;
    const Expr r = (x - whole * ln2_high) - low;
    k = (bits_of(shifted) & 0x7F'FFFF) - 0x40'0000;
    // The least relative error, 1.4e-8, for |r| up to ln 2 / 2.
    excess = r + (r * r) *
                     polynomial(r, {0.49999997, 0.16666542, 0.041667208, 0.008366788, 0.001388247});
  }

  static Exponential of_double(const Expr& x) {
    const Expr rounded = Halide::cast<float>(x);
    return Exponential(rounded, Halide::cast<float>(x - Halide::cast<double>(rounded)));
  }

  /// 2^n, for n from -126 to 127.
  static Expr two_to(const Expr& n) { return float_of(Halide::cast<uint32_t>(n + 127) << 23); }

  /// Multiplies by 2^k in two steps, so that only the last can underflow or overflow.
  [[nodiscard]] Expr scaled(const Expr& factor) const {
    return (factor * two_to(k >> 1)) * two_to(k - (k >> 1));
  }
  [[nodiscard]] Expr times(const Expr& factor) const { return scaled(factor + factor * excess); }
  [[nodiscard]] Expr value() const { return scaled(1 + excess); }

  Expr k, excess;
};

/// ln(1 + f) = 2 atanh(s), where s = f / (2 + f), from `terms` of that series after the first.
/// As 2s = f - s * f, the leading term is exact.
inline Expr log_of_one_plus(const Expr& f, int terms) {
  std::vector<double> coefficients;
  for (int term = 1; term <= terms; ++term) {
    coefficients.push_back(2.0 / (2 * term + 1));
  }
  const Expr s = f / (2 + f), square = s * s;
  return f - s * (f - square * polynomial(square, coefficients));
}

/// ln x as a float or a double, where x has no sign. A double is right to 1e-10.
inline Expr log_of_magnitude(const Expr& x, Halide::Type type) {
  // x = 2^k * (1 + f) exactly, with 1 + f from the root of 1/2 to that of 2.
  constexpr int32_t root_of_half = 0x3F35'04F3;
  const Expr is_subnormal = x < std::numeric_limits<float>::min();
  const Expr above_root = bits_of(x * select(is_subnormal, 0x1p23F, 1.0F)) - root_of_half;
  const Expr k = cast(type, (above_root >> 23) - select(is_subnormal, 23, 0));
  const Expr f = cast(type, float_of((above_root & 0x7F'FFFF) + root_of_half) - 1);
  const Expr usual = type.bits() == 64 ? k * Expr(std::numbers::ln2) + log_of_one_plus(f, 5)
                                       : k * ln2_high + (log_of_one_plus(f, 4) + k * ln2_low);
  return select(bits_of(x) == 0, cast(type, -infinity), bits_of(x) < bits_of(infinity), usual,
                cast(type, x));
}

}  // namespace sylvite::arithmetic
