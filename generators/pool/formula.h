// Quantized pooling. A code q stands for scale * (q - zero). Over the taps of a window that lie in
// the image,
//
//   average:  S = sum of (q - zero),   D = the number of taps counted, or the one given
//   max:      S = (max of q) - zero,   D = 1
//   out = clamp(out_zero + round(S * scale / (D * out_scale)), lowest, highest)
//
// The quotient is exact, and ties go to even. Codes are unsigned here: a signed type has its top
// bit flipped on the way in and out, which moves codes and zero points alike.
#pragma once

#include <Halide.h>

#include <cstdint>
#include <utility>
#include <vector>

#include "generators/pool/layout.h"
#include "generators/pool/quotient.h"

namespace sylvite {

enum class Reduction : uint8_t { max, sum };

inline Halide::Expr combine(Reduction reduction, const Halide::Expr& total,
                            const Halide::Expr& value) {
  const Halide::Expr widened = Halide::cast(total.type(), value);
  return reduction == Reduction::max ? Halide::max(total, widened) : total + widened;
}

/// How a window's total becomes its output.
struct PoolRule {
  Halide::Expr counts_padding;
  Halide::Expr given_divisor;                    ///< D, or 0 to count the taps.
  Halide::Expr requantizes;                      ///< If not, the ratio is 1 and the zeros agree.
  Halide::Expr zero, out_zero, lowest, highest;  ///< Codes.
  WideRatio ratio;                               ///< scale / out_scale

  /// A type that holds the sum of up to max_pool_cells codes.
  [[nodiscard]] Halide::Type sum_type() const { return Halide::UInt(4 * zero.type().bits()); }

  /// The factor of D along one axis.
  [[nodiscard]] Halide::Expr counted(const PaddedAxis<Halide::Expr>& axis,
                                     const Halide::Expr& position) const {
    return select(counts_padding, axis.padded().taps_inside(position).count,
                  axis.taps_inside(position).count);
  }

  /// `total` is the sum of `terms` codes, and `taps` were counted.
  [[nodiscard]] Halide::Expr code(const Halide::Expr& total, const Halide::Expr& terms,
                                  const Halide::Expr& taps) const {
    const Halide::Expr sum = Halide::cast<int64_t>(total) - Halide::cast<int64_t>(terms) * zero;
    const int saturating = 2 << zero.type().bits();
    const Halide::Expr divisor = select(given_divisor > 0, given_divisor, taps);
    const Halide::Expr steps =
        select(requantizes, rounded_quotient(sum, ratio, divisor, saturating),
               rounded_quotient(sum, divisor, saturating));
    return cast(zero.type(), clamp(out_zero + steps, lowest, highest));
  }
};

/// The coordinates of an output. They are the variables of `index`, or are computed from them.
struct PoolPlace {
  Halide::Expr channel, column, row, image;
  std::vector<Halide::Var> index;
};

struct PoolStages {
  /// (position): the first cell of its window, the taps in the image, and the taps counted.
  Halide::Func rows{"rows"}, columns{"columns"};
  Halide::RDom tap;               ///< Counts from a window's first tap in the image.
  Halide::Func totals{"totals"};  ///< The maximum or the sum of each window.
  Halide::Expr code;              ///< The output.
};

/// `x` is (channel, column, row, image).
inline PoolStages pool(const Halide::Func& x, Reduction reduction,
                       const PaddedAxis<Halide::Expr>& down, const PaddedAxis<Halide::Expr>& across,
                       const PoolRule& rule, const PoolPlace& at) {
  using namespace Halide;
  PoolStages s;
  const Var position{"position"};
  for (const auto& [windows, axis] : {std::pair{s.rows, down}, {s.columns, across}}) {
    const RangeOf<Expr> taps = axis.taps_inside(position);
    // cell = position * stride - padding before + tap * dilation
    windows(position) = {axis.cell(position, taps.first), taps.count, rule.counted(axis, position)};
  }
  const FuncRef row = s.rows(at.row), column = s.columns(at.column);
  s.tap = RDom(0, min(across.taps, across.cells), 0, min(down.taps, down.cells), "tap");
  s.tap.where(s.tap.x < column[1] && s.tap.y < row[1]);

  const Expr cell_x = column[0] + s.tap.x * across.dilation;
  const Expr cell_y = row[0] + s.tap.y * down.dilation;
  const Expr q = x(at.channel, unsafe_promise_clamped(cell_x, 0, across.cells - 1),
                   unsafe_promise_clamped(cell_y, 0, down.cells - 1), at.image);

  const bool is_max = reduction == Reduction::max;
  FuncRef total = s.totals(at.index);
  total = cast(is_max ? q.type() : rule.sum_type(), 0);
  total = combine(reduction, total, q);

  s.code = is_max ? select(rule.requantizes, rule.code(total, 1, 1),
                           clamp(total, rule.lowest, rule.highest))
                  : rule.code(total, Expr(row[1]) * column[1], Expr(row[2]) * column[2]);
  return s;
}

}  // namespace sylvite
