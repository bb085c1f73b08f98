// A layer from floats to floats, of which lowering and the executor need to know only the shapes.
#pragma once

#include <functional>
#include <string>

#include "sylvite/context.h"
#include "sylvite/layers.h"
#include "wrappers/checks.h"

namespace sylvite::network {

/// Arrays [N, H, W, C], where a vector is one pixel. Pixels are evenly spaced, from one row or
/// image to the next too, but may be further apart than their channels. `b` is empty if the layer
/// has no second input. `out` overlaps neither.
struct Operands {
  FloatImages a, b;
  View<float, 4> out;
  const Context& context;
};

/// The pixels of such an array, as the rows of a matrix.
template <class T>
View<T, 2> rows_of(const View<T, 4>& images) {
  const auto [count, height, width, channels] = images.extents();
  return {images.data(), {count * height * width, channels}, {images.stride(2), 1}};
}

/// Shapes are [C] or [H, W, C], and that of an absent input has no axes. They can change between
/// the calls of a network, so a rule keeps none.
struct Rule {
  /// It allocates nothing, and any threads may call it at once.
  using Run = std::function<void(const Operands&)>;

  std::string text;  ///< For Network::layers.
  /// The shape of the result. It refuses inputs that do not fit.
  std::function<Shape(const Checks&, const Shape& a, const Shape& b)> shape;
  std::function<Run(const Shape& a, const Shape& b, const Shape& out)> prepare;
  /// Whether `b` is wanted only for its shape. It is then empty in Operands.
  bool only_measures_b = false;
  /// Whether each pixel of the result depends only on that pixel of its one input. Run may then get
  /// only some of the rows.
  bool is_by_pixel = false;
};

}  // namespace sylvite::network
