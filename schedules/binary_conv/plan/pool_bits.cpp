// max_pool_bits on the CPU. The kernel fills vectors with the words of a pixel. Where those are
// few, it is given whole rows as pixels instead, and pools down the image and then across it.
#include <algorithm>
#include <array>
#include <cstring>

#include "generators/cache_layout.h"
#include "kernels/binary_conv.h"
#include "schedules/binary_conv/plan.h"
#include "schedules/binary_conv/plan/channels.h"
#include "schedules/binary_conv/plan/in_place.h"

namespace sylvite {
namespace {

using Axis = WindowAxis<int64_t>;

constexpr int64_t max_tile_words = 4096;
/// What one step of the kernel takes, in about a nanosecond.
constexpr int64_t step_words = 32;
constexpr int64_t vector_words = 8;
constexpr Axis single_cell{1, 1, 1};

void pool(const BitPooling& pooling, runtime::Call& call) {
  run_pool_kernel(call, kernels::max_pool_bits, pooling);
}

void copy_pixels(const BitImages& from, const View<uint32_t, 4>& to) {
  const auto [images, rows, width, words] = to.extents();
  const int64_t step = from.stride(2), gap = to.stride(2);
  // A dense row is one pixel, which moves of a constant size copy faster only while it is short.
  const int64_t pixels = step == words && gap == words ? 1 : width;
  const int64_t length = width / pixels * words;
  for (int64_t image = 0; image < images; ++image) {
    const auto for_each_pixel = [&, rows = rows](const auto move) {
      for (int64_t row = 0; row < rows; ++row) {
        const uint32_t* const source = &from(image, row, 0, 0);
        uint32_t* const target = &to(image, row, 0, 0);
#pragma GCC unroll 4
        for (int64_t pixel = 0; pixel < pixels; ++pixel) {
          move(source + pixel * step, reinterpret_cast<uint8_t*>(target + pixel * gap));
        }
      }
    };
    if (length > step_words) {
      for_each_pixel([length](const uint32_t* source, uint8_t* target) {
        std::memcpy(target, source, length * word_bytes);
      });
    } else {
      Channels{0, length * word_bits}.for_each_move(for_each_pixel);
    }
  }
}

/// With `closes_gaps`, the pixels are first copied side by side.
void pool_by_rows(const BitPooling& tile, bool closes_gaps, runtime::Call& call) {
  const auto& [x, out, axes, flip] = tile;
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): only what is written is read.
  alignas(line_bytes) std::array<uint32_t, max_tile_words> flips, columns, windows;
  const int64_t images = out.extent(0), rows = out.extent(1), width = out.extent(2),
                words = out.extent(3);
  // The last rows and columns of an image may be in no window.
  const int64_t height = std::min(axes.y.cells, axes.y.span(rows) - axes.y.before);
  const int64_t cells = std::min(axes.x.cells, axes.x.span(width) - axes.x.before);
  const int64_t length = cells * words;
  const int64_t row_words = axes.x.span(width) * words, all = images * rows * row_words;
  const uint32_t* const row_flips = flip != nullptr ? flips.data() : nullptr;
  // Padding never wins, so it holds the flip.
  if (flip != nullptr) {
    std::copy_n(flip, words, flips.data());
    for (int64_t done = words; done < all; done *= 2) {
      std::copy_n(flips.data(), std::min(done, all - done), &flips[done]);
    }
    std::copy_n(flips.data(), length < row_words ? all : 0, columns.data());
  } else if (length < row_words) {
    std::fill_n(columns.data(), all, 0);
  }

  if (closes_gaps) {
    copy_pixels(x, {windows.data(), {images, height, cells, words}});
  }
  const bool is_dense = closes_gaps || x.stride(2) == words;
  const int64_t pixels = is_dense ? 1 : cells, lanes = is_dense ? length : words;
  pool({{closes_gaps ? windows.data() : x.data(),
         {images, height, pixels, lanes},
         {closes_gaps ? height * length : x.stride(0), closes_gaps ? length : x.stride(1),
          x.stride(2), 1}},
        {&columns[axes.x.before * words],
         {images, rows, pixels, lanes},
         {rows * row_words, row_words, lanes, 1}},
        {Axis{height, rows, axes.y.taps, axes.y.stride, 1, axes.y.before}, Axis{pixels, pixels, 1}},
        row_flips},
       call);

