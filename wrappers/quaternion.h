// What the CPU and the GPU sides of the quaternion operators share. All views here are checked.
#pragma once

#include <cstdint>

#include "sylvite/quaternion.h"

namespace sylvite::quaternion {

/// Every operator sums products of an image, over which the window slides, and another factor.
struct Form {
  bool factor_on_left = false, conjugate_factor = false, conjugate_result = false;
};

/// A window along one axis: tap t of position p lies at p * stride - before + t.
struct Slide {
  int64_t taps, stride, before;
};

struct Slides {
  Slide y, x;

  [[nodiscard]] int64_t taps() const { return y.taps * x.taps; }
};

constexpr int64_t ceil_div(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

/// The `count` positions of `axis` from `first` on, `step` apart.
template <class T, int Rank>
View<T, Rank> stepped(const View<T, Rank>& view, int axis, int64_t first, int64_t count,
                      int64_t step) {
  const View<T, Rank> part = view.slice(axis, first, count);
  auto strides = part.strides();
  strides[axis] = count > 1 ? strides[axis] * step : 0;
  return {part.data(), part.extents(), strides, part.memory()};
}

template <class T, int Rank>
View<T, Rank> swapped(const View<T, Rank>& view, int first, int second) {
  auto extents = view.extents();
  auto strides = view.strides();
  std::swap(extents[first], extents[second]);
  std::swap(strides[first], strides[second]);
  return {view.data(), extents, strides, view.memory()};
}

}  // namespace sylvite::quaternion
