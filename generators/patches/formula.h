// Cutting an image into patches (im2col), and adding them back (col2im). Along each axis,
//
//   cell(window, tap) = window * stride - padding before + tap * dilation
//
// The arrays are image(c, x, y, plane) and patches(c, kx, ky, ox, oy, plane), for tap (kx, ky) of
// window (ox, oy). `c` counts what lies side by side in a cell: the channels if they come last, and
// the parts of an element. `plane` counts all else. Layouts differ only in their strides.
//
// A volume is taken slice by slice. The taps along z that fall on a slice are its layers: each is a
// whole array of patches, and a fold adds them all. An image has one layer.
#pragma once

#include <Halide.h>

#include <cstdint>
#include <string>
#include <vector>

#include "generators/patches/arithmetic.h"
#include "generators/patches/halves.h"
#include "generators/window_axis.h"

namespace sylvite::formula {

using Axis = WindowAxis<Halide::Expr>;

/// Each tap of each window holds its cell, or `fill` in the padding.
inline Halide::Func unfold(const Halide::Func& image, const Axis& x, const Axis& y,
                           const Halide::Func& fill) {
  using namespace Halide;
  const Var c{"c"}, kx{"kx"}, ky{"ky"}, ox{"ox"}, oy{"oy"}, plane{"plane"};
  const Expr ix = x.cell(ox, kx), iy = y.cell(oy, ky);
  Func patches{"unfolded"};
  // A select loads both its values, so the padding reads the nearest cell.
  patches(c, kx, ky, ox, oy, plane) =
      select(x.has(ix) && y.has(iy),
             image(c, clamp(ix, 0, x.cells - 1), clamp(iy, 0, y.cells - 1), plane), fill(c));
  return patches;
}

/// The taps that fall on each cell of an axis, in increasing order. They solve
/// window * stride + tap * dilation = cell + before, so they are evenly spaced. Listing them, and
/// not trying every tap, keeps the time of a fold linear.
struct TapsOnCell {
  /// `common` is the greatest common divisor of the stride and the dilation, and `inverse` is that
  /// of stride / common, modulo dilation / common.
  TapsOnCell(const Axis& a, const Halide::Expr& common, const Halide::Expr& inverse,
             const std::string& name)
      : axis(a), tap_period(a.stride / common), window_period(a.dilation / common), found(name) {
    using namespace Halide;
    const Var cell{"cell"};
    const Expr padded = cell + a.before;
    const RangeOf<Expr> over = a.positions_over(cell);
    // The lowest tap belongs to the last window over the cell that has a tap on it.
    const Expr any_solution = cast<int64_t>(padded / common) * inverse;
    const Expr skipped = cast<int>((over.end() - 1 - any_solution) % window_period);
    const Expr window = max(over.end() - 1 - skipped, 0);
    found(cell) = {select(padded % common == 0, (over.count - skipped - 1) / window_period + 1, 0),
                   (padded - window * a.stride) / a.dilation};
  }

  [[nodiscard]] Halide::Expr most() const { return min(axis.taps, axis.positions); }
  [[nodiscard]] Halide::Expr count(const Halide::Expr& cell) const { return found(cell)[0]; }
  [[nodiscard]] Halide::Expr tap(const Halide::Expr& cell, const Halide::Expr& i) const {
    return found(cell)[1] + i * tap_period;
  }
  [[nodiscard]] Halide::Expr window(const Halide::Expr& cell, const Halide::Expr& i) const {
    return (cell - axis.cell(0, found(cell)[1])) / axis.stride - i * window_period;
  }

  Axis axis;
  Halide::Expr tap_period, window_period;
  Halide::Func found;  ///< (cell): how many there are, and the lowest.
};

struct Fold {
  Halide::Func across, down;  ///< TapsOnCell::found, for x and y.
  Halide::RDom terms;
  Halide::Func sums{"sums"};
  /// (word, c, x, y, plane). A widened sum of integers is several words of the elements' type.
  Halide::Func image{"folded"};
};

/// Each cell is the sum, or the mean, of the taps that fall on it, in increasing (layer, ky, kx)
/// order. `stored` is (c, kx, ky, ox, oy, plane, layer). For `flip`, see IntegerTerm.
inline Fold fold(Halide::Type element_type, const Halide::Func& stored, const TapsOnCell& across,
                 const TapsOnCell& down, const Halide::Expr& layers, const Halide::Expr& flip,
                 const Halide::Expr& average) {
  using namespace Halide;
  const Var word{"word"}, c{"c"}, x{"x"}, y{"y"}, plane{"plane"};
  const Func patches = loaded(element_type, stored);
  const Type type = patches.type();
  Fold s{across.found, down.found, RDom(0, across.most(), 0, down.most(), 0, layers, "term")};
  const RVar i = s.terms.x, j = s.terms.y;
  s.terms.where(i < across.count(x));
  s.terms.where(j < down.count(y));
  const Expr element = patches(c, across.tap(x, i), down.tap(y, j), across.window(x, i),
                               down.window(y, j), plane, s.terms.z);

  // The second sum, of upper halves, is for the mean of 64-bit integers.
  const Expr zero = cast(sum_type(type), 0), bias = select(average, cast<uint64_t>(0), flip);
  FuncRef sums = s.sums(c, x, y, plane);
  sums = {zero, zero};
  sums = {strict_float(sums[0] + term_of(element, {flip, bias})),
          type == UInt(64) ? sums[1] + term_of(element, {flip, bias, 32}) : zero};

  const Expr sum = type.is_float() ? Expr(sums[0]) : sums[0] >> cast<uint8_t>(word * type.bits());
  const Expr count = cast<float>(across.count(x) * down.count(y) * layers);
  s.image(word, c, x, y, plane) =
      to_stored(element_type, folded(type, type, sum, sums[1], count, flip, average));
  return s;
}

}  // namespace sylvite::formula
