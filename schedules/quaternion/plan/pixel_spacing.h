// Images as a kernel that takes a matrix sees them, with a row for each pixel.
#pragma once

#include <cstdint>

#include "schedules/plan/loop_nest.h"
#include "sylvite/view.h"

namespace sylvite {

/// The longest runs of evenly spaced pixels in an array whose first axes are images, rows and
/// columns: a row, an image, or all of them.
struct PixelSpacing {
  template <class T, int Rank>
  explicit PixelSpacing(const View<T, Rank>& images) {
    LoopNest<3> loops;
    for (int axis = 2; axis >= 0; --axis) {
      loops.add({images.extent(axis), images.stride(axis)}, INT64_MAX);
    }
    length = loops.or_single(0).extent;
    stride = loops.or_single(0).in;
    is_one_run = loops.size() <= 1;
  }

  int64_t length = 1, stride = 0;
  bool is_one_run = true;
};

}  // namespace sylvite
