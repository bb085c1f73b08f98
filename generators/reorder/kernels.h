// Copies that change the order of the elements. Their schedules are all that makes them differ.
#pragma once

#include <Halide.h>

namespace sylvite {

/// Exchanges the first two dimensions of a batch of matrices.
inline Halide::Func transposed(const Halide::Func& in) {
  const Halide::Var x{"x"}, y{"y"}, z{"z"};
  Halide::Func out{"transposed"};
  out(x, y, z) = in(y, x, z);
  return out;
}

/// A batch of matrices whose elements are runs of bytes.
inline Halide::Func copied(const Halide::Func& in) {
  const Halide::Var byte{"byte"}, x{"x"}, y{"y"}, z{"z"};
  Halide::Func out{"copied"};
  out(byte, x, y, z) = in(byte, x, y, z);
  return out;
}

}  // namespace sylvite
