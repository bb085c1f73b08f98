// An array of images as a matrix, with a row for each pixel and a column for each channel.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <utility>
#include <vector>

#include "generators/cache_layout.h"
#include "schedules/plan/pixel_spacing.h"
#include "schedules/quaternion/plan/lookahead.h"
#include "schedules/quaternion/plan/tiles.h"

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
  PixelMatrix(const View<T, 5>& array, const Blocks& pixels, const Blocks& channels)
      : array_(array), pixels_(pixels), channels_(channels), step_(PixelSpacing(array).stride) {
    if (!is_matrix(array)) {
      copy_.resize(4 * pixels.size * channels.size);
    }
  }

  /// Where a block lies, or its copy.
  [[nodiscard]] QuaternionMatrix<T> place(int64_t pixel_block, int64_t channel_block) {
    if (!copy_.empty()) {
      return {copy_.data(), {pixels_.size_of(pixel_block), channels_.size_of(channel_block), 4}};
    }
    const QuaternionMatrix<T> whole(array_.data(), {pixels_.total, channels_.total, 4},
                                    {step_, array_.stride(3), 1});
    return channels_.of(pixels_.of(whole, 0, pixel_block), 1, channel_block);
  }

  [[nodiscard]] QuaternionMatrix<T> load(int64_t pixel_block, int64_t channel_block) {
    for_each_line(pixel_block, channel_block,
                  [](const auto& line, const auto& copy) { copy_matrix(line, copy); });
    return place(pixel_block, channel_block);
  }

  /// Tiles stride across wide pixels, which the CPU does not foresee. Narrow ones, and those that
  /// pass through a copy, are read in order.
  void announce(Lookahead& lookahead, int64_t pixel_block, int64_t channel_block) {
    if (copy_.empty() && channels_.total * quaternion_bytes > line_bytes) {
      lookahead.add(as_image(place(pixel_block, channel_block)));
    }
  }

  /// After its place has been written.
  void store(int64_t pixel_block, int64_t channel_block) {
    for_each_line(pixel_block, channel_block,
                  [](const auto& line, const auto& copy) { copy_matrix(copy, line); });
  }

 private:
  /// Calls `visit` with the block's part of each row of an image, and its copy, if there is one.
  void for_each_line(int64_t pixel_block, int64_t channel_block, const auto& visit) {
    if (copy_.empty()) {
      return;
    }
    const View<T, 5> some = channels_.of(array_, 3, channel_block);
    const int64_t height = some.extent(1), width = some.extent(2);
    const int64_t first = pixel_block * pixels_.size, count = pixels_.size_of(pixel_block);
    for (int64_t done = 0, line = first / width, x = first % width; done < count; ++line, x = 0) {
      const QuaternionMatrix<float> copy(&copy_[4 * done * some.extent(3)],
                                         {std::min(width - x, count - done), some.extent(3), 4});
      visit(QuaternionMatrix<T>(&some(line / height, line % height, x, 0, 0), copy.extents(),
                                {some.stride(2), some.stride(3), 1}),
            copy);
      done += copy.extent(0);
    }
  }

  View<T, 5> array_;
  Blocks pixels_, channels_;
  int64_t step_;  ///< From one pixel to the next.
  std::vector<float> copy_;
};

}  // namespace sylvite::quaternion
