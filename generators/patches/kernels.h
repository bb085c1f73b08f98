// Cutting patches from an image, and adding them back.
//
//   patches(c, kx, ky, ox, oy) = image(c, ox * sx + kx * dx, oy * sy + ky * dy)
//
// is affine, so wherever no tap falls in the padding, the patches are a view of the image whose
// strides overlap. Every output order is then the same copy between two views, and its adjoint is
// the same addition. The wrapper cuts a call into such blocks; see
// schedules/patches/plan/geometry.h.
#pragma once

#include <Halide.h>

#include <cstdint>
#include <vector>

namespace sylvite {

/// out = windows, where `windows` is a view of an image.
inline void define_gather(const Halide::Func& out, const Halide::Func& windows) {
  const std::vector<Halide::Var> index = {Halide::Var("run"), Halide::Var("i"), Halide::Var("j"),
                                          Halide::Var("k"), Halide::Var("l")};
  out(index) = windows(index);
}

/// At most 2^20 patches cover a cell, as the array of them has at most 2^40 elements. So these
/// sums are exact, except those of 64-bit integers, which wrap.
inline Halide::Type sum_type(Halide::Type element) {
  return element.is_float() ? element : Halide::UInt(element.bits() == 8 ? 32 : 64);
}

/// How the bit pattern of an integer becomes a term of a sum.
struct IntegerTerm {
  /// The sign bit for the mean or the widened sum of a signed type, else 0. Flipping it adds
  /// 2^(bits - 1), which makes every value unsigned and, being even, changes no rounding.
  Halide::Expr flip;
  /// `flip` for a widened sum, else 0. Taking it off again in the wider type extends the sign.
  Halide::Expr bias;
  /// 32 to sum the upper halves of 64-bit integers, else 0.
  Halide::Expr shift;
};

inline Halide::Expr term_of(const Halide::Expr& element, const IntegerTerm& integer) {
  const Halide::Type type = element.type();
  if (type.is_float()) {
    return element;
  }
  const Halide::Expr term = cast(sum_type(type), element ^ cast(type, integer.flip));
  return type.bits() == 64 ? term >> integer.shift : term - cast(term.type(), integer.bias);
}

/// sums += patches, where `sums` is a view of an image. If `lengthened`, only the first `terms` of
/// each run count. The others add +0, which changes no sum that started from +0.
inline void define_scatter(const Halide::Func& sums, const Halide::Func& patches,
                           const IntegerTerm& integer, const Halide::Expr& lengthened,
                           const Halide::Expr& terms) {
  using namespace Halide;
  const std::vector<Var> index = {Var("run"), Var("i"), Var("j"), Var("k"), Var("l")};
  const Expr term = select(lengthened && index[0] >= terms, 0, term_of(patches(index), integer));
  sums(index) = undef(sum_type(patches.type()));
  sums(index) = strict_float(sums(index) + term);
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
/// float. Only a sum of integers can have a wider `result`.
inline Halide::Expr folded(Halide::Type type, Halide::Type result, const Halide::Expr& sum,
                           const Halide::Expr& upper_sum, const Halide::Expr& count,
                           const Halide::Expr& flip, const Halide::Expr& average) {
  using namespace Halide;
  if (result != type) {
    return cast(result, sum);
  }
  const Expr divisor = max(count, 1);
  if (type.is_float()) {
    return with_one_nan(select(average, strict_float(sum / cast(type, divisor)), sum));
  }
  const Expr quotient = type.bits() == 64 ? rounded_quotient(sum, upper_sum, cast<int>(divisor))
                                          : rounded_quotient(sum, divisor);
  const Expr mean = select(count > 0, cast(type, quotient ^ flip), cast(type, 0));
  return select(average, mean, cast(type, sum));
}

}  // namespace sylvite
