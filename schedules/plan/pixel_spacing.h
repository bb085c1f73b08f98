// Images as a kernel that takes a matrix sees them, with a row for each pixel.
#pragma once

#include <cstdint>

#include "sylvite/view.h"

namespace sylvite {

/// The longest runs of evenly spaced pixels in an array whose first axes are images, rows and
/// columns: a row, an image, or all of them.
struct PixelSpacing {
  template <class T, int Rank>
  explicit PixelSpacing(const View<T, Rank>& images) {
    for (int axis = 2; axis >= 0 && is_one_run; --axis) {
      if (images.extent(axis) != 1) {
        stride = length == 1 ? images.stride(axis) : stride;
        is_one_run = images.stride(axis) == length * stride;
        length *= is_one_run ? images.extent(axis) : 1;
      }
    }
  }

  int64_t length = 1, stride = 0;
  bool is_one_run = true;
};

}  // namespace sylvite
