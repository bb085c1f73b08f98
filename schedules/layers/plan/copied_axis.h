// The copy of an image, with its padding, in which a FloatConv finds every tap at a fixed offset.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "schedules/plan/window.h"
#include "sylvite/layers.h"

namespace sylvite::layers {

/// The rows or the columns of the copy. They are those of the padded image or, if the axis is
/// compact, just the taps of each window in turn.
struct CopiedAxis : WindowAxis<int64_t> {
  /// Cells that are neighbours both in the image and in the copy. Those in none are padding.
  struct Segment {
    int64_t from, to, count;
  };

  int64_t after = 0;
  bool is_compact = false;

  [[nodiscard]] int64_t extent() const {
    return is_compact ? positions * taps : before + cells + after;
  }

  /// Where a tap of a window is in the copy.
  [[nodiscard]] int64_t place(int64_t position, int64_t tap) const {
    return is_compact ? position * taps + tap : before + cell(position, tap);
  }

  [[nodiscard]] std::vector<Segment> segments() const {
    if (!is_compact) {
      return {{0, before, cells}};
    }
    std::vector<Segment> found;
    for (int64_t to = 0; to < extent(); ++to) {
      const int64_t from = cell(to / taps, to % taps);
      if (!has(from)) {
        continue;
      }
      if (found.empty() || found.back().from + found.back().count != from ||
          found.back().to + found.back().count != to) {
        found.push_back({from, to, 0});
      }
      ++found.back().count;
    }
    return found;
  }
};

inline Window window_of(const Shape& weights, const ConvOptions& options) {
  return {{weights[1], weights[2]}, options.stride, options.dilation, options.padding};
}

/// Down, then across, for a checked window that fits an `image` [H, W, C]. Whole rows are copied
/// faster, so axes are compact only if most of the copy would be padding that no window reads. That
/// keeps the time linear in the work.
inline std::array<CopiedAxis, 2> copied_axes(const Shape& image, const Window& window) {
  const auto [top, left, bottom, right] = window.padding;
  const Size2d size = dilated_size(window);
  const auto [y, x] = window_axes(window, {image[0], image[1]},
                                  {(top + image[0] + bottom - size.y) / window.stride.y + 1,
                                   (left + image[1] + right - size.x) / window.stride.x + 1});
  const std::array whole = {CopiedAxis{y, window.padding.bottom},
                            CopiedAxis{x, window.padding.right}};
  std::array<CopiedAxis, 2> least = whole;
  for (CopiedAxis& axis : least) {
    axis.is_compact = axis.positions * axis.taps < axis.extent();
  }
  const auto area = [](const auto& axes) { return axes[0].extent() * axes[1].extent(); };
  return area(whole) / 2 > image[0] * image[1] + area(least) ? least : whole;
}

}  // namespace sylvite::layers
