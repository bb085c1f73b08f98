// Parts and rearrangements of arrays of quaternions, and plain passes over them.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <span>
#include <type_traits>
#include <utility>

#include "schedules/plan/loop_nest.h"
#include "schedules/plan/tiling.h"
#include "schedules/quaternion/plan.h"

namespace sylvite::quaternion {

template <class T>
constexpr auto by_type(auto for_float, auto for_double) {
  return std::is_same_v<T, float> ? for_float : for_double;
}

/// Images, rows and columns.
using Pixels = std::array<int64_t, 3>;

constexpr int64_t count_of(const Pixels& pixels) { return pixels[0] * pixels[1] * pixels[2]; }

template <class T>
Pixels pixels_of(const View<T, 5>& array) {
  return {array.extent(0), array.extent(1), array.extent(2)};
}

template <class T, int Rank>
View<T, Rank> sliced(const View<T, Rank>& view, int axis, Range range) {
  return view.slice(axis, range.first, range.count);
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

/// Weights as [CI][KH][KW][CO].
template <class T>
View<T, 5> channel_first(const View<T, 5>& weights) {
  return swapped(swapped(swapped(weights, 2, 3), 1, 2), 0, 1);
}

/// The loops over the floats of an array. The innermost is a run of adjacent ones.
inline LoopNest<5> loops_of(const Quaternions& array) {
  LoopNest<5> loops;
  for (int axis = 4; axis >= 0; --axis) {
    loops.add({array.extent(axis), array.stride(axis)}, max_elements);
  }
  return loops;
}

template <class T>
void for_each_run(const View<T, 5>& array, const auto& visit) {
  const LoopNest<5> loops = loops_of(array);
  const Loop inner = loops.or_single(1);
  for (int64_t step = 0, steps = loops.steps(2); step < steps; ++step) {
    T* const first = array.data() + loops.offsets_at(step, 2).in;
    for (int64_t run = 0; run < inner.extent; ++run) {
      visit(std::span(first + run * inner.in, loops[0].extent));
    }
  }
}

inline void clear_on_cpu(Call& call, const MutableQuaternions& out) {
  const int axis = out.extent(0) > out.extent(1) ? 0 : 1;
  for_each_share(call, out.extent(axis), [&](Range share, Call&) {
    for_each_run(sliced(out, axis, share),
                 [](std::span<float> run) { std::ranges::fill(run, 0.0F); });
  });
}

inline bool are_finite(const Quaternions& array) {
  int spoiled = 0;  // With a bool, or an early exit, the loop would not be vectorized.
  for_each_run(array, [&](std::span<const float> run) {
    for (const float value : run) {
      spoiled |= std::isfinite(value) ? 0 : 1;
    }
  });
  return spoiled == 0;
}

}  // namespace sylvite::quaternion
