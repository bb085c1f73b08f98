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
      return strict_float(select(x > 0, x, x * operand));
    case Arithmetic::at_least:
      return strict_float(select(x < operand, operand, x));
    case Arithmetic::at_most:
      return strict_float(select(x > operand, operand, x));
    default:
      return strict_float(x * operand);
  }
}

/// Applies to `values` each slot whose bit is set in `wanted`. `constants(i)` is the operand of the
/// i-th of those that take one, and `computed(step)` that of any other.
inline void take_output_steps(Halide::Func& values, const Halide::Expr& wanted,
                              const std::function<Halide::Expr(Halide::Expr)>& constants,
                              const std::function<Halide::Expr(Arithmetic)>& computed) {
  using namespace Halide;
  const std::vector<Var> at = values.args();
  uint32_t slot = 1, with_constants = 0;
  for (const Arithmetic step : output_slots) {
    const Expr operand = takes_constants(step)
                             ? constants(cast<int32_t>(popcount(wanted & Expr(with_constants))))
                             : computed(step);
    // Unlike a select, this skips the work, and its operand need not exist.
    RDom once(0, 1, "once");
    once.where((wanted & Expr(slot)) != 0);
    values(at) = select(once == 0, rounded_step(step, values(at), operand), values(at));
    with_constants |= takes_constants(step) ? slot : 0;
    slot <<= 1;
  }
}

}  // namespace sylvite
