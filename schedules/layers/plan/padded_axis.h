// The copy of an image, with its padding, in which a FloatConv finds every tap at a fixed offset.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "sylvite/view.h"
#include "sylvite/window.h"

namespace sylvite::layers {

/// The rows or the columns of the copy. They are those of the padded image or, if the axis is
/// compact, just the taps of each window in turn.
struct PaddedAxis {
  /// Cells that are neighbours both in the image and in the copy. Those in no run are padding.
  struct Run {
    int64_t from, to, count;
  };

  int64_t image, before, after;
  int64_t windows, taps, stride, dilation;
  bool is_compact = false;

  [[nodiscard]] int64_t extent() const {
    return is_compact ? windows * taps : before + image + after;
  }
  [[nodiscard]] int64_t window_start(int64_t window) const {
    return window * (is_compact ? taps : stride);
  }
  [[nodiscard]] int64_t tap_offset(int64_t tap) const { return tap * (is_compact ? 1 : dilation); }

  [[nodiscard]] std::vector<Run> runs() const {
    if (!is_compact) {
      return {{0, before, image}};
    }
    std::vector<Run> runs;
    for (int64_t to = 0; to < extent(); ++to) {
      const int64_t from = to / taps * stride + to % taps * dilation - before;
      if (from < 0 || from >= image) {
        continue;
      }
      if (runs.empty() || runs.back().from + runs.back().count != from ||
          runs.back().to + runs.back().count != to) {
        runs.push_back({from, to, 0});
      }
      ++runs.back().count;
    }
    return runs;
  }
};

/// Down, then across, for a checked window that has `positions` in an `image` [H, W, C]. Whole rows
/// are copied faster, so axes are compact only if most of the copy would be padding that no window
/// reads.
inline std::array<PaddedAxis, 2> padded_axes(const Shape& image, const Window& window,
                                             Size2d positions) {
  const auto& [size, stride, dilation, padding] = window;
  const std::array<PaddedAxis, 2> whole = {
      {{image[0], padding.top, padding.bottom, positions.y, size.y, stride.y, dilation.y},
       {image[1], padding.left, padding.right, positions.x, size.x, stride.x, dilation.x}}};
  std::array<PaddedAxis, 2> least = whole;
  for (PaddedAxis& axis : least) {
    axis.is_compact = axis.windows * axis.taps < axis.extent();
  }
  const auto area = [](const auto& axes) { return axes[0].extent() * axes[1].extent(); };
  return area(whole) / 2 > image[0] * image[1] + area(least) ? least : whole;
}

}  // namespace sylvite::layers
