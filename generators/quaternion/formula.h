// What the quaternion operators compute, as in docs/quaternions.md. With c for (r, i, j, k),
//
//   x is (c, ci, ix, iy, n)      y is (c, co, ox, oy, n)      w is (c, ci, co, kx, ky)
//
// and tap (kx, ky) of the window at (ox, oy) lies on the pixel (ix, iy) of x, where
//
//   ix = ox * stride - before + kx, which is across.cell(ox, kx), and likewise down the image.
//
// Each array is a sum of Hamilton products of the other two. That product is bilinear, so the 16
// products of components are summed first, and then combined. The sums are doubles, which meet the
// error bounds of both precisions.
#pragma once

#include <Halide.h>

#include <array>
#include <vector>

#include "generators/window_axis.h"

namespace sylvite::quaternion {

using Halide::_;
using Halide::Expr;
using Halide::Func;
using Halide::ImageParam;
using Halide::RDom;
using Halide::Var;
using Axis = WindowAxis<Expr>;

/// Makes `image * factor` into any row of the manual's table. The factor is w, except in a weight
/// gradient, where it is y: conj(X) * Y is the conjugate of conj(Y) * X.
struct ProductForm {
  Expr factor_on_left, conjugate_factor, conjugate_result;
};

/// The four outer indices of the result that is being summed.
using Coordinates = std::array<Expr, 4>;

/// Which component of the image meets which of the factor.
inline const Var image_c{"image_c"}, factor_c{"factor_c"};

/// The two operands of each product in a sum over `r`.
struct Products {
  RDom r;
  Expr image, factor;
};

/// x, with zeros around it.
inline Func padded(const ImageParam& x, const Axis& down, const Axis& across) {
  const Var c("c"), ci("ci"), ix("ix"), iy("iy"), n("n");
  // 0 times a factor that is not finite must be NaN. LLVM would make it 0, even under strict_float,
  // if it could see that this is 0.
  const Expr zero = Halide::reinterpret<float>(across.cells >> 31);
  Func with_zeros("padded");
  with_zeros(c, ci, ix, iy, n) =
      select(across.has(ix) && down.has(iy),
             x(c, ci, clamp(ix, 0, across.cells - 1), clamp(iy, 0, down.cells - 1), n), zero);
  return with_zeros;
}

/// Y = X * W, summed over the window and CI.
inline Products convolution(const ImageParam& x, const ImageParam& w, const Axis& down,
                            const Axis& across, const Coordinates& at) {
  const auto& [co, ox, oy, n] = at;
  const RDom r(0, x.dim(1).extent(), 0, across.taps, 0, down.taps, "r");
  const Expr ci = r.x, kx = r.y, ky = r.z;
  const Expr ix = across.cell(ox, kx), iy = down.cell(oy, ky);
  return {r, padded(x, down, across)(image_c, ci, ix, iy, n), w(factor_c, ci, co, kx, ky)};
}

/// X = Y * W, summed over the windows on X, and CO. With conj(W), this is the input gradient.
inline Products transposed_convolution(const ImageParam& y, const ImageParam& w, const Axis& down,
                                       const Axis& across, const Coordinates& at) {
  const auto& [ci, ix, iy, n] = at;
  const auto most_windows = [](const Axis& a) {
    return min((a.taps - 1) / a.stride + 1, a.positions);
  };
  RDom r(0, y.dim(1).extent(), 0, most_windows(across), 0, most_windows(down), "r");
  const RangeOf<Expr> columns = across.positions_over(ix), rows = down.positions_over(iy);
  r.where(r.y < columns.count && r.z < rows.count);
  // The clamps change no index. They show Halide that all are in range.
  const Expr co = r.x;
  const Expr ox = clamp(columns.first + r.y, 0, across.positions - 1);
  const Expr oy = clamp(rows.first + r.z, 0, down.positions - 1);
  const Expr kx = clamp(ix - across.cell(ox, 0), 0, across.taps - 1);
  const Expr ky = clamp(iy - down.cell(oy, 0), 0, down.taps - 1);
  return {r, y(image_c, co, ox, oy, n), w(factor_c, ci, co, kx, ky)};
}

/// W = conj(X) * Y, summed over the batch and the image.
inline Products weight_gradient(const ImageParam& x, const ImageParam& y, const Axis& down,
                                const Axis& across, const Coordinates& at) {
  const auto& [ci, co, kx, ky] = at;
  const RDom r(0, across.positions, 0, down.positions, 0, y.dim(4).extent(), "r");
  const Expr ox = r.x, oy = r.y, n = r.z;
  const Expr ix = across.cell(ox, kx), iy = down.cell(oy, ky);
  return {r, padded(x, down, across)(image_c, ci, ix, iy, n), y(factor_c, co, ox, oy, n)};
}

inline Expr negated_if(const Expr& condition, const Expr& value) {
  return value * cast(value.type(), select(condition, -1, 1));
}

struct HamiltonSum {
  RDom r;
  Func sums{"sums"};      ///< (image_c, factor_c, ...)
  Func result{"result"};  ///< (c, ...)
};

/// `results` are the variables on which the coordinates depend.
inline HamiltonSum hamilton_sum(const Products& products, const ProductForm& form,
                                std::vector<Var> results) {
  HamiltonSum s{products.r};
  results.insert(results.begin(), {image_c, factor_c});
  s.sums(results) += Halide::cast<double>(products.image) * Halide::cast<double>(products.factor);

  const auto term = [&](int image, int factor) {
    const Expr sum = s.sums(image, factor, _);
    return factor == 0 ? sum : negated_if(form.conjugate_factor, sum);
  };
  // Component a of the quaternion on the left, times component b of that on the right.
  const auto p = [&](int a, int b) { return select(form.factor_on_left, term(b, a), term(a, b)); };
  const Expr r = p(0, 0) - p(1, 1) - p(2, 2) - p(3, 3);
  const Expr i = p(0, 1) + p(1, 0) + p(2, 3) - p(3, 2);
  const Expr j = p(0, 2) - p(1, 3) + p(2, 0) + p(3, 1);
  const Expr k = p(0, 3) + p(1, 2) - p(2, 1) + p(3, 0);
  const Var c("c");
  s.result(c, _) =
      Halide::cast<float>(negated_if(form.conjugate_result && c > 0, mux(c, {r, i, j, k})));
  return s;
}

}  // namespace sylvite::quaternion
