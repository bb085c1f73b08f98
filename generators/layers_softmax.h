// Softmax and its logarithm, with the same bits on every target.
#pragma once

#include <Halide.h>

#include <numbers>

#include "generators/common.h"
#include "generators/layers.h"

namespace sylvite {

/// e^x for x <= 0, within 3 last places. It is 0 below -87.7, and a NaN passes. Halide's takes more
/// steps, as it also covers positive x.
inline Halide::Expr exp_of_negative(const Halide::Expr& x) {
  using namespace Halide;
  // e^x = 2^k * e^r, where k is the integer nearest x / ln 2. `biased` ends in the exponent of 2^k.
  constexpr float shifter = integer_shifter + 127, lowest = -88;
  // NOLINTNEXTLINE(modernize-use-std-numbers): it is so short that its product with k is exact.
  constexpr float ln2_high = 0x1.63p-1F;
  constexpr auto ln2_low = static_cast<float>(std::numbers::ln2 - ln2_high);
  const Expr bounded = select(x < lowest, lowest, x);
  const Expr biased = bounded * std::numbers::log2e_v<float> + shifter;
  const Expr k = biased - shifter;
  const Expr r = (bounded - k * ln2_high) - k * ln2_low;
  // The quintic through (0, 1) with the least relative error, 9e-8, for |r| up to ln 2 / 2.
  const Expr square = r * r;
  const Expr upper = (0.49999148F + r * 0.16667637F) + square * (0.04189812F + r * 0.008290293F);
  const Expr e_r = 1 + (r * 0.9999997F + square * upper);
  return strict_float(e_r * reinterpret<float>(reinterpret<uint32_t>(biased) << 23));
}

struct SoftmaxStages {
  /// Reductions run in this many interleaved parts on every target.
  static constexpr int parts = 8;

  Halide::Var c{"c"}, row{"row"};
  Halide::Func peaks{"peaks"}, totals{"totals"};  ///< (part, row)
  Halide::Func powers{"powers"};                  ///< (c, row), only for whole runs
  Halide::Func peak{"peak"}, total{"total"};      ///< (row)
  Halide::Func normalizer{"normalizer"};          ///< (row): the total's logarithm or reciprocal
  Halide::Func result{"softmax"};
};

inline SoftmaxStages softmax(const Halide::Func& x, const Halide::Expr& count,
                             const Halide::Expr& logarithm) {
  using namespace Halide;
  SoftmaxStages s;
  constexpr int parts = SoftmaxStages::parts;
  const auto& [c, row, peaks, totals, powers, peak, total, normalizer, result] = s;
  // A partial last step reads the last elements, and owns only those that are new.
  const auto first_of = [&](const Expr& step) { return min(likely(step * parts), count - parts); };
  const auto element = [&](const Expr& step) {
    return x(one_of_eight(first_of(step), s.c, count), s.row);
  };
  const auto greater = [](const Expr& a, const Expr& b) { return select(a > b, a, b); };
  const auto over_parts = [&](const Func& f, const auto& combine) {
    const auto pair = [&](int part) { return combine(f(part, s.row), f(part + 1, s.row)); };
    return strict_float(combine(combine(pair(0), pair(2)), combine(pair(4), pair(6))));
  };
  const auto power = [&](const Expr& value) { return exp_of_negative(value - s.peak(s.row)); };

  const RDom step(0, ceil_div(count, parts), "step");
  peaks(c, row) = x(0, row);
  peaks(c, row) = strict_float(greater(element(step), peaks(c, row)));
  peak(row) = over_parts(peaks, greater);

  // In floats the sum of a long row would drift, so only four powers at a time are added as such.
  constexpr int run = 4 * parts;
  const RDom whole(0, count / run, "whole");
  const RDom rest(count / run * 4, ceil_div(count % run, parts), "rest");
  powers(c, row) = power(x(c, row));
  const auto of_run = [&](int i) { return s.powers(whole * run + i * parts + s.c, s.row); };
  const Expr four = (of_run(0) + of_run(1)) + (of_run(2) + of_run(3));
  const Expr one = select(first_of(rest) + c >= rest * parts, power(element(rest)), 0.0F);
  totals(c, row) = Expr(0.0);
  totals(c, row) = strict_float(totals(c, row) + cast<double>(four));
  totals(c, row) = strict_float(totals(c, row) + cast<double>(one));
  total(row) = strict_float(
      cast<float>(over_parts(totals, [](const Expr& a, const Expr& b) { return a + b; })));
  const Expr log_total = select(total(row) > 0, Internal::halide_log(total(row)), total(row));
  normalizer(row) = strict_float(select(logarithm, log_total, 1 / total(row)));

  result(c, row) = strict_float(select(logarithm, (x(c, row) - peak(row)) - normalizer(row),
                                       power(x(c, row)) * normalizer(row)));
  return s;
}

}  // namespace sylvite
