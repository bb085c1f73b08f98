// Small pieces that every generator needs.
#pragma once

#include <Halide.h>

#include <cstdint>

namespace sylvite {

inline Halide::Expr ceil_div(const Halide::Expr& value, const Halide::Expr& divisor) {
  return (value + divisor - 1) / divisor;
}

/// Clamps an index that cannot be negative and is seldom past `last`.
inline Halide::Expr at_most(const Halide::Expr& index, const Halide::Expr& last) {
  return Halide::unsafe_promise_clamped(Halide::min(Halide::likely(index), last), 0, last);
}

/// A float32 product that no addition can absorb, as the PTX back end lets one do even under
/// strict_float. The detour through an integer changes only the payload of one NaN.
inline Halide::Expr unfused(const Halide::Expr& product) {
  using namespace Halide;
  return reinterpret<float>(min(reinterpret<uint32_t>(product), Expr(UINT32_MAX - 1)));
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
