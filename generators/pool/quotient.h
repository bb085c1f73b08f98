// Exact quotients, rounded to even, with no integer division: an estimate and then a correction.
#pragma once

#include <Halide.h>

namespace sylvite {

/// round(sum * numerator / denominator), with ties to even. `estimate` is the floor of a value
/// within 1/2 of the quotient, so the result is either it or the next integer. The remainder
/// decides. It fits the signed `type`, so its products may wrap.
inline Halide::Expr corrected(const Halide::Expr& estimate, const Halide::Expr& sum,
                              const Halide::Expr& numerator, const Halide::Expr& denominator,
                              Halide::Type type) {
  const auto wrapping = [&](const Halide::Expr& value) {
    return cast(Halide::UInt(type.bits()), value);
  };
  const Halide::Expr remainder =
      cast(type, wrapping(sum) * wrapping(numerator) - wrapping(estimate) * wrapping(denominator));
  const Halide::Expr ties_go_up = cast(type, estimate & cast(estimate.type(), 1 - denominator % 2));
  return select(remainder + ties_go_up > cast(type, denominator / 2), estimate + 1, estimate);
}

/// round(sum / divisor), or `limit` if that is smaller in size. A quotient that is no tie is at
/// least 2^-32 from one, and within the limit the division errs by less than 2^-35.
inline Halide::Expr rounded_quotient(const Halide::Expr& sum, const Halide::Expr& divisor,
                                     int limit) {
  using namespace Halide;
  // The lower bits of the double 1.5 * 2^52 + n hold the integer n.
  const Expr quotient = strict_float(cast<double>(sum) / cast<double>(divisor));
  const Expr limited = clamp(quotient, -limit, limit);
  return cast<int32_t>(reinterpret<uint64_t>(strict_float(limited + Expr(0x1.8p52))));
}

/// A ratio whose terms may exceed 64 bits: its float64 value, and both terms modulo 2^64.
struct WideRatio {
  Halide::Expr value, numerator, denominator;
};

/// round(sum * ratio / divisor), limited in the same way. The float64 quotient
/// decides, unless it is within 2^-16 of a tie. Then the remainder from that tie is so small that
/// it fits 64 bits, as long as the divisor times the denominator is below 2^77.
inline Halide::Expr rounded_quotient(const Halide::Expr& sum, const WideRatio& ratio,
                                     const Halide::Expr& divisor, int limit) {
  using namespace Halide;
  const Expr quotient = cast<double>(sum) * (ratio.value / cast<double>(divisor));
  const Expr raised = clamp(quotient + limit, 0, 2 * limit), floor = cast<int32_t>(raised);
  const Expr past_tie = raised - cast<double>(floor) - Expr(0.5), estimate = floor - limit;
  const auto wrapping = [](const Expr& value) { return cast<uint64_t>(cast<int64_t>(value)); };
  const Expr remainder =
      cast<int64_t>(wrapping(sum) * (2 * ratio.numerator) -
                    wrapping(2 * estimate + 1) * (wrapping(divisor) * ratio.denominator));
  const Expr goes_up = select(abs(past_tie) < Expr(0x1p-16),
                              remainder + cast<int64_t>(estimate & 1) > 0, past_tie > 0);
  return select(goes_up, estimate + 1, estimate);
}

}  // namespace sylvite
