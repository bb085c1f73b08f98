// Gathers the patches of one tile of a binary convolution, in the order of FilterLayout.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <utility>

#include "generators/binary_conv/layout.h"
#include "schedules/binary_conv/plan.h"
#include "schedules/binary_conv/plan/channels.h"

namespace sylvite {

using Corners = std::array<int32_t, rectangle_corners>;

inline constexpr int64_t max_tile_patches = 128;

/// The patches of consecutive output pixels. Those of one pixel's pooling window are consecutive.
struct PatchTile {
  const BitImages& x;
  const FilterLayout& filters;
  WindowAxes axes;
  Size2d out_size, pool;
  Range pixels;

  /// The patches are patch_pitch() words apart.
  void gather(int64_t set, uint32_t* patches, Corners* corners) const {
    const Channels channels{filters.first_channel(set), filters.set_channels};
    Windows windows;  // NOLINT(*-member-init): its arrays are written first.
    locate(patches, corners, windows);
    if (windows.inside_count > 0) {
      gather_inside(channels, std::span(windows.inside).first(windows.inside_count));
    }
    if (windows.border_count > 0) {
      gather_at_border(channels, std::span(windows.border).first(windows.border_count));
    }
  }

 private:
  static bool contains(int64_t first, int64_t count, int64_t index) {
    return static_cast<uint64_t>(index - first) < static_cast<uint64_t>(count);
  }

  /// A window that lies wholly in the image.
  struct Inside {
    const uint32_t* origin;
    uint8_t* patch;
  };

  /// A window that meets the padding. Its addresses may lie outside the image, so they are numbers.
  struct AtBorder {
    uintptr_t origin;
    uint8_t* patch;
    /// The taps in the image. As Ranges, they would all be zeroed for each tile.
    int64_t first_row, rows, first_column, columns;
    uintptr_t source;  ///< Of the tap being gathered.
  };

  struct Windows {
    std::array<Inside, max_tile_patches> inside;
    std::array<AtBorder, max_tile_patches> border;
    size_t inside_count = 0, border_count = 0;
  };

  /// The bytes from one pixel to another. They wrap if that is far outside the image.
  [[nodiscard]] uintptr_t distance(int64_t rows, int64_t columns) const {
    return (static_cast<uintptr_t>(rows) * x.stride(1) +
            static_cast<uintptr_t>(columns) * x.stride(2)) *
           word_bytes;
  }

  /// Lists the windows a row of pixels and a cell of the pool at a time.
  void locate(uint32_t* patches, Corners* corners, Windows& windows) const {
    const Range inner_x = axes.x.inner_positions();
    const int64_t cells = pool.y * pool.x, patch_bytes = filters.patch_pitch() * word_bytes;
    const auto locate_row = [&](int64_t n, int64_t y, int64_t left, int64_t count, int64_t patch) {
      uint8_t* const start = reinterpret_cast<uint8_t*>(patches) + patch * patch_bytes;
      const auto position = [&](int64_t i) { return left + i * pool.x; };
      const Range rows = axes.y.taps_inside(y);
      const uintptr_t top = reinterpret_cast<uintptr_t>(x.data()) +
                            static_cast<uintptr_t>(n) * x.stride(0) * word_bytes +
                            distance(axes.y.cell(y, 0), 0);
      const auto at_border = [&](int64_t i) {
        const Range columns = axes.x.taps_inside(position(i));
        windows.border[windows.border_count++] = {top + distance(0, axes.x.cell(position(i), 0)),
                                                  start + i * cells * patch_bytes,
                                                  rows.first,
                                                  rows.count,
                                                  columns.first,
                                                  columns.count,
                                                  0};
        if (!filters.tap_sums.empty()) {
          corners[patch + i * cells] = corners_of(rows, columns);
        }
      };
      const bool rows_fit = rows.count == axes.y.taps;
      int64_t begin = 0, end = count;
      while (begin < end && (!rows_fit || position(begin) < inner_x.first)) {
        at_border(begin++);
      }
      while (begin < end && position(end - 1) >= inner_x.end()) {
        at_border(--end);
      }
      if (begin < end) {
        const uint32_t* origin = &x(n, axes.y.cell(y, 0), axes.x.cell(position(begin), 0), 0);
        const int64_t stride = end - begin > 1 ? pool.x * axes.x.stride * x.stride(2) : 0;
        Inside* list = &windows.inside[windows.inside_count];
        windows.inside_count += end - begin;
        for (int64_t i = begin; i < end; ++i) {
          corners[patch + i * cells].front() = no_corner;
          *list++ = {origin + (i - begin) * stride, start + i * cells * patch_bytes};
        }
      }
    };

    int64_t n = 0, y = 0, left = 0;
    if (pixels.first > 0) {
      left = pixels.first % out_size.x;
      y = pixels.first / out_size.x % out_size.y;
      n = pixels.first / out_size.x / out_size.y;
    }
    for (int64_t done = 0, count = 0; done < pixels.count; done += count, left = 0) {
      count = std::min(out_size.x - left, pixels.count - done);
      for (int64_t cell_y = 0, patch = done * cells; cell_y < pool.y; ++cell_y) {
        for (int64_t cell_x = 0; cell_x < pool.x; ++cell_x) {
          locate_row(n, y * pool.y + cell_y, left * pool.x + cell_x, count, patch++);
        }
      }
      if (++y == out_size.y) {
        y = 0;
        ++n;
      }
    }
  }

