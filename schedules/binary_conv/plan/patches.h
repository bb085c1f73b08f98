// Gathers the patches of one tile of a binary convolution, in the order of FilterLayout.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <span>
#include <utility>

#include "generators/binary_conv/layout.h"
#include "schedules/binary_conv/plan/filters.h"
#include "schedules/plan/window.h"
#include "sylvite/binary_conv.h"

namespace sylvite {

/// The position of an output pixel. Pixels are numbered in the order of their memory.
struct Pixel {
  Pixel(int64_t index, Size2d size) {
    if (index > 0) {
      x = index % size.x;
      y = index / size.x % size.y;
      n = index / size.x / size.y;
    }
  }

  int64_t n = 0, y = 0, x = 0;
};

using Corners = std::array<int32_t, rectangle_corners>;

inline constexpr int64_t max_tile_patches = 128;

/// A range of a pixel's channels, or of adjacent pixels that end on a word.
struct Channels {
  int64_t first, count;

  /// Cuts the copy to a patch into moves of a constant size, and calls `apply` with each, as a
  /// function of the pixel and the place in the patch. The last may write three bytes too many.
  template <class Apply>
  [[gnu::always_inline]] void for_each_move(const Apply& apply) const {
    if (first % word_bits != 0) {
      for (int64_t done = 0; done < count; done += word_bits) {
        const int64_t from = first + done, length = std::min<int64_t>(count - done, word_bits);
        apply([=](const uint32_t* pixel, uint8_t* out) {
          store(bits_at(pixel, from, length), out + done / 8);
        });
      }
      return;
    }
    const int64_t start = first / word_bits, words = count / word_bits;
    if (words >= 4) {
      move_words<4>(start, words, apply);
    } else if (words >= 2) {
      move_words<2>(start, words, apply);
    } else if (words == 1) {
      move_words<1>(start, words, apply);
    }
    if (count % word_bits != 0) {
      apply([=, mask = low_bits(count % word_bits)](const uint32_t* pixel, uint8_t* out) {
        store(pixel[start + words] & mask, out + words * word_bytes);
      });
    }
  }

 private:
  static void store(uint32_t bits, uint8_t* out) { std::memcpy(out, &bits, sizeof bits); }

  template <int64_t Step, class Apply>
  [[gnu::always_inline]] static void move_words(int64_t start, int64_t words, const Apply& apply) {
    for (int64_t done = 0; done < words; done += Step) {
      apply([start, word = std::min(done, words - Step)](const uint32_t* pixel, uint8_t* out) {
        std::memcpy(out + word * word_bytes, pixel + start + word, Step * word_bytes);
      });
    }
  }
};

/// The patches of `count` output pixels, each followed by the others of its pooling window.
struct PatchTile {
  const BitImages& x;
  const FilterLayout& filters;
  Size2d out_size, pool;
  int64_t first, count;

