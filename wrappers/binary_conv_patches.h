// Gathers the patches of one tile of a binary convolution, in the order of FilterLayout.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

#include "generators/binary_conv_layout.h"
#include "sylvite/binary_conv.h"
#include "wrappers/binary_conv_filters.h"
#include "wrappers/window.h"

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

  void advance(Size2d size) {
    if (++x == size.x) {
      x = 0;
      if (++y == size.y) {
        y = 0;
        ++n;
      }
    }
  }

  int64_t n = 0, y = 0, x = 0;
};

using Corners = std::array<int32_t, rectangle_corners>;

/// The ways to copy a bundle's channels from a pixel to a patch. Each may write up to three more
/// bytes, so taps are copied in order.
namespace tap_copy {

/// Channels that are whole words, of one tap or of several that lie side by side.
struct WholeWords {
  int64_t first_word, words;

  void operator()(const uint32_t* pixel, uint8_t* out) const {
    const auto* in = reinterpret_cast<const uint8_t*>(pixel + first_word);
    const int64_t bytes = words * word_bytes;
    // Overlapping moves of a constant size are inlined, whereas memcpy would be called.
    if (bytes >= 16) {
      std::memcpy(out, in, 16);
      for (int64_t done = 16; done + 16 < bytes; done += 16) {
        std::memcpy(out + done, in + done, 16);
      }
      std::memcpy(out + bytes - 16, in + bytes - 16, 16);
    } else if (bytes >= 8) {
      std::memcpy(out, in, 8);
      std::memcpy(out + bytes - 8, in + bytes - 8, 8);
    } else {
      std::memcpy(out, in, 4);
    }
  }
};

/// Fewer than 32 channels that start a word.
struct PartOfWord {
  int64_t word;
  uint32_t mask;

  void operator()(const uint32_t* pixel, uint8_t* out) const {
    const uint32_t bits = pixel[word] & mask;
    std::memcpy(out, &bits, word_bytes);
  }
};

/// More than 32 channels that start a word and end within one.
struct WordsAndPart {
  WholeWords words;
  PartOfWord part;

  void operator()(const uint32_t* pixel, uint8_t* out) const {
    words(pixel, out);
    part(pixel, out + words.words * word_bytes);
  }
};

struct AnyBits {
  int64_t first, count;

  void operator()(const uint32_t* pixel, uint8_t* out) const {
    for (int64_t done = 0; done < count; done += word_bits, out += word_bytes) {
      const uint32_t bits =
          bits_at(pixel, first + done, std::min<int64_t>(count - done, word_bits));
      std::memcpy(out, &bits, word_bytes);
    }
  }
};

}  // namespace tap_copy

/// The patches of `count` output pixels, each followed by the others of its pooling window.
struct PatchTile {
  const BitImages& x;
  const FilterLayout& filters;
  Size2d out_size, pool;
  int64_t first, count;

  /// `patches` needs room for a word after the last.
  void gather(int64_t bundle, uint32_t* patches, Corners* corners) const {
    using namespace tap_copy;
    const int64_t start = filters.first_channel(bundle), channels = filters.bundle_channels;
    const int64_t rest = channels % word_bits, width = filters.window.size.x;
    const WholeWords words{start / word_bits, channels / word_bits};
    const auto each_tap = [&](const auto& copy) { gather(copy, copy, width, patches, corners); };
    if (start % word_bits != 0) {
      each_tap(AnyBits{start, channels});
    } else if (rest > 0) {
      const PartOfWord part{words.first_word + words.words, low_bits(rest)};
      words.words > 0 ? each_tap(WordsAndPart{words, part}) : each_tap(part);
    } else if (filters.window.dilation.x == 1 && x.stride(2) == words.words) {
      gather(words, WholeWords{words.first_word, words.words * width}, 1, patches, corners);
    } else {
      each_tap(words);
    }
  }

 private:
  /// The taps of one axis that are in the image.
  struct TapRange {
    TapRange(int64_t origin, int64_t taps, int64_t dilation, int64_t image)
        : first(taps_before(-origin, taps, dilation)),
          end(taps_before(image - origin, taps, dilation)) {}

