// What the CPU and the GPU sides of the quaternion operators share. All views here are checked.
#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "runtime/call.h"
#include "schedules/plan/rounding.h"
#include "sylvite/quaternion.h"

namespace sylvite::quaternion {

/// What an operator computes, in terms of x, y and w: y from x, x from y, or w from both.
enum class Result : uint8_t { y, x, w };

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

struct Problem {
  Result result;
  Quaternions image, factor;
  MutableQuaternions out;
  Slides slides;
  Form form;

  [[nodiscard]] Quaternions x() const { return result == Result::x ? out : image; }
  [[nodiscard]] Quaternions y() const {
    if (result == Result::y) {
      return out;
    }
    return result == Result::x ? image : factor;
  }
  [[nodiscard]] Quaternions w() const { return result == Result::w ? out : factor; }
};

/// `out` is not empty, and no array is beyond max_gpu_quaternions.
void compute_on_gpu(runtime::Call& call, const Problem& problem, Precision precision,
                    const Context& context);

/// Calls `body(first, end, call)` on a few ranges of the pieces for each thread, so that each range
/// repays the working memory that it takes.
template <class Body>
void for_each_share(runtime::Call& call, int64_t pieces, const Body& body) {
  const int64_t tasks = call.threads() == 1 ? 1 : std::min<int64_t>(pieces, 4 * call.threads());
  call.for_each_task(tasks, [&](int64_t task, runtime::Call& inner) {
    body(pieces * task / tasks, pieces * (task + 1) / tasks, inner);
  });
}

template <class T>
constexpr auto by_type(auto for_float, auto for_double) {
  return std::is_same_v<T, float> ? for_float : for_double;
}

template <class T>
int64_t quaternions_in(const View<T, 5>& array) {
  return array.extent(0) * array.extent(1) * array.extent(2) * array.extent(3);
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

/// The same transposed convolution of stride 1, with the weights as its image and the batch as its
/// output channels. Each pixel then sums over the pixels of y rather than over the taps.
inline Problem with_roles_exchanged(const Problem& problem) {
  const auto& [result, y, w, out, slides, form] = problem;
  // The kernels never conjugate the image, but Y * conj(W) = conj(W * conj(Y)).
  const bool conjugates = form.conjugate_factor;
  return {result,
          channel_first(w),
          swapped(swapped(swapped(y, 0, 1), 1, 2), 2, 3),
          swapped(out, 0, 3),
          {{y.extent(1), 1, slides.y.before}, {y.extent(2), 1, slides.x.before}},
          {form.factor_on_left == conjugates, conjugates, conjugates}};
}

/// Whether that saves work, once the transposed convolution is split into phases of stride 1.
inline bool has_fewer_pixels_than_taps(const Problem& problem) {
  const auto& [y, x] = problem.slides;
  return 2 * problem.image.extent(1) * problem.image.extent(2) <=
         ceil_div(y.taps, y.stride) * ceil_div(x.taps, x.stride);
}

}  // namespace sylvite::quaternion
