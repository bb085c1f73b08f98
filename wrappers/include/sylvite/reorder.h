// Copies that change the order of an array's axes. Elements of every type move bit for bit.
//
// Unlike other operators, these take an input with any strides, the last one included.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "sylvite/context.h"
#include "sylvite/view.h"

namespace sylvite {

/// The shape of the output of permute: axis i has the extent x[axes[i]].
Shape permute_shape(const Shape& x, const Shape& axes);

/// Copies `x` so that axis i of `out` is its axis axes[i], as numpy.transpose orders them. `axes`
/// names each axis once, negative from the end. `out` has the type of `x`, and must not overlap it.
void permute(const AnyConstView& x, const AnyView& out, const Shape& axes,
             const Context& context = {});

/// The shape of the output of reorder.
Shape reorder_shape(const Shape& x, std::string_view source, std::string_view target);

/// As permute, with a letter for each axis: reorder(x, out, "NCHW", "NHWC"). The letters are the
/// caller's choice, and their case matters. `target` has those of `source`, each once.
void reorder(const AnyConstView& x, const AnyView& out, std::string_view source,
             std::string_view target, const Context& context = {});

/// A view with strides as the Arm Compute Library gives them: those of the three outer axes, where
/// 0 means the extent of the next axis times its stride. In any other view, 0 broadcasts.
template <class T>
View<T, 4> acl_view(T* data, const std::array<int64_t, 4>& extents,
                    const std::array<int64_t, 3>& outer_strides = {}) {
  std::array<int64_t, 4> strides = {outer_strides[0], outer_strides[1], outer_strides[2], 1};
  for (int axis = 2; axis >= 0; --axis) {
    if (strides[axis] == 0) {
      // Values past the limits wrap here, and operators refuse them.
      strides[axis] = static_cast<int64_t>(static_cast<uint64_t>(extents[axis + 1]) *
                                           static_cast<uint64_t>(strides[axis + 1]));
    }
  }
  return {data, extents, strides};
}

}  // namespace sylvite
