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

/// The same from a float64 estimate. A quotient beyond `limit` in size gives a value within 1 of
/// that limit. The denominator is below 2^62, so that the remainder fits 64 bits.
inline Halide::Expr rounded_quotient(const Halide::Expr& sum, const Halide::Expr& numerator,
                                     const Halide::Expr& denominator, int limit) {
  using namespace Halide;
  const Expr quotient = cast<double>(sum) * (cast<double>(numerator) / cast<double>(denominator));
  // A conversion rounds down only above 0.
  const Expr estimate = cast<int32_t>(clamp(quotient + limit, 0, 2 * limit)) - limit;
  return corrected(estimate, sum, numerator, denominator, Int(64));
}

}  // namespace sylvite
