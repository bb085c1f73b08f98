// An array of images as a matrix, with a row for each pixel and a column for each channel.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <utility>

#include "generators/cache_layout.h"
#include "schedules/plan/scratch.h"
#include "schedules/quaternion/plan/lookahead.h"
#include "schedules/quaternion/plan/pixel_spacing.h"

namespace sylvite::quaternion {

/// [row][column][c]
template <class T>
using QuaternionMatrix = View<T, 3>;

/// One row of pixels.
template <class T>
View<T, 5> as_image(const QuaternionMatrix<T>& matrix) {
  return {matrix.data(),
          {1, 1, matrix.extent(0), matrix.extent(1), 4},
          {0, 0, matrix.stride(0), matrix.stride(1), 1}};
}

inline void copy_matrix(QuaternionMatrix<const float> from, QuaternionMatrix<float> to) {
  if (to.extent(0) > to.extent(1)) {  // A short inner loop would spend its time starting.
    from = swapped(from, 0, 1);
    to = swapped(to, 0, 1);
  }
  for (int64_t i = 0; i < to.extent(0); ++i) {
    for (int64_t j = 0; j < to.extent(1); ++j) {
      std::memcpy(&to(i, j, 0), &from(i, j, 0), quaternion_bytes);
    }
  }
}

/// Whether a kernel can step from each pixel to the next.
inline bool is_matrix(const Quaternions& array) {
  const PixelSpacing runs(array);
  return runs.is_one_run && std::in_range<int32_t>(runs.stride);
}

/// One thread's access to its blocks. They pass through a copy if the pixels are not evenly spaced.
template <class T>
class PixelMatrix {
 public:
  /// No block has more than `most_quaternions`.
  PixelMatrix(const View<T, 5>& array, int64_t most_quaternions)
      : array_(array),
        step_(PixelSpacing(array).stride),
        is_copied_(!is_matrix(array)),
        copy_(is_copied_ ? 4 * most_quaternions : 0) {}

  /// Where a block lies, or its copy.
  [[nodiscard]] QuaternionMatrix<T> place(Range pixels, Range channels) {
    if (is_copied_) {
      return {copy_.data(), {pixels.count, channels.count, 4}};
    }
    return {&array_(0, 0, 0, channels.first, 0) + pixels.first * step_,
            {pixels.count, channels.count, 4},
            {step_, array_.stride(3), 1}};
  }

  [[nodiscard]] QuaternionMatrix<T> load(Range pixels, Range channels) {
    for_each_line(pixels, channels,
                  [](const auto& line, const auto& copy) { copy_matrix(line, copy); });
    return place(pixels, channels);
  }

  /// Tiles stride across wide pixels, which the CPU does not foresee. Narrow ones, and those that
  /// pass through a copy, are read in order.
  void announce(Lookahead& lookahead, Range pixels, Range channels) {
    if (!is_copied_ && array_.extent(3) * quaternion_bytes > line_bytes) {
      lookahead.add(as_image(place(pixels, channels)));
    }
  }

  /// After its place has been written.
  void store(Range pixels, Range channels) {
    for_each_line(pixels, channels,
                  [](const auto& line, const auto& copy) { copy_matrix(copy, line); });
  }

 private:
  /// Calls `visit` with the block's part of each row of an image, and its copy, if there is one.
  void for_each_line(Range pixels, Range channels, const auto& visit) {
    if (!is_copied_) {
      return;
    }
    const View<T, 5> some = sliced(array_, 3, channels);
    const int64_t height = some.extent(1), width = some.extent(2);
    const auto [first, count] = pixels;
    for (int64_t done = 0, line = first / width, x = first % width; done < count; ++line, x = 0) {
      const QuaternionMatrix<float> copy(copy_.data() + 4 * done * some.extent(3),
                                         {std::min(width - x, count - done), some.extent(3), 4});
      visit(QuaternionMatrix<T>(&some(line / height, line % height, x, 0, 0), copy.extents(),
                                {some.stride(2), some.stride(3), 1}),
            copy);
      done += copy.extent(0);
    }
  }

  View<T, 5> array_;
  int64_t step_;  ///< From one pixel to the next.
  bool is_copied_;
  Scratch<float> copy_;
};

}  // namespace sylvite::quaternion
