#pragma once

#include <cstdint>
#include <span>

namespace sylvite::reference {

/// Where in x the element at `index` of the output of permute comes from.
inline int64_t permute_source(std::span<const int64_t> index, std::span<const int64_t> axes,
                              std::span<const int64_t> x_strides) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) {
    offset += index[axis] * x_strides[axes[axis]];
  }
  return offset;
}

}  // namespace sylvite::reference
