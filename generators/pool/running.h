// Averages along a row as differences of running sums, so that a window of any width costs the
// same. Unlike in pool.h, each window has its own cells and divisor.
#pragma once

#include <Halide.h>

#include <cstdint>

#include "generators/pool/kernels.h"

namespace sylvite {

struct RunningStages {
  Halide::Var channel{"channel"}, column{"column"}, row{"row"}, image{"image"};
  Halide::RDom part, step;
  Halide::Func columns{"columns"};  ///< The sum of each column's parts.
  Halide::Func before{"before"};    ///< The sum of all earlier columns. It may wrap.
};

/// `totals` is (channel, column, part, row, image).
inline RunningStages running_sums(const Halide::ImageParam& totals) {
  using namespace Halide;
  RunningStages s;
  s.part = RDom(0, totals.dim(2).extent(), "part");
  s.columns(s.channel, s.column, s.row, s.image) +=
      cast<uint32_t>(totals(s.channel, s.column, s.part, s.row, s.image));
  s.step = RDom(0, totals.dim(1).extent(), "step");
  s.before(s.channel, s.column, s.row, s.image) = cast<uint32_t>(0);
  s.before(s.channel, s.step + 1, s.row, s.image) =
      s.before(s.channel, s.step, s.row, s.image) + s.columns(s.channel, s.step, s.row, s.image);
  return s;
}

/// round(sum * numerator / denominator) with ties to even, or a value that saturates a code as that
/// does. The denominator is below 2^60, so the remainder fits 64 bits.
inline Halide::Expr rounded_quotient(const Halide::Expr& sum, const Halide::Expr& numerator,
                                     const Halide::Expr& denominator) {
  using namespace Halide;
  constexpr int limit = 512;
  const Expr quotient = cast<double>(sum) * (cast<double>(numerator) / cast<double>(denominator));
  // A conversion rounds down only above 0.
  const Expr estimate = cast<int32_t>(clamp(quotient + limit, 0, 2 * limit)) - limit;
  return corrected(estimate, sum, numerator, denominator, Int(64));
}

}  // namespace sylvite
