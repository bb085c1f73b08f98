// Max and average pooling of floats.
#pragma once

#include <Halide.h>

#include <limits>

namespace sylvite {

/// One axis of a pooling window. An average counts the cells from `counted_first` up to
/// `counted_end`, which include the padding or not.
struct PoolAxis {
  Halide::Expr extent, size, stride, before, counted_first, counted_end;

  [[nodiscard]] Halide::Expr start(const Halide::Expr& position) const {
    return position * stride - before;
  }
  [[nodiscard]] Halide::Expr counted(const Halide::Expr& position) const {
    return Halide::min(start(position) + size, counted_end) -
           Halide::max(start(position), counted_first);
  }
};

struct FloatPoolStages {
  Halide::Var c{"c"}, x{"x"}, y{"y"}, n{"n"};
  Halide::RDom cell;
  Halide::Func reduced{"reduced"}, result{"pooled"};
};

/// With `is_inside`, a row has at least pooled_together windows, and none reaches past a side.
inline FloatPoolStages float_pool(const Halide::Func& image, const PoolAxis& across,
                                  const PoolAxis& down, const Halide::Expr& is_inside,
                                  bool average) {
  using namespace Halide;
  FloatPoolStages s;
  const auto& [c, x, y, n, cell, reduced, result] = s;
  s.cell = RDom(0, across.size, 0, down.size, "cell");
  const Expr column = across.start(x) + cell.x, row = down.start(y) + cell.y;
  s.cell.where(row >= 0 && row < down.extent);
  s.cell.where(is_inside || (column >= 0 && column < across.extent));
  const Expr value = image(c, unsafe_promise_clamped(column, 0, across.extent - 1),
                           unsafe_promise_clamped(row, 0, down.extent - 1), n);
  reduced(c, x, y, n) = average ? 0.0F : -std::numeric_limits<float>::infinity();
  const Expr so_far = reduced(c, x, y, n);
  reduced(c, x, y, n) =
      strict_float(average ? so_far + value : select(value > so_far, value, so_far));
  const Expr divisor = cast<float>(across.counted(x) * down.counted(y));
  result(c, x, y, n) = average ? strict_float(so_far / divisor) : so_far;
  return s;
}

}  // namespace sylvite