    static int64_t taps_before(int64_t cells, int64_t taps, int64_t dilation) {
      cells = std::max<int64_t>(cells, 0);
      return std::min(dilation == 1 ? cells : steps_to_cover(cells, dilation), taps);
    }

    [[nodiscard]] bool has(int64_t tap) const { return tap >= first && tap < end; }

    int64_t first, end;
  };

  /// A row of a window that is wholly in the image is `runs` calls of `copy_run`.
  template <class Copy>
  void gather(const Copy copy_tap, const Copy copy_run, int64_t runs, uint32_t* patches,
              Corners* corners) const {
    // Copies, since a store of bytes might alias anything else.
    const Window window = filters.window;
    const BitImages images = x;
    const Size2d size = out_size, cells = pool, span = dilated_size(window);
    const Size2d last_inside{images.extent(1) - span.y, images.extent(2) - span.x};
    const int64_t patch_words = filters.patch_words();
    const int64_t run_bytes = filters.tap_bytes() * (runs == 1 ? window.size.x : 1);
    // The stride of a lone row or column is not limited.
    const int64_t down = images.extent(1) > 1 ? images.stride(1) * window.dilation.y : 0;
    const int64_t across = images.extent(2) > 1 ? images.stride(2) * window.dilation.x : 0;

    Pixel pixel(first, size);
    for (int64_t left = count; left > 0; --left, pixel.advance(size)) {
      for (int64_t cell_y = 0; cell_y < cells.y; ++cell_y) {
        const int64_t top = (pixel.y * cells.y + cell_y) * window.stride.y - window.padding.top;
        for (int64_t cell_x = 0; cell_x < cells.x; ++cell_x, patches += patch_words, ++corners) {
          const int64_t side = (pixel.x * cells.x + cell_x) * window.stride.x - window.padding.left;
          auto* out = reinterpret_cast<uint8_t*>(patches);
          if (top < 0 || side < 0 || top > last_inside.y || side > last_inside.x) {
            *corners = gather_at_border(copy_tap, pixel.n, {top, side}, out);
            continue;
          }
          corners->front() = no_corner;
          const uint32_t* origin = &images(pixel.n, top, side, 0);
          if (runs == 1) {
            for (int64_t y = 0; y < window.size.y; ++y, out += run_bytes) {
              copy_run(origin + y * down, out);
            }
            continue;
          }
          for (int64_t y = 0; y < window.size.y; ++y) {
            for (int64_t run = 0; run < runs; ++run, out += run_bytes) {
              copy_run(origin + y * down + run * across, out);
            }
          }
        }
      }
    }
  }

  template <class Copy>
  [[gnu::noinline]] Corners gather_at_border(const Copy copy, int64_t n, Size2d origin,
                                             uint8_t* out) const {
    const Size2d taps = filters.window.size, dilation = filters.window.dilation;
    const BitImages images = x;
    const TapRange rows(origin.y, taps.y, dilation.y, images.extent(1));
    const TapRange columns(origin.x, taps.x, dilation.x, images.extent(2));
    const uint32_t* padding = filters.padding_pixel.data();
    const int64_t tap_bytes = filters.tap_bytes();
    for (int64_t y = 0; y < taps.y; ++y) {
      for (int64_t tap = 0; tap < taps.x; ++tap, out += tap_bytes) {
        copy(rows.has(y) && columns.has(tap)
                 ? &images(n, origin.y + y * dilation.y, origin.x + tap * dilation.x, 0)
                 : padding,
             out);
      }
    }
    if (filters.tap_sums.empty()) {
      return {no_corner};
    }
    const auto entry = [&](int64_t row, int64_t column) {
      return static_cast<int32_t>(filters.entry(row, column));
    };
    return {entry(rows.end, columns.end), entry(rows.end, columns.first),
            entry(rows.first, columns.end), entry(rows.first, columns.first)};
  }
};

}  // namespace sylvite
