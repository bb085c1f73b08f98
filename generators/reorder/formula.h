// permute: axis i of the output is axis axes[i] of the input, as numpy.transpose orders them.
//
//   out[j_0, ..., j_n] = x[k_0, ..., k_n]    where k_axes[i] = j_i
#pragma once

#include <Halide.h>

#include <numeric>
#include <string>
#include <vector>

namespace sylvite {

inline Halide::Func permuted(const Halide::Func& x, const std::vector<int>& axes) {
  std::vector<Halide::Var> j;
  std::vector<Halide::Expr> k(axes.size());
  for (const int axis : axes) {
    k[axis] = j.emplace_back("j" + std::to_string(j.size()));
  }
  Halide::Func out{"permuted"};
  out(j) = x(k);
  return out;
}

/// Halide fixes `axes` when it compiles, but reads strides with each call. So one kernel serves
/// every permutation if its caller lists the input's axes in the output's order. With the bytes of
/// an element as one more axis, it also serves every type.
inline Halide::Func permuted_by_strides(const Halide::Func& x) {
  std::vector<int> axes(x.dimensions());
  std::iota(axes.begin(), axes.end(), 0);
  return permuted(x, axes);
}

}  // namespace sylvite