  /// The patches are patch_pitch() words apart.
  void gather(int64_t bundle, uint32_t* patches, Corners* corners) const {
    const Channels channels{filters.first_channel(bundle), filters.bundle_channels};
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
  /// The taps of one axis that are in the image.
  struct TapRange {
    static TapRange of(int64_t origin, int64_t taps, int64_t dilation, int64_t image) {
      const auto taps_before = [&](int64_t cells) {
        cells = std::max<int64_t>(cells, 0);
        return std::min(dilation == 1 ? cells : ceil_div(cells, dilation), taps);
      };
      const int64_t first = taps_before(-origin);
      return {first, taps_before(image - origin) - first};
    }

    [[nodiscard]] int64_t end() const { return first + count; }
    [[nodiscard]] bool has(int64_t tap) const {
      return static_cast<uint64_t>(tap - first) < static_cast<uint64_t>(count);
    }

    int64_t first, count;
  };

  /// A window that lies wholly in the image.
  struct Inside {
    const uint32_t* origin;
    uint8_t* patch;
  };

  /// A window that meets the padding. Its addresses may lie outside the image, so they are numbers.
  struct AtBorder {
    uintptr_t origin;
    uint8_t* patch;
    TapRange rows, columns;
    uintptr_t source;  ///< Of the tap being gathered.
  };

  struct Windows {
    std::array<Inside, max_tile_patches> inside;
    std::array<AtBorder, max_tile_patches> border;
    size_t inside_count = 0, border_count = 0;
  };

  /// The windows of one cell of the pool, for `count` output pixels of one row.
  struct Run {
    int64_t n;
    Size2d origin;
    int64_t count, first_patch;
  };

  /// The bytes from one pixel to another. They wrap if that is far outside the image.
  [[nodiscard]] uintptr_t distance(int64_t rows, int64_t columns) const {
    return (static_cast<uintptr_t>(rows) * x.stride(1) +
            static_cast<uintptr_t>(columns) * x.stride(2)) *
           word_bytes;
  }

  void locate(uint32_t* patches, Corners* corners, Windows& windows) const {
    const Window& window = filters.window;
    const int64_t cells = pool.y * pool.x;
    Pixel at(first, out_size);
    for (int64_t done = 0; done < count;) {
      const int64_t end = std::min(done + out_size.x - at.x, count);
      for (int64_t cell_y = 0; cell_y < pool.y; ++cell_y) {
        const int64_t top = (at.y * pool.y + cell_y) * window.stride.y - window.padding.top;
        for (int64_t cell_x = 0; cell_x < pool.x; ++cell_x) {
          const int64_t left = (at.x * pool.x + cell_x) * window.stride.x - window.padding.left;
          const Run run{at.n, {top, left}, end - done, done * cells + cell_y * pool.x + cell_x};
          locate(run, patches, corners, windows);
        }
      }
      done = end;
      at.x = 0;
      if (++at.y == out_size.y) {
        at.y = 0;
        ++at.n;
      }
    }
  }

  void locate(const Run& run, uint32_t* patches, Corners* corners, Windows& windows) const {
    const Size2d span = dilated_size(filters.window);
    const int64_t cells = pool.y * pool.x, step = pool.x * filters.window.stride.x;
    const int64_t patch_bytes = filters.patch_pitch() * word_bytes;
    uint8_t* const start = reinterpret_cast<uint8_t*>(patches) + run.first_patch * patch_bytes;
    corners += run.first_patch;
    const auto side = [&](int64_t i) { return run.origin.x + i * step; };
    const auto at_border = [&](int64_t i) {
      corners[i * cells] =
          list_at_border(run.n, {run.origin.y, side(i)}, start + i * cells * patch_bytes,
                         windows.border[windows.border_count++]);
    };
    const bool rows_fit = run.origin.y >= 0 && run.origin.y + span.y <= x.extent(1);
    int64_t begin = 0, end = run.count;
    while (begin < end && (!rows_fit || side(begin) < 0)) {
      at_border(begin++);
    }
    while (begin < end && side(end - 1) + span.x > x.extent(2)) {
      at_border(--end);
    }
    if (begin < end) {
      const uint32_t* origin = &x(run.n, run.origin.y, side(begin), 0);
      const int64_t stride = end - begin > 1 ? step * x.stride(2) : 0;
      Inside* list = &windows.inside[windows.inside_count];
      windows.inside_count += end - begin;
      for (int64_t i = begin; i < end; ++i) {
        corners[i * cells].front() = no_corner;
        *list++ = {origin + (i - begin) * stride, start + i * cells * patch_bytes};
      }
    }
  }

  Corners list_at_border(int64_t n, Size2d origin, uint8_t* patch, AtBorder& window) const {
    const Size2d taps = filters.window.size, dilation = filters.window.dilation;
    const auto rows = TapRange::of(origin.y, taps.y, dilation.y, x.extent(1));
    const auto columns = TapRange::of(origin.x, taps.x, dilation.x, x.extent(2));
    const uintptr_t image = reinterpret_cast<uintptr_t>(x.data()) +
                            static_cast<uintptr_t>(n) * x.stride(0) * word_bytes;
    window = {image + distance(origin.y, origin.x), patch, rows, columns, 0};
    if (filters.tap_sums.empty()) {
      return {no_corner};
    }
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
          const uintptr_t in_row = window.rows.has(y) ? window.origin + from : padding;
          window.source = window.columns.has(tap) ? in_row : padding;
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
