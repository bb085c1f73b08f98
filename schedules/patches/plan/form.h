// Which axes the arrays of each patch operator have.
#pragma once

#include <cstdint>

#include "sylvite/view.h"
#include "sylvite/window.h"

namespace sylvite::patches {

/// The orders of the patches. See sylvite/patches.h for the letters.
enum class Form : uint8_t {
  nchw,     ///< [N, C * K, L]
  nhwc,     ///< [N, L, K * C]
  columns,  ///< [N, C, L, K]
  rows,     ///< [N, C, K, L]
};

inline bool merges_channels(Form form) { return form == Form::nchw || form == Form::nhwc; }
inline bool is_planar(Form form) { return form == Form::nchw || form == Form::rows; }

/// Counts from the last axis, which is 1. An axis that is absent has one position.
inline int64_t from_end(const Shape& extents, int axis) {
  return axis <= extents.size() ? extents[extents.size() - axis] : 1;
}

inline Size2d size_of(const Shape& image, Form form) {
  const int skipped = form == Form::nhwc ? 1 : 0;
  return {from_end(image, 2 + skipped), from_end(image, 1 + skipped)};
}

}  // namespace sylvite::patches
