// The output step: all that a network does to each element after a convolution or another layer.
// Arrays are (channel, row), with a row for each pixel.
#pragma once

#include <Halide.h>

#include <cstdint>
#include <functional>

#include "generators/output_step/layout.h"

namespace sylvite {

/// It is never fused with the next, because a sign would turn a last bit into another prediction.
/// A NaN `x` passes through.
inline Halide::Expr rounded_step(Arithmetic step, const Halide::Expr& x,
                                 const Halide::Expr& operand) {
  using namespace Halide;
  switch (step) {
    case Arithmetic::offset:
    case Arithmetic::add_first:
    case Arithmetic::add_second:
      return strict_float(x + operand);
    case Arithmetic::divide:
      return strict_float(x / operand);
    case Arithmetic::prelu:
      return strict_float(select(x <= 0, x * operand, x));
    case Arithmetic::at_least:
      return strict_float(select(x < operand, operand, x));
    case Arithmetic::at_most:
      return strict_float(select(x > operand, operand, x));
    default:
      return strict_float(x * operand);
  }
}

/// Takes `values` through `steps`, a list of Arithmetic. The i-th has `operand(its kind, i)`.
inline void take_output_steps(
    Halide::Func& values, const Halide::ImageParam& steps,
    const std::function<Halide::Expr(Arithmetic, Halide::Expr)>& operand) {
  using namespace Halide;
  const std::vector<Var> at = values.args();
  // A schedule unrolls the kinds into branches, so the operands of other kinds need not exist.
  RDom r(0, arithmetic_kinds, 0, steps.width(), "step");
  r.where(steps(r.y) == cast<uint8_t>(r.x));
  Expr next = values(at);
  for (int kind = 0; kind < arithmetic_kinds; ++kind) {
    const auto step = static_cast<Arithmetic>(kind);
    next = select(r.x == kind, rounded_step(step, values(at), operand(step, r.y)), next);
  }
  values(at) = next;
}

}  // namespace sylvite
