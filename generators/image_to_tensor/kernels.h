// What the tuned kernels add to the formula.
#pragma once

#include <Halide.h>

#include "generators/image_to_tensor/formula.h"

namespace sylvite {

/// Element (x, c, y) of the output, from image(c, x, y). `divide` is false only if every deviation
/// is 1, which lets a schedule leave the division out.
inline Halide::Expr tensor_value(const Halide::Func& image, int channels, const Normalization& rule,
                                 const Halide::Expr& swap_rb, const Halide::Expr& divide,
                                 const Halide::Var& x, const Halide::Var& c, const Halide::Var& y) {
  const Halide::Expr byte = image(channels < 3 ? c : source_channel(c, channels, swap_rb), x, y);
  return Halide::select(divide, rule.normalized(byte, c), rule.centred(byte, c));
}

}  // namespace sylvite
