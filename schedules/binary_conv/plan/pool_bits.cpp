// max_pool_bits on the CPU. The kernel fills vectors with the words of a pixel. Where those are
// few, it is given whole rows as pixels instead, and pools down the image and then across it.
#include <algorithm>
#include <array>
#include <cstring>
#include <optional>

#include "generators/cache_layout.h"
#include "kernels/binary_conv.h"
#include "schedules/binary_conv/plan.h"
#include "schedules/binary_conv/plan/channels.h"
#include "schedules/binary_conv/plan/in_place.h"

namespace sylvite {
namespace {

using Axis = WindowAxis<int64_t>;
using Flip = std::optional<View<const uint32_t, 1>>;

constexpr int64_t max_tile_words = 4096;
/// What one step of the kernel takes, in about a nanosecond.
constexpr int64_t step_words = 32;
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

void pool_by_rows(const BitPooling& tile, runtime::Call& call) {
  const auto& [x, out, axes, flip] = tile;
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): only what is written is read.
  alignas(line_bytes) std::array<uint32_t, max_tile_words> flips, columns, windows;
  const auto [images, rows, width, words] = out.extents();
  const int64_t row_words = axes.x.span(width) * words, all = images * rows * row_words;
  const auto flips_of = [&, has_flip = flip.has_value()](int64_t count) {
    return has_flip ? Flip({flips.data(), {count}}) : std::nullopt;
  };
  // Padding never wins, so it holds the flip.
  const int64_t length = x.extent(2) * words;
  if (flip.has_value()) {
    std::copy_n(flip->data(), words, flips.data());
    for (int64_t done = words; done < all; done *= 2) {
      std::copy_n(flips.data(), std::min(done, all - done), &flips[done]);
    }
    std::copy_n(flips.data(), length < row_words ? all : 0, columns.data());
  } else if (length < row_words) {
    std::fill_n(columns.data(), all, 0);
  }

  const int64_t pixels = x.stride(2) == words ? 1 : x.extent(2), lanes = length / pixels;
  pool(
      {{x.data(), {images, x.extent(1), pixels, lanes}, {x.stride(0), x.stride(1), x.stride(2), 1}},
       {&columns[axes.x.before * words],
        {images, rows, pixels, lanes},
        {rows * row_words, row_words, lanes, 1}},
       {axes.y, Axis{pixels, pixels, 1}},
       flips_of(lanes)},
      call);

  // All rows are pooled as one, at every pixel. The windows that straddle two are never picked.
  const int64_t taps = axes.x.taps, starts = all - (taps - 1) * words;
  pool({{columns.data(), {1, 1, taps, starts}, {0, 0, words, 1}},
        {windows.data(), {1, 1, 1, starts}},
        {single_cell, Axis{taps, 1, taps}},
        flips_of(starts)},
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

/// The same by rows, with the copy of the results.
int64_t steps_by_rows(const BitPooling& p, int64_t windows) {
  const int64_t words = p.x.extent(3), cells = p.axes.x.span(windows);
  const int64_t row = ceil_div(cells * words, step_words);
  const int64_t input_row = p.x.stride(2) == words ? row : cells * ceil_div(words, step_words);
  return std::min(p.axes.y.taps, p.axes.y.cells) * input_row + p.axes.x.taps * row +
         windows * ceil_div(words, step_words / 4) / 2;
}

}  // namespace

void pool_bits(const BitPooling& pooling, const Context& context) {
  if constexpr (runtime::has_cuda) {
    if (context.memory() == Memory::cuda) {
      return pool_bits_on_gpu(pooling, context);
    }
  }
  const auto [images, rows, width, words] = pooling.out.extents();
  const Axis& across = pooling.axes.x;
  const auto pixels = static_cast<double>(images * rows * width);
  const int64_t cells = thresholds::binary_conv::pool_tile_words(context.isa()) / words;
  if (across.taps <= cells) {
    Tiling<3> tiling({images, rows, width});
    tiling.cut_evenly(2, (cells - across.taps) / across.stride + 1);
    const int64_t windows = tiling.tile()[2], steps = steps_by_rows(pooling, windows);
    if (steps < steps_by_pixels(pooling, windows) && routes::binary_conv::pool_by_rows.take()) {
      const int64_t room = cells / across.span(windows);
      tiling.cut(1, room);
      tiling.cut(0, room / tiling.tile()[1]);
      runtime::Call call(context,
                         pixels * static_cast<double>(steps) / static_cast<double>(windows));
      return for_each_pooled_tile(call, pooling, tiling, pool_by_rows);
    }
  }
  routes::binary_conv::pool_generic.note();
  constexpr int64_t tile_steps = 8192;
  const int64_t steps = steps_by_pixels(pooling, 1);
  runtime::Call call(context, pixels * static_cast<double>(steps) / 2);
  for_each_pooled_tile(call, pooling, pixel_tiles(pooling.out, tile_steps / steps), pool);
}

}  // namespace sylvite
