// Interleaved bytes to normalised planes of floats.
#pragma once

#include <Halide.h>

namespace sylvite {

/// The scale is the sum of two floats of 16 significant bits each. Their products with a byte are
/// exact, so its product with the whole scale is rounded only once.
struct SplitScale {
  Halide::Expr high, low;
};

struct Normalization {
  SplitScale scale;
  Halide::Func mean, deviation;  ///< (c), in the output's order.
  Halide::Expr divide;           ///< False only if every deviation is 1.
};

/// Element (x, c, y) of the output, from image(c, x, y).
inline Halide::Expr tensor_value(const Halide::Func& image, const Normalization& rule, int channels,
                                 const Halide::Expr& swap_rb, const Halide::Var& x,
                                 const Halide::Var& c, const Halide::Var& y) {
  using namespace Halide;
  const Expr source = channels < 3 ? c : clamp(select(swap_rb && c < 3, 2 - c, c), 0, channels - 1);
  const Expr v = cast<float>(image(source, x, y));
  const Expr centred = strict_float(v * rule.scale.high + v * rule.scale.low - rule.mean(c));
  return select(rule.divide, strict_float(centred / rule.deviation(c)), centred);
}

}  // namespace sylvite
