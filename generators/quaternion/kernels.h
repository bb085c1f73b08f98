// The Hamilton product in eight multiplications, for the tuned kernels. formula.h takes sixteen.
//
// With H the 4x4 Hadamard transform, H(H(v) . H(w)) / 4 is the product that quaternions would have
// if every sign in their table were +. Call it u. Four more products repair the signs:
//
//   v * w = (2 v0 w0 - u0,  u1 - 2 v3 w2,  u2 - 2 v1 w3,  u3 - 2 v2 w1)
//   w * v = (2 v0 w0 - u0,  u1 - 2 v2 w3,  u2 - 2 v3 w1,  u3 - 2 v1 w2)
//
// So each factor is lifted to eight terms, H(v) and v, the terms are multiplied pairwise, and the
// products are lowered to a quaternion. Lowering is linear, so a whole sum of products is lowered
// once. A term is indexed (c, half): half 0 is the transform, and half 1 the plain components.
#pragma once

#include <Halide.h>

#include <string>
#include <vector>

#include "generators/quaternion/formula.h"

namespace sylvite {

/// A map of each quaternion, or of its terms, on its own.
struct QuaternionMap {
  explicit QuaternionMap(const std::string& name = "map") : result(name) {}

  Halide::Var c{"c"}, half{"half"};
  /// What a schedule should keep in registers. The first index of each is c.
  std::vector<Halide::Func> steps;
  Halide::Func result;
};

namespace quaternion {

inline Halide::Func add_step(QuaternionMap& map, const std::string& name,
                             const Halide::Expr& value) {
  Halide::Func step(name);
  step(map.c, _) = value;
  return map.steps.emplace_back(step);
}

/// In the formulas above, v(c) meets w(partner(c)), and repairs the component whose partner is c.
inline Halide::Expr partner_index(const Halide::Expr& c, bool w_on_left) {
  return w_on_left ? Halide::mux(c, {0, 2, 3, 1}) : Halide::mux(c, {0, 3, 1, 2});
}

inline Halide::Expr partner(QuaternionMap& map, const Halide::Func& f,
                            const Halide::Expr& w_on_left) {
  // Two shuffles of one vector in one step would crash Halide 21's Arm back end.
  const Halide::Func left = add_step(map, "left", f(partner_index(map.c, true), _));
  const Halide::Func right = add_step(map, "right", f(partner_index(map.c, false), _));
  return Halide::select(w_on_left, left(map.c, _), right(map.c, _));
}

/// Two rounds of butterflies. The lanes are listed because with c % 2 in an index, Halide would
/// split the vector in two and rejoin it.
inline Halide::Expr hadamard(QuaternionMap& map, const Halide::Func& v) {
  const Halide::Var& c = map.c;
  const Halide::Func pairs = add_step(
      map, "pairs", v(Halide::mux(c, {1, 0, 3, 2}), _) + negated_if(c == 1 || c == 3, v(c, _)));
  return pairs(Halide::mux(c, {2, 3, 0, 1}), _) + negated_if(c >= 2, pairs(c, _));
}

/// The sign of each component of u in the product, or in its conjugate.
inline Halide::Expr sign_of_u(QuaternionMap& map, Halide::Type type,
                              const Halide::Expr& conjugate) {
  return negated_if(map.c == 0 || conjugate, Halide::cast(type, 1));
}

inline Halide::Func add_factor(QuaternionMap& map, const Halide::Func& factor, Halide::Type type,
                               const Halide::Expr& conjugate) {
  return add_step(map, "w",
                  negated_if(conjugate && map.c > 0, Halide::cast(type, factor(map.c, _))));
}

inline void join_halves(QuaternionMap& map, const Halide::Expr& transform,
                        const Halide::Expr& plain) {
  const Halide::Func first = add_step(map, "transform", transform);
  const Halide::Func second = add_step(map, "plain", plain);
  map.result(map.c, map.half, _) = Halide::select(map.half == 0, first(map.c, _), second(map.c, _));
}

}  // namespace quaternion

/// The terms of v(c, ...), the factor that a window slides over. They serve every form of product.
inline QuaternionMap lift_image(const Halide::Func& image, Halide::Type type) {
  using namespace quaternion;
  QuaternionMap map("image_terms");
  const Halide::Func v = add_step(map, "v", Halide::cast(type, image(map.c, _)));
  join_halves(map, hadamard(map, v), v(map.c, _));
  return map;
}

/// The terms of the other factor, w(c, ...) or its conjugate.
inline QuaternionMap lift_factor(const Halide::Func& factor, Halide::Type type,
                                 const Halide::Expr& on_left, const Halide::Expr& conjugate) {
  using namespace quaternion;
  QuaternionMap map("factor_terms");
  const Halide::Func w = add_factor(map, factor, type, conjugate);
  join_halves(map, hadamard(map, w), partner(map, w, on_left));
  return map;
}

/// The quaternion, or its conjugate, that sums(c, half, ...) of products of terms stand for.
inline QuaternionMap lower_sums(const Halide::Func& sums, Halide::Type type,
                                const Halide::Expr& factor_on_left, const Halide::Expr& conjugate) {
  using namespace quaternion;
  QuaternionMap map("lowered");
  const Halide::Var& c = map.c;
  const Halide::Func transform = add_step(map, "transform_sums", sums(c, 0, _));
  const Halide::Func plain = add_step(map, "plain_sums", sums(c, 1, _));
  const Halide::Expr sign = sign_of_u(map, sums.type(), conjugate);
  map.result(c, _) = Halide::cast(type, hadamard(map, transform) * (sign * 0.25F) -
                                            partner(map, plain, factor_on_left) * (sign * 2));
  return map;
}

// Where sums are short, lowering them costs more than lifting their factors. Aligned terms are
// permuted and scaled when they are lifted, so that each plain product is the repair itself.

inline QuaternionMap lift_aligned_image(const Halide::Func& image, Halide::Type type,
                                        const Halide::Expr& factor_on_left) {
  using namespace quaternion;
  QuaternionMap map("image_terms");
  const Halide::Func v = add_step(map, "v", Halide::cast(type, image(map.c, _)));
  join_halves(map, hadamard(map, v), partner(map, v, factor_on_left));
  return map;
}

inline QuaternionMap lift_aligned_factor(const Halide::Func& factor, Halide::Type type,
                                         const Halide::Expr& on_left, const Halide::Expr& conjugate,
                                         const Halide::Expr& conjugate_result) {
  using namespace quaternion;
  QuaternionMap map("factor_terms");
  const Halide::Func w = add_factor(map, factor, type, conjugate);
  // A partner's partner is the partner on the other side.
  join_halves(map, hadamard(map, w),
              partner(map, w, !on_left) * (sign_of_u(map, type, conjugate_result) * -2));
  return map;
}

/// What sums(c, ...) of products of transforms add to the sums of aligned plain products.
inline QuaternionMap lower_transform(const Halide::Func& sums, const Halide::Expr& conjugate) {
  using namespace quaternion;
  QuaternionMap map("lowered");
  map.result(map.c, _) = hadamard(map, sums) * (sign_of_u(map, sums.type(), conjugate) * 0.25F);
  return map;
}

/// Where sums are shorter still, the plain 16 products are quickest. The result, (c, j, ...), is
/// what v(j) is multiplied by in component c: the term of u, with its sign repaired.
inline QuaternionMap expand_factor(const Halide::Func& factor, Halide::Type type,
                                   const Halide::Expr& on_left, const Halide::Expr& conjugate,
                                   const Halide::Expr& conjugate_result) {
  using namespace quaternion;
  QuaternionMap map("blocks");
  const Halide::Var &c = map.c, j("j");
  const Halide::Func w = add_factor(map, factor, type, conjugate);
  const auto term = [&](int i) -> Halide::Expr {
    return add_step(map, "term", w(Halide::mux(c, {i, i ^ 1, i ^ 2, i ^ 3}), _))(c, _);
  };
  const Halide::Expr term_of_u = Halide::mux(j, {term(0), term(1), term(2), term(3)});
  const Halide::Expr is_repaired =
      j == Halide::select(on_left, partner_index(c, true), partner_index(c, false));
  map.result(c, j, _) = term_of_u * negated_if(is_repaired, sign_of_u(map, type, conjugate_result));
  return map;
}

/// Each operator is one real matrix product for each term.
struct TermProduct {
  Halide::Var term{"term"}, column{"column"}, row{"row"};
  Halide::RDom depth;
  Halide::Func sums{"sums"};  ///< (term, column, row, ...)
};

/// The two terms are functions of the indices of `product`, whose `depth` has been set.
inline void sum_products(TermProduct& product, const Halide::Expr& image_term,
                         const Halide::Expr& factor_term) {
  product.sums(product.term, product.column, product.row, Halide::_) += image_term * factor_term;
}

}  // namespace sylvite
