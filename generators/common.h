// Small pieces that every generator needs.
#pragma once

#include <Halide.h>

namespace sylvite {

inline Halide::Expr ceil_div(const Halide::Expr& value, const Halide::Expr& divisor) {
  return (value + divisor - 1) / divisor;
}

/// Clamps an index that cannot be negative and is seldom past `last`.
inline Halide::Expr at_most(const Halide::Expr& index, const Halide::Expr& last) {
  return Halide::unsafe_promise_clamped(Halide::min(Halide::likely(index), last), 0, last);
}

/// Promises that every index starts at 0, which lets the simplifier see that tiles are aligned.
template <class... Buffers>
void start_at_zero(Buffers&... buffers) {
  const auto constrain = [](auto& buffer) {
    for (int d = 0; d < buffer.dimensions(); ++d) {
      buffer.dim(d).set_min(0);
    }
  };
  (constrain(buffers), ...);
}

}  // namespace sylvite
