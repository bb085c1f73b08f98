// Softmax and its logarithm, with the same bits on every target.
#pragma once

#include <Halide.h>

#include <numbers>
#include <utility>

#include "generators/common.h"
#include "generators/layers/kernels.h"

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

/// A NaN may win or lose: its power spoils the row's total either way.
inline Halide::Expr greater(const Halide::Expr& a, const Halide::Expr& b) {
  return Halide::strict_float(Halide::select(a > b, a, b));
}

/// The logarithm or the reciprocal of a row's total.
inline Halide::Expr normalizer_of(const Halide::Expr& total, const Halide::Expr& logarithm) {
  using namespace Halide;
  const Expr log_total = select(total > 0, Internal::halide_log(total), total);
  return strict_float(select(logarithm, log_total, 1 / total));
}

inline Halide::Expr normalized(const Halide::Expr& x, const Halide::Expr& peak,
                               const Halide::Expr& power, const Halide::Expr& normalizer,
                               const Halide::Expr& logarithm) {
  using namespace Halide;
  return strict_float(select(logarithm, (x - peak) - normalizer, power * normalizer));
}

/// The row comes first in all but the result, so that a vector holds a column.
struct NarrowSoftmaxStages {
  Halide::Var c{"c"}, row{"row"};
  Halide::Func columns{"columns"}, powers{"powers"}, results{"results"};  ///< (row, c)
  Halide::Func peak{"peak"}, total{"total"}, normalizer{"normalizer"};    ///< (row)
  Halide::Func result{"softmax"};                                         ///< (c, row)
};

inline NarrowSoftmaxStages narrow_softmax(const Halide::Func& x, const Halide::Expr& count,
                                          const Halide::Expr& rows, const Halide::Expr& logarithm) {
  using namespace Halide;
  NarrowSoftmaxStages s;
  const auto& [c, row, columns, powers, results, peak, total, normalizer, result] = s;
  const RDom each(0, count, "each");
  columns(row, c) = x(c, at_most(row, rows - 1));
  peak(row) = columns(row, 0);
  peak(row) = greater(columns(row, each), peak(row));
  powers(row, c) = exp_of_negative(columns(row, c) - peak(row));
  total(row) = Expr(0.0);
  total(row) = strict_float(total(row) + cast<double>(powers(row, each)));
  normalizer(row) = normalizer_of(cast<float>(total(row)), logarithm);
  results(row, c) =
      normalized(columns(row, c), peak(row), powers(row, c), normalizer(row), logarithm);
  result(c, row) = results(row, c);
  return s;
}

/// A walk along a row of at least `parts` elements: whole runs, and then the rest in steps of
/// `parts`. A partial last step takes the row's last elements, of which only some are new.
struct RowWalk {
  /// Reductions run in this many interleaved parts on every target.
  static constexpr int parts = 8, run = 4 * parts;

  explicit RowWalk(Halide::Expr length)
      : count(std::move(length)),
        whole(0, run, 0, count / run, "whole"),
        rest(0, parts, count / run * 4, ceil_div(count % run, parts), "rest") {}

  [[nodiscard]] Halide::Expr in_run(const Halide::Expr& index, const Halide::Expr& i) const {
    return Halide::unsafe_promise_clamped(index * run + i, 0, count - 1);
  }
  [[nodiscard]] Halide::Expr in_step(const Halide::Expr& step, const Halide::Expr& i) const {
    return Halide::unsafe_promise_clamped(Halide::min(step * parts, count - parts) + i, 0,
                                          count - 1);
  }

  Halide::Expr count;
  Halide::RDom whole, rest;
};

/// The first half of the softmax of wide rows. It leaves the powers where the results will be.
struct SoftmaxPowerStages {
  Halide::Var c{"c"}, row{"row"};
  Halide::Func peaks{"peaks"}, totals{"totals"};      ///< (part, row)
  Halide::Func peak{"row_peak"}, total{"row_total"};  ///< (row)
  Halide::Func powers{"row_powers"};                  ///< (c, row)
};

inline SoftmaxPowerStages softmax_powers(const Halide::Func& x, const Halide::Expr& count) {
  using namespace Halide;
  constexpr int parts = RowWalk::parts;
  SoftmaxPowerStages s;
  const auto& [c, row, peaks, totals, peak, total, powers] = s;
  const RowWalk walk(count);
  const RDom whole(walk.whole.y.min(), walk.whole.y.extent(), "run");
  const RDom rest(walk.rest.y.min(), walk.rest.y.extent(), "step");
  const auto sum = [](const Expr& a, const Expr& b) { return strict_float(a + b); };
  const auto over_run = [&](const Func& f, const auto& combine) {
    const auto at = [&](int i) { return f(walk.in_run(whole, i * parts + s.c), s.row); };
    return combine(combine(at(0), at(1)), combine(at(2), at(3)));
  };
  const auto over_parts = [&](const Func& f, const auto& combine) {
    const auto pair = [&](int part) { return combine(f(part, s.row), f(part + 1, s.row)); };
    return combine(combine(pair(0), pair(2)), combine(pair(4), pair(6)));
  };

  peaks(c, row) = x(c, row);
  peaks(c, row) = greater(over_run(x, greater), peaks(c, row));
  peaks(c, row) = greater(x(walk.in_step(rest, c), row), peaks(c, row));
  peak(row) = over_parts(peaks, greater);

  powers(c, row) = undef<float>();
  for (const Expr& column :
       {walk.in_run(walk.whole.y, walk.whole.x), walk.in_step(walk.rest.y, walk.rest.x)}) {
    powers(column, row) = exp_of_negative(x(column, row) - peak(row));
  }

  // In floats the sum of a long row would drift, so only four powers at a time are added as such.
  const Expr column = walk.in_step(rest, c);
  const Expr if_new = select(column >= rest * parts, powers(column, row), 0.0F);
  totals(c, row) = Expr(0.0);
  totals(c, row) = sum(totals(c, row), cast<double>(over_run(powers, sum)));
  totals(c, row) = sum(totals(c, row), cast<double>(if_new));
  total(row) = strict_float(cast<float>(over_parts(totals, sum)));
  return s;
}

/// The second half, which turns the powers into the results in place.
struct SoftmaxFinishStages {
  Halide::Var c{"c"}, row{"row"};
  Halide::Func normalizer{"normalizer"};  ///< (row)
  Halide::Func result{"softmax"};         ///< (c, row)
};

inline SoftmaxFinishStages softmax_finish(const Halide::Func& x, const Halide::Func& peak,
                                          const Halide::Func& total, const Halide::Expr& count,
                                          const Halide::Expr& rows, const Halide::Expr& logarithm) {
  using namespace Halide;
  constexpr int parts = RowWalk::parts;
  SoftmaxFinishStages s;
  const auto& [c, row, normalizer, result] = s;
  const auto finished = [&](const Expr& column) {
    return normalized(x(column, s.row), peak(s.row), s.result(column, s.row), s.normalizer(s.row),
                      logarithm);
  };
  normalizer(row) = normalizer_of(total(at_most(row, rows - 1)), logarithm);
  const Expr done = (count - 1) / parts * parts;
  const RDom step(0, parts, 0, (count - 1) / parts, "step"), last(0, parts, "last");
  const Expr column = unsafe_promise_clamped(step.y * parts + step.x, 0, count - 1);
  const Expr at_end = unsafe_promise_clamped(count - parts + last, 0, count - 1);
  result(c, row) = undef<float>();
  result(column, row) = finished(column);
  result(at_end, row) = select(at_end >= done, finished(at_end), result(at_end, row));
  return s;
}

}  // namespace sylvite
