// What shapes.h does for images, for volumes.
#pragma once

#include <algorithm>
#include <cstdint>

#include "schedules/patches/plan/form.h"
#include "sylvite/patches.h"
#include "wrappers/checks.h"
#include "wrappers/patches/shapes.h"

namespace sylvite::patches {

inline Shape as_shape(Size3d size) { return {size.z, size.y, size.x}; }

/// The product, or just more than any axis can hold. No factor is above max_extent.
inline int64_t capped_product(const Shape& factors) {
  int64_t product = 1;
  for (const int64_t factor : factors) {
    product = std::min(product * factor, max_extent + 1);
  }
  return product;
}

/// The size of a volume whose shape it checks.
inline Size3d check_volume(const Checks& checks, const char* name, const Shape& volume, Form form) {
  if (volume.size() != 4 && volume.size() != 5) {
    checks.fail(
        ErrorCode::bad_shape, name, " has shape ", to_string(volume), " but must be ",
        form == Form::nhwc ? "[N, D, H, W, C] or [D, H, W, C]" : "[N, C, D, H, W] or [C, D, H, W]",
        " for a kernel size of three numbers");
  }
  checks.extents(name, volume);
  const Size2d slice = size_of(volume, form);
  return {from_end(volume, form == Form::nhwc ? 4 : 3), slice.y, slice.x};
}

/// The number of places for the window along each axis. Checks it, and that it fits.
inline Shape volume_positions(const Checks& checks, const Window3d& window, Size3d volume) {
  const auto check_range = [&](const char* name, int64_t least, const Shape& values) {
    for (const int64_t value : values) {
      if (value < least || value > max_extent) {
        checks.fail(value < least ? ErrorCode::bad_value : ErrorCode::too_large, name, " is ",
                    to_string(values), " but each must be from ", least, " to ", max_extent);
      }
    }
    return values;
  };
  const Shape taps = check_range("kernel size", 1, as_shape(window.size));
  const Shape stride = check_range("stride", 1, as_shape(window.stride));
  const Shape dilation = check_range("dilation", 1, as_shape(window.dilation));
  const auto [before, after] = window.padding;
  const Shape padding =
      check_range("padding", 0, {before.z, before.y, before.x, after.z, after.y, after.x});
  Shape padded = check_range("volume size", 0, as_shape(volume)), span = taps, places = taps;
  for (int axis = 0; axis < 3; ++axis) {
    padded[axis] += padding[axis] + padding[axis + 3];
    span[axis] = (taps[axis] - 1) * dilation[axis] + 1;
    places[axis] = (padded[axis] - span[axis]) / stride[axis] + 1;
  }
  check_range("padded volume size", 0, padded);
  if (span[0] > padded[0] || span[1] > padded[1] || span[2] > padded[2]) {
    checks.fail(ErrorCode::bad_shape, "the kernel spans ", to_string(span),
                " cells but must fit in the padded volume of ", to_string(padded));
  }
  return places;
}

inline Shape patches_shape(const Checks& checks, const Shape& volume, const Window3d& window,
                           Form form) {
  const Size3d size = check_volume(checks, "x", volume, form);
  const Shape places = volume_positions(checks, window, size);
  const int64_t windows = capped_product(places);
  const int64_t length = capped_product(
      {window.size.z, window.size.y, window.size.x, from_end(volume, form == Form::nhwc ? 1 : 4)});
  if (std::max({windows, length, capped_product(as_shape(window.size))}) > max_extent) {
    checks.fail(ErrorCode::too_large, "x of shape ", to_string(volume), " has ", to_string(places),
                " windows of ", to_string(as_shape(window.size)),
                " cells, but each axis of out must have at most ", max_extent, " elements");
  }
  Shape shape = without_last(volume, 4);
  shape.push_back(is_planar(form) ? length : windows);
  shape.push_back(is_planar(form) ? windows : length);
  checks.extents("out", shape);
  return shape;
}

inline Shape image_shape(const Checks& checks, const Shape& columns, Size3d size,
                         const Window3d& window, Form form) {
  const auto refuse = [&](const auto&... rule) {
    checks.fail(ErrorCode::bad_shape, "columns has shape ", to_string(columns), " but ", rule...);
  };
  if (columns.size() != 2 && columns.size() != 3) {
    refuse("must have from 2 to 3 axes");
  }
  checks.extents("columns", columns);
  const Shape places = volume_positions(checks, window, size);
  const int taps_axis = is_planar(form) ? 2 : 1, windows_axis = 3 - taps_axis;
  const int64_t taps = capped_product(as_shape(window.size)), length = from_end(columns, taps_axis);
  if (length % taps != 0 || taps > max_extent) {
    refuse("axis ", columns.size() - taps_axis,
           " must be a multiple of the product of the kernel size, ",
           to_string(as_shape(window.size)));
  }
  if (from_end(columns, windows_axis) != capped_product(places)) {
    refuse("axis ", columns.size() - windows_axis, " must be the product of ", to_string(places),
           ", the windows of a volume of ", to_string(as_shape(size)));
  }
  Shape shape = without_last(columns, 2);
  for (const int64_t extent : form == Form::nchw ? Shape{length / taps, size.z, size.y, size.x}
                                                 : Shape{size.z, size.y, size.x, length / taps}) {
    shape.push_back(extent);
  }
  checks.extents("out", shape);
  return shape;
}

}  // namespace sylvite::patches
