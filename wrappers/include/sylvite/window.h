// The geometry of a window that slides over an image. Along each axis, tap t of output position o
// reads the input at o * stride - padding before + t * dilation, and there are
//
//   (image + padding before + padding after - dilation * (size - 1) - 1) / stride + 1
//
// output positions, rounded down.
#pragma once

#include <cstdint>

namespace sylvite {

/// A number for each axis of an image: `3` for both, or `{y, x}`.
struct Size2d {
  constexpr Size2d(int64_t both) : y(both), x(both) {}
  constexpr Size2d(int64_t along_y, int64_t along_x) : y(along_y), x(along_x) {}

  friend constexpr bool operator==(Size2d, Size2d) = default;

  int64_t y, x;
};

/// The cells added around an image: `1` on all sides, `{y, x}`, or `{top, left, bottom, right}`.
struct Padding {
  constexpr Padding(int64_t all) : Padding(all, all) {}
  constexpr Padding(int64_t y, int64_t x) : Padding(y, x, y, x) {}
  constexpr Padding(int64_t above, int64_t on_left, int64_t below, int64_t on_right)
      : top(above), left(on_left), bottom(below), right(on_right) {}

  friend constexpr bool operator==(Padding, Padding) = default;

  int64_t top, left, bottom, right;
};

/// For example `{.size = 3, .stride = 2, .padding = 1}` or `{.size = {1, 1024}, .stride = 256}`.
/// Size, stride and dilation are at least 1, and padding at least 0. None of them, nor the padded
/// image, may exceed max_extent.
struct Window {
  Size2d size = 0;  ///< The number of taps. It must be given.
  Size2d stride = 1;
  Size2d dilation = 1;
  Padding padding = 0;

  friend constexpr bool operator==(const Window&, const Window&) = default;
};

}  // namespace sylvite
