// The types, rounding and NaNs of fold and wrap, which every kernel shares.
#pragma once

#include <Halide.h>

#include <algorithm>
#include <cstdint>

namespace sylvite {

/// At most 2^20 patches cover a cell, as the array of them has at most 2^40 elements. So these
/// sums are exact, except those of 64-bit integers, which wrap.
inline Halide::Type sum_type(Halide::Type element) {
  if (element.is_float()) {
    return Halide::Float(std::max(element.bits(), 32));
  }
  return Halide::UInt(element.bits() == 8 ? 32 : 64);
}

/// Kernels read integers as unsigned. This says how such a bit pattern becomes a term of a sum.
struct IntegerTerm {
  /// The sign bit for the mean or the widened sum of a signed type, else 0. Flipping it adds
  /// 2^(bits - 1), which makes every value unsigned and, being even, changes no rounding.
  Halide::Expr flip;
  /// `flip` for a widened sum, else 0. Taking it off again in the wider type extends the sign.
  Halide::Expr bias;
  /// 32 to sum the upper halves of 64-bit integers, else 0.
  Halide::Expr shift = 0;
};

inline Halide::Expr term_of(const Halide::Expr& element, const IntegerTerm& integer) {
  const Halide::Type type = element.type();
  if (type.is_float()) {
    return cast(sum_type(type), element);
  }
  const Halide::Expr term = cast(sum_type(type), element ^ cast(type, integer.flip));
  return type.bits() == 64 ? term >> integer.shift : term - cast(term.type(), integer.bias);
}

/// CPUs differ in which NaN an addition gives, so every NaN becomes the positive quiet one.
inline Halide::Expr with_one_nan(const Halide::Expr& value) {
  using namespace Halide;
  const bool single = value.type().bits() == 32;
  const Expr infinity = single ? Expr(0x7F80'0000) : Expr(int64_t{0x7FF0} << 48);
  const Expr quiet_nan = single ? Expr(0x7FC0'0000) : Expr(int64_t{0x7FF8} << 48);
  const Expr bits = reinterpret(infinity.type(), value);
  return reinterpret(value.type(), select((bits & bits.type().max()) > infinity, quiet_nan, bits));
}

/// sum / count to the nearest even integer, for sums below 2^52 and quotients below 2^32. A
/// quotient that is no tie is at least 2^-21 from one, and the division errs by at most 2^-22.
inline Halide::Expr rounded_quotient(const Halide::Expr& sum, const Halide::Expr& count) {
  using namespace Halide;
  // The lower bits of the double 2^52 + n hold the integer n.
  const Expr offset(0x1p52);
  const Expr exact = strict_float(
      reinterpret<double>(cast<uint64_t>(sum) | reinterpret<uint64_t>(offset)) - offset);
  return reinterpret<uint64_t>(strict_float(exact / cast<double>(count) + offset));
}

/// The same for the mean of 64-bit integers, by long division. `wrapped` is their sum modulo 2^64,
/// and `upper` the sum of their upper halves.
inline Halide::Expr rounded_quotient(const Halide::Expr& wrapped, const Halide::Expr& upper,
                                     const Halide::Expr& count) {
  using namespace Halide;
  const Expr divisor = cast<uint64_t>(count);
  const Expr upper_quotient = (upper / divisor) << 32;
  const Expr rest = wrapped - upper_quotient * divisor;
  const Expr quotient = upper_quotient + rest / divisor;
  return quotient + cast<uint64_t>(2 * (rest % divisor) + (quotient & 1) > divisor);
}

/// The result for one cell, from elements of `type`. `count` is how many patches cover it, as a
/// float. Only a sum of integers can have a wider `result`, and only the mean of 64-bit integers
/// reads `upper_sum`.
inline Halide::Expr folded(Halide::Type type, Halide::Type result, const Halide::Expr& sum,
                           const Halide::Expr& upper_sum, const Halide::Expr& count,
                           const Halide::Expr& flip, const Halide::Expr& average) {
  using namespace Halide;
  if (result != type) {
    return cast(result, sum);
  }
  const Expr divisor = max(count, 1);
  if (type.is_float()) {
    return cast(type,
                with_one_nan(select(average, strict_float(sum / cast(sum.type(), divisor)), sum)));
  }
  const Expr quotient = type.bits() == 64 ? rounded_quotient(sum, upper_sum, cast<int>(divisor))
                                          : rounded_quotient(sum, divisor);
  const Expr mean = select(count > 0, cast(type, quotient ^ flip), cast(type, 0));
  return select(average, mean, cast(type, sum));
}

}  // namespace sylvite
