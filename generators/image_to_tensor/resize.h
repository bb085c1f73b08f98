// The formula of image_to_tensor for a frame that is resized, or whose pixels are not bytes:
//
//   v   = the rows and then the columns of the image, blended; or `fill` beside a letterbox
//   out = (v * scale - mean[c]) / std[c]
//
// Each step is rounded to float32. generators/resample/formula.h has the blends, and layout.h their
// weights.
#pragma once

#include <Halide.h>

#include <cstdint>

#include "generators/common.h"
#include "generators/image_to_tensor/layout.h"
#include "generators/resample/formula.h"

namespace sylvite {

/// Kernels read int16 as uint16, with a `flip` of the sign bit. It is 0 for other types.
inline Halide::Func pixel_values(const Halide::Func& image, const Halide::Expr& flip) {
  using namespace Halide;
  Func values{"pixel_values"};
  values(_) =
      cast<float>(image.type() == UInt(16) ? (cast<int>(image(_)) ^ flip) - flip : Expr(image(_)));
  return values;
}

inline Halide::Expr normalized_value(const Halide::Expr& value, const Halide::Expr& scale,
                                     const Halide::Expr& mean, const Halide::Expr& deviation) {
  return Halide::strict_float((unfused(value * scale) - mean) / deviation);
}

/// One axis of the tensor, in which the resized image starts at `offset`.
struct PlacedAxis {
  Halide::Expr cells, positions, offset;

  [[nodiscard]] Halide::Expr has(const Halide::Expr& index) const {
    return index - offset >= 0 && index - offset < positions;
  }

  /// Works out the weights as it goes. Beside the image, it repeats the edge.
  [[nodiscard]] Halide::Func resized(const Halide::Func& image, resample::Axis along,
                                     bool antialias) const {
    using namespace Halide;
    const Var index{"index"}, tap{"tap"};
    const ResizedAxis<Expr> axis{cast<int64_t>(cells), cast<int64_t>(positions)};
    const Expr position = cast<int64_t>(clamp(index - offset, 0, positions - 1));
    const auto table = [&](const Expr& entry) {
      Func entries;
      entries(index) = entry;
      return entries;
    };
    const auto quotient = [](const Expr& part, const Expr& whole) {
      return strict_float(cast<float>(part) / cast<float>(whole));
    };
    if (!antialias) {
      const auto [first, second, past_first] = axis.pair(position);
      return blended(image, along,
                     {cells, table(cast<int>(first)), table(cast<int>(second)),
                      table(quotient(past_first, axis.cell_size()))},
                     unfused);
    }
    const auto [first, end, total] = axis.triangle(position);
    Func weight{"weight"};
    weight(tap, index) = quotient(axis.height(position, first + tap), total);
    return filtered(image, along,
                    {cells, cast<int>(axis.most_taps()), table(cast<int>(first)),
                     table(cast<int>(end - first)), weight},
                    unfused);
  }
};

}  // namespace sylvite
