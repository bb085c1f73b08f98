// formula.h for a block of windows and taps that the padding does not cut.
//
// There the cell is affine in the window and the tap, so the patches are a view of the image whose
// strides overlap. Every order of the patches is then the same copy between two views, and its
// adjoint is the same addition. schedules/patches/plan/geometry.h cuts a call into such blocks.
#pragma once

#include <Halide.h>

#include <vector>

#include "generators/patches/arithmetic.h"

namespace sylvite {

/// out = windows, where `windows` is a view of an image.
inline void define_gather(const Halide::Func& out, const Halide::Func& windows) {
  const std::vector<Halide::Var> index = {Halide::Var("run"), Halide::Var("i"), Halide::Var("j"),
                                          Halide::Var("k"), Halide::Var("l")};
  out(index) = windows(index);
}

/// sums += patches, where `sums` is a view of an image. If `lengthened`, only the first `terms` of
/// each run count. The others add +0, which changes no sum that started from +0.
inline void define_scatter(const Halide::Func& sums, const Halide::Func& patches,
                           const IntegerTerm& integer, const Halide::Expr& lengthened,
                           const Halide::Expr& terms) {
  using namespace Halide;
  const std::vector<Var> index = {Var("run"), Var("i"), Var("j"), Var("k"), Var("l")};
  const Expr term = select(lengthened && index[0] >= terms, 0, term_of(patches(index), integer));
  sums(index) = undef(sum_type(patches.type()));
  sums(index) = strict_float(sums(index) + term);
}

}  // namespace sylvite