  [[nodiscard]] Corners corners_of(Range rows, Range columns) const {
    const auto entry = [&](int64_t row, int64_t column) {
      return static_cast<int32_t>(filters.entry(row, column));
    };
    return {entry(rows.end(), columns.end()), entry(rows.end(), columns.first),
            entry(rows.first, columns.end()), entry(rows.first, columns.first)};
  }

  /// Each move runs down the whole list, since the loops of a window are too short to be quick.
  void gather_inside(Channels channels, std::span<const Inside> windows) const {
    const Size2d dilation = filters.window.dilation;
    Size2d runs = filters.window.size;
    if (dilation.x == 1 && channels.count % word_bits == 0 &&
        x.stride(2) == channels.count / word_bits) {
      channels.count *= std::exchange(runs.x, 1);
    }
    const int64_t run_bytes = ceil_div(channels.count, 8);
    for (int64_t y = 0; y < runs.y; ++y) {
      for (int64_t run = 0; run < runs.x; ++run) {
        const int64_t from = y * dilation.y * x.stride(1) + run * dilation.x * x.stride(2);
        const int64_t to = (y * runs.x + run) * run_bytes;
        channels.for_each_move([=](const auto move) {
#pragma GCC unroll 4
          for (const Inside& window : windows) {
            move(window.origin + from, window.patch + to);
          }
        });
      }
    }
  }

  void gather_at_border(Channels channels, std::span<AtBorder> windows) const {
    const Size2d taps = filters.window.size, dilation = filters.window.dilation;
    const auto padding = reinterpret_cast<uintptr_t>(filters.padding_pixel.data());
    const int64_t tap_bytes = filters.tap_bytes();
    for (int64_t y = 0, to = 0; y < taps.y; ++y) {
      for (int64_t tap = 0; tap < taps.x; ++tap, to += tap_bytes) {
        const uintptr_t from = distance(y * dilation.y, tap * dilation.x);
        for (AtBorder& window : windows) {
          const uintptr_t in_row =
              contains(window.first_row, window.rows, y) ? window.origin + from : padding;
          window.source = contains(window.first_column, window.columns, tap) ? in_row : padding;
        }
        channels.for_each_move([=](const auto move) {
#pragma GCC unroll 4
          for (const AtBorder& window : windows) {
            // NOLINTNEXTLINE(performance-no-int-to-ptr)
            move(reinterpret_cast<const uint32_t*>(window.source), window.patch + to);
          }
        });
      }
    }
  }
};

}  // namespace sylvite
