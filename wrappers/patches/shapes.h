// The shape of the patches of an image, and of the image of some patches. Both check their input.
#pragma once

#include <cstdint>
#include <span>

#include "schedules/patches/plan/form.h"
#include "wrappers/checks.h"
#include "wrappers/window.h"

namespace sylvite::patches {

inline Shape without_last(const Shape& shape, int count) {
  return Shape(std::span(shape.begin(), shape.end() - count));
}

inline void check_image(const Checks& checks, const char* name, const Shape& image, Form form) {
  if (image.size() < (merges_channels(form) ? 3 : 2) || image.size() > 4) {
    const char* with_channels =
        form == Form::nhwc ? "[N, H, W, C] or [H, W, C]" : "[N, C, H, W] or [C, H, W]";
    checks.fail(ErrorCode::bad_shape, name, " has shape ", to_string(image), " but must be ",
                merges_channels(form) ? with_channels : "[N, C, H, W], [C, H, W] or [H, W]");
  }
  checks.extents(name, image);
}

inline Shape patches_shape(const Checks& checks, const Shape& image, const Window& window,
                           Form form) {
  check_image(checks, "x", image, form);
  const Size2d places = window_positions(checks, window, size_of(image, form));
  int64_t length = window.size.y * window.size.x;
  if (merges_channels(form) && length <= max_extent) {
    length *= from_end(image, form == Form::nchw ? 3 : 1);
  }
  Shape shape = without_last(image, merges_channels(form) ? 3 : 2);
  shape.push_back(is_planar(form) ? length : places.y * places.x);
  shape.push_back(is_planar(form) ? places.y * places.x : length);
  checks.extents("out", shape);
  return shape;
}

inline const char* name_of_patches(Form form) {
  return merges_channels(form) ? "columns" : "patches";
}

inline Shape image_shape(const Checks& checks, const Shape& patches, Size2d size,
                         const Window& window, Form form) {
  const char* name = name_of_patches(form);
  const auto refuse = [&](const auto&... rule) {
    checks.fail(ErrorCode::bad_shape, name, " has shape ", to_string(patches), " but ", rule...);
  };
  if (const int most = merges_channels(form) ? 3 : 4; patches.size() < 2 || patches.size() > most) {
    refuse("must have from 2 to ", most, " axes");
  }
  checks.extents(name, patches);
  const Size2d places = window_positions(checks, window, size);
  const int taps_axis = is_planar(form) ? 2 : 1, windows_axis = 3 - taps_axis;
  const int64_t taps = window.size.y * window.size.x, length = from_end(patches, taps_axis);
  if (merges_channels(form) ? length % taps != 0 : length != taps) {
    refuse("axis ", patches.size() - taps_axis, " must be ",
           merges_channels(form) ? "a multiple of " : "", taps, " for a kernel size of ",
           to_string(Shape{window.size.y, window.size.x}));
  }
  if (from_end(patches, windows_axis) != places.y * places.x) {
    refuse("axis ", patches.size() - windows_axis, " must be ", places.y * places.x,
           ", as an image of ", to_string(Shape{size.y, size.x}), " has ", places.y, " by ",
           places.x, " windows");
  }
  Shape shape = without_last(patches, 2);
  if (form == Form::nchw) {
    shape.push_back(length / taps);
  }
  shape.push_back(size.y);
  shape.push_back(size.x);
  if (form == Form::nhwc) {
    shape.push_back(length / taps);
  }
  checks.extents("out", shape);
  return shape;
}

}  // namespace sylvite::patches
