// Max and average pooling of floats.
#pragma once

#include <Halide.h>

#include <limits>

#include "generators/layers/layout.h"

namespace sylvite {

/// The factor of an average's divisor along one axis.
inline Halide::Expr cells_counted(const CountedAxis<Halide::Expr>& axis,
                                  const Halide::Expr& position) {
  const Halide::Expr start = axis.cell(position, 0);
  return min(start + axis.taps, axis.counted.end()) - max(start, axis.counted.first);
}

/// The first select is one instruction, which keeps a NaN `so_far` but drops a NaN `value`. Ones in
/// every bit bring that back; a second select would be merged with the first into slower code.
inline Halide::Expr greatest_or_nan(const Halide::Expr& so_far, const Halide::Expr& value) {
  using namespace Halide;
  const Expr greater = strict_float(select(value > so_far, value, so_far));
  const Expr ones_if_nan = -cast<int32_t>(is_nan(strict_float(value)));
  return reinterpret<float>(reinterpret<int32_t>(greater) | ones_if_nan);
}

struct FloatPoolStages {
  Halide::Var c{"c"}, member{"member"}, x{"x"}, y{"y"}, n{"n"};
  Halide::RDom cell;
  Halide::Func reduced{"reduced"}, result{"pooled"};
};

/// Pools image(c, member, x, y, n) over x and y. Members are images too, but lie close together.
inline FloatPoolStages float_pool(const Halide::Func& image,
                                  const CountedAxis<Halide::Expr>& across,
                                  const CountedAxis<Halide::Expr>& down, bool average,
                                  Halide::Type accumulator) {
  using namespace Halide;
  FloatPoolStages s;
  const auto& [c, member, x, y, n, cell, reduced, result] = s;
  s.cell = RDom(0, across.taps, 0, down.taps, "cell");
  const Expr column = across.cell(x, cell.x), row = down.cell(y, cell.y);
  s.cell.where(down.has(row));
  s.cell.where(across.has(column));
  const Expr value =
      cast(accumulator, image(c, member, unsafe_promise_clamped(column, 0, across.cells - 1),
                              unsafe_promise_clamped(row, 0, down.cells - 1), n));
  reduced(c, member, x, y, n) =
      cast(accumulator, average ? 0.0F : -std::numeric_limits<float>::infinity());
  const Expr so_far = reduced(c, member, x, y, n);
  reduced(c, member, x, y, n) =
      average ? strict_float(so_far + value) : greatest_or_nan(so_far, value);
  const Expr divisor = cast(accumulator, cells_counted(across, x) * cells_counted(down, y));
  result(c, member, x, y, n) = average ? strict_float(cast<float>(so_far / divisor)) : so_far;
  return s;
}

}  // namespace sylvite