  // All rows are pooled as one, at every pixel. The windows that straddle two are never picked.
  const int64_t taps = axes.x.taps, starts = all - (taps - 1) * words;
  pool({{columns.data(), {1, 1, taps, starts}, {0, 0, words, 1}},
        {windows.data(), {1, 1, 1, starts}},
        {single_cell, Axis{taps, 1, taps}},
        row_flips},
       call);
  copy_pixels(
      {windows.data(), out.extents(), {rows * row_words, row_words, axes.x.stride * words, 1}},
      out);
}

/// The steps of the kernel for `windows` in a row, when it takes a pixel at a time.
int64_t steps_by_pixels(const BitPooling& p, int64_t windows) {
  return windows * std::min(p.axes.y.taps, p.axes.y.cells) *
         std::min(p.axes.x.taps, p.axes.x.cells) * ceil_div(p.x.extent(3), step_words);
}

/// The same by rows, with the copies. Rows are pooled at every pixel, so a stride wastes steps.
int64_t steps_by_rows(const BitPooling& p, int64_t windows, bool closes_gaps) {
  const int64_t words = p.x.extent(3), cells = p.axes.x.span(windows);
  const int64_t row = ceil_div(cells * words, step_words);
  const bool is_dense = closes_gaps || p.x.stride(2) == words;
  const int64_t input_row = is_dense ? row : cells * ceil_div(words, step_words);
  const int64_t copied = windows + (closes_gaps ? p.axes.y.stride * cells / 2 : 0);
  return std::min(p.axes.y.taps, p.axes.y.cells) * input_row + p.axes.x.taps * row +
         copied * ceil_div(words, vector_words) / 2;
}

}  // namespace

void pool_bits(const BitPooling& pooling, const Context& context) {
  if constexpr (runtime::has_cuda) {
    if (context.memory() == Memory::cuda) {
      return pool_bits_on_gpu(pooling, context);
    }
  }
  const BitImages::Extents& shape = pooling.out.extents();
  const WindowAxes& axes = pooling.axes;
  const auto rows = static_cast<double>(shape[0] * shape[1]);
  const int64_t words = shape[3], room = thresholds::binary_conv::pool_tile_words(context.isa());
  if (axes.x.taps * words <= room) {
    const bool closes_gaps = pooling.x.stride(2) != words && words < vector_words &&
                             axes.taps() * words <= room &&
                             routes::binary_conv::pool_closed_gaps.is_on();
    const auto fits = [&](const Tiling<3>::Extents& size) {
      const int64_t height = size[0] * (closes_gaps ? axes.y.span(size[1]) : size[1]);
      const int64_t row = axes.x.span(size[2]) * words;
      return height <= room && row <= room && height * row <= room;
    };
    Tiling<3> tiling({shape[0], shape[1], shape[2]});
    for (int axis = 0; axis < 3; ++axis) {
      tiling.shrink(axis, 1, fits);
    }
    const int64_t windows = tiling.tile()[2], steps = steps_by_rows(pooling, windows, closes_gaps);
    if (steps < steps_by_pixels(pooling, windows) && routes::binary_conv::pool_by_rows.take()) {
      if (closes_gaps) {
        routes::binary_conv::pool_closed_gaps.note();
      }
      runtime::Call call(context, rows * static_cast<double>(steps * tiling.pieces()[2]));
      return for_each_pooled_tile(call, pooling, tiling,
                                  [&](const BitPooling& tile, runtime::Call& inner) {
                                    pool_by_rows(tile, closes_gaps, inner);
                                  });
    }
  }
  routes::binary_conv::pool_generic.note();
  constexpr int64_t tile_steps = 8192;
  const int64_t steps = steps_by_pixels(pooling, 1);
  runtime::Call call(context,
                     rows * static_cast<double>(shape[2]) * static_cast<double>(steps) / 2);
  for_each_pooled_tile(call, pooling, pixel_tiles(pooling.out, tile_steps / steps), pool);
}

}  // namespace sylvite
