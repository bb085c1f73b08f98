// The checks and the size arithmetic of every operator that slides a window.
#pragma once

#include <algorithm>
#include <cstdint>

#include "schedules/plan/window.h"
#include "sylvite/view.h"
#include "sylvite/window.h"
#include "wrappers/checks.h"

namespace sylvite {

/// Each number of the window and the extents of the padded image are in range. After this they
/// all fit in 32 bits, and no product of two of them overflows 64.
inline void check_window(const Checks& checks, const Window& window, Size2d image) {
  const auto check_range = [&](const char* name, int64_t least, auto... values) {
    for (const int64_t value : {values...}) {
      if (value < least || value > max_extent) {
        checks.fail(value < least ? ErrorCode::bad_value : ErrorCode::too_large, name, " is ",
                    to_string(Shape{values...}), " but each must be from ", least, " to ",
                    max_extent);
      }
    }
  };
  const auto [top, left, bottom, right] = window.padding;
  check_range("kernel size", /*least=*/1, window.size.y, window.size.x);
  check_range("stride", /*least=*/1, window.stride.y, window.stride.x);
  check_range("dilation", /*least=*/1, window.dilation.y, window.dilation.x);
  check_range("padding", /*least=*/0, top, left, bottom, right);
  check_range("image size", /*least=*/0, image.y, image.x);
  check_range("padded image size", /*least=*/0, top + image.y + bottom, left + image.x + right);
}

/// How far a checked window can slide in the padded image. Negative where it does not fit.
constexpr Size2d window_travel(const Window& window, Size2d image) {
  const auto [top, left, bottom, right] = window.padding;
  const Size2d size = dilated_size(window);
  return {top + image.y + bottom - size.y, left + image.x + right - size.x};
}

/// The number of places for the window along each axis. Checks it, and that it fits.
inline Size2d window_positions(const Checks& checks, const Window& window, Size2d image) {
  check_window(checks, window, image);
  const Size2d travel = window_travel(window, image);
  if (travel.y < 0 || travel.x < 0) {
    const Size2d size = dilated_size(window);
    checks.fail(ErrorCode::bad_shape, "the kernel spans ", to_string(Shape{size.y, size.x}),
                " cells but must fit in the padded image of ",
                to_string(Shape{size.y + travel.y, size.x + travel.x}));
  }
  return {travel.y / window.stride.y + 1, travel.x / window.stride.x + 1};
}

/// The same for a pool, whose windows must each hold a cell of the image. With `ceil_mode` the last
/// may overhang.
inline Size2d pool_positions(const Checks& checks, const Window& window, Size2d image,
                             bool ceil_mode) {
  check_window(checks, window, image);
  const Size2d size = dilated_size(window), travel = window_travel(window, image);
  const char* name = size == window.size ? "kernel size " : "dilated kernel size ";
  const auto [top, left, bottom, right] = window.padding;
  if (std::max(top, bottom) >= size.y || std::max(left, right) >= size.x) {
    checks.fail(ErrorCode::bad_value, "padding is ", to_string(Shape{top, left, bottom, right}),
                " but must be smaller than the ", name, to_string(Shape{size.y, size.x}));
  }
  const auto along = [&](int64_t Size2d::* axis, int64_t before) {
    const int64_t stride = window.stride.*axis;
    const int64_t reach = travel.*axis + (ceil_mode ? stride - 1 : 0);
    if (reach < 0) {
      checks.fail(ErrorCode::bad_shape, name, "is ", to_string(Shape{size.y, size.x}),
                  " but must fit in the padded image of ",
                  to_string(Shape{size.y + travel.y, size.x + travel.x}),
                  ceil_mode ? ", or overhang it by less than the stride" : "");
    }
    const int64_t last = reach / stride;
    return last * stride < image.*axis + before ? last + 1 : last;
  };
  return {along(&Size2d::y, top), along(&Size2d::x, left)};
}

}  // namespace sylvite
