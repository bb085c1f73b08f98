// resample: each pixel of the result comes from the rows and columns that tables name.
//
//   picked[n, y, x, c]  = image[n, row[y], column[x], c], or a fill where either is negative
//   blended[n, y, x, c] = a + (b - a) * weight, of two pixels a and b along one axis
//   filtered[n, y, x, c] = the sum of pixel * weight, over a run of pixels along one axis
//
// Blending the columns and then the rows is bilinear interpolation. Every step is rounded to float.
#pragma once

#include <Halide.h>

#include <cstdint>
#include <vector>

namespace sylvite::resample {

/// The dimensions of an image (c, x, y, n).
enum class Axis : uint8_t { x = 1, y = 2 };

/// For each position along an axis of the result, the `first` of the input's `cells` that it reads.
/// A blend also has a `second`, and that one's `weight`.
struct Sources {
  Halide::Expr cells;
  Halide::Func first, second = Halide::Func(), weight = Halide::Func();
};

/// The same for a filter, which reads `count` cells from the `first`. `weight` is (tap, position).
struct Filter {
  Halide::Expr cells, most_taps;
  Halide::Func first, count, weight;
};

/// What is done with a product before it is added. A GPU needs `unfused`.
using Product = Halide::Expr (*)(const Halide::Expr&);
inline Halide::Expr as_it_is(const Halide::Expr& product) { return product; }

inline std::vector<Halide::Var> image_indices() {
  return {Halide::Var("c"), Halide::Var("x"), Halide::Var("y"), Halide::Var("n")};
}

/// The element of `image` at `index`, moved along one axis to one of its `cells`.
inline Halide::Expr moved(const Halide::Func& image, const std::vector<Halide::Var>& index,
                          Axis axis, const Halide::Expr& cell, const Halide::Expr& cells) {
  std::vector<Halide::Expr> source(index.begin(), index.end());
  source[static_cast<size_t>(axis)] = Halide::unsafe_promise_clamped(cell, 0, cells - 1);
  return image(source);
}

/// With no `fill`, no source is negative.
inline Halide::Func picked(const Halide::Func& image, Axis axis, const Sources& sources,
                           const Halide::Expr& fill = {}) {
  const std::vector<Halide::Var> index = image_indices();
  const Halide::Expr cell = sources.first(index[static_cast<size_t>(axis)]);
  Halide::Func result(axis == Axis::x ? "picked_columns" : "picked_rows");
  result(index) = fill.defined() ? select(cell < 0, fill,
                                          moved(image, index, axis, max(cell, 0), sources.cells))
                                 : moved(image, index, axis, cell, sources.cells);
  return result;
}

inline Halide::Expr blend(const Halide::Expr& a, const Halide::Expr& b, const Halide::Expr& weight,
                          Product product = as_it_is) {
  return Halide::strict_float(a + product((b - a) * weight));
}

inline Halide::Func blended(const Halide::Func& image, Axis axis, const Sources& sources,
                            Product product = as_it_is) {
  const std::vector<Halide::Var> index = image_indices();
  const Halide::Var& at = index[static_cast<size_t>(axis)];
  const auto from = [&](const Halide::Func& cell) {
    return Halide::cast<float>(moved(image, index, axis, cell(at), sources.cells));
  };
  const Halide::Expr a = from(sources.first), b = from(sources.second);
  Halide::Func result(axis == Axis::x ? "blended_columns" : "blended_rows");
  result(index) = blend(a, b, sources.weight(at), product);
  return result;
}

inline Halide::Func filtered(const Halide::Func& image, Axis axis, const Filter& filter,
                             Product product = as_it_is) {
  const std::vector<Halide::Var> index = image_indices();
  const Halide::Var& at = index[static_cast<size_t>(axis)];
  Halide::RDom tap(0, filter.most_taps, axis == Axis::x ? "column_tap" : "row_tap");
  tap.where(tap < filter.count(at));
  const Halide::Expr pixel = moved(image, index, axis, filter.first(at) + tap, filter.cells);
  Halide::Func sum(axis == Axis::x ? "filtered_columns" : "filtered_rows");
  sum(index) = 0.0F;
  sum(index) = Halide::strict_float(sum(index) + product(pixel * filter.weight(tap, at)));
  return sum;
}

}  // namespace sylvite::resample
