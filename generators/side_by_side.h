// How an algorithm states a word of answers to one test.
#pragma once

#include <Halide.h>

#include <functional>
#include <vector>

namespace sylvite {

/// The values at `count` consecutive positions as one vector, which consecutive loads become. A
/// test of it, reinterpreted as a word, compiles to a compare and a mask move; a sum of shifted
/// bits does not.
inline Halide::Expr side_by_side(int count, const std::function<Halide::Expr(int)>& value) {
  std::vector<Halide::Expr> values(count);
  for (int i = 0; i < count; ++i) {
    values[i] = value(i);
  }
  return Halide::Internal::Shuffle::make_concat(values);
}

}  // namespace sylvite
