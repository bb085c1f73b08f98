// image_to_tensor: interleaved bytes to normalised planes of floats.
//
//   out[n, c, y, x] = (image[n, y, x, source(c)] * scale - mean[c]) / std[c]
//
// The product, the difference and the quotient are each rounded to float32.
#pragma once

#include <Halide.h>

namespace sylvite {

struct Normalization {
  /// The scale is the sum of two floats of 16 significant bits each. Their products with a byte are
  /// exact, so its product with the whole scale is rounded only once.
  Halide::Expr scale_high, scale_low;
  Halide::Func mean, deviation;  ///< (c), in the output's order.

  [[nodiscard]] Halide::Expr centred(const Halide::Expr& byte, const Halide::Expr& c) const {
    const Halide::Expr v = Halide::cast<float>(byte);
    return Halide::strict_float(v * scale_high + v * scale_low - mean(c));
  }

  [[nodiscard]] Halide::Expr normalized(const Halide::Expr& byte, const Halide::Expr& c) const {
    return Halide::strict_float(centred(byte, c) / deviation(c));
  }
};

/// swap_rb exchanges channels 0 and 2. The clamp only tells Halide that both exist.
inline Halide::Expr source_channel(const Halide::Expr& c, const Halide::Expr& channels,
                                   const Halide::Expr& swap_rb) {
  return Halide::clamp(Halide::select(swap_rb && c < 3, 2 - c, c), 0, channels - 1);
}

/// (x, y, c, n), from image(c, x, y, n).
inline Halide::Func tensor_of(const Halide::Func& image, const Halide::Expr& channels,
                              const Normalization& rule, const Halide::Expr& swap_rb) {
  const Halide::Var x{"x"}, y{"y"}, c{"c"}, n{"n"};
  Halide::Func out{"tensor"};
  out(x, y, c, n) = rule.normalized(image(source_channel(c, channels, swap_rb), x, y, n), c);
  return out;
}

}  // namespace sylvite
