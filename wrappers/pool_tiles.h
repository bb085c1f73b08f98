// Cuts a pooling call into tiles, which threads share, and each tile into regions.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstdlib>

#include "generators/pool_layout.h"
#include "runtime/call.h"
#include "sylvite/reorder.h"
#include "wrappers/pool_regions.h"

namespace sylvite::pooling {

/// Outputs that follow each other along one axis, and whose windows have as many cells.
struct Run {
  int64_t first, count;
  int64_t cell;     ///< The first window's first position in the image.
  int64_t stride;   ///< From one window to the next.
  int64_t taps;     ///< A window's cells in the image.
  int64_t divisor;  ///< Its cells that an average counts.
};

/// The windows along one axis of an image.
struct Sweep {
  int64_t size, window, stride, before, after, outputs;

  /// The longest run that starts at output `first`. A window over an edge is a run of its own.
  [[nodiscard]] Run run_at(int64_t first, bool counts_padding) const {
    const int64_t begin = first * stride - before;
    const int64_t end = begin + window;
    const int64_t cell = std::max<int64_t>(begin, 0);
    const int64_t taps = std::min(end, size) - cell;
    int64_t count = taps < window ? 1 : outputs - first;
    if (end + (count - 1) * stride > size && count > 1) {
      count = (size - end) / stride + 1;
    }
    return {first, count,
            cell,  count > 1 ? stride : 0,
            taps,  counts_padding ? std::min(end, size + after) - begin : taps};
  }

  template <class Body>
  void for_each_run(bool counts_padding, const Body& body) const {
    for (int64_t first = 0; first < outputs;) {
      const Run run = run_at(first, counts_padding);
      body(run);
      first += run.count;
    }
  }

  /// The most cells of the image that `count` windows in a row can cover.
  [[nodiscard]] int64_t span(int64_t count) const {
    return std::min((count - 1) * stride + window, size);
  }

  /// Keeps `count` outputs from `first`, and crops `x` along `axis` to the cells that they read.
  void crop(int64_t first, int64_t count, Images<const uint8_t>& x, int axis) {
    const int64_t begin = first * stride - before;
    const int64_t cell = std::max<int64_t>(begin, 0);
    size = std::min(begin + (count - 1) * stride + window, size) - cell;
    before = cell - begin;
    outputs = count;
    x = x.slice(axis, cell, size);
  }
};

/// A whole call, or one tile of it.
struct Job {
  Images<const uint8_t> x;
  Images<uint8_t> out;
  Sweep down, across;
};

enum class Route : uint8_t {
  direct,      ///< Each window is reduced from its cells.
  separable,   ///< The columns of a row of windows are reduced first, and once for all of them.
  transposed,  ///< Small planes become the channels of one image, and are pooled as such.
  packed,      ///< Spaced pixels of few channels are first copied side by side.
};

/// The rows of larger planes fill vectors well enough, and their borders are a small part of them.
inline constexpr int64_t largest_transposed_plane = 64 * 64;

inline Route choose_route(const Job& job, bool may_rearrange) {
  const int64_t height = job.down.span(1), width = job.across.span(1);
  const int64_t channels = job.x.extent(channel_axis);
  const int64_t columns = job.across.outputs;
  const int64_t stride = columns > 1 ? job.across.stride : width;
  if (channels < few_channels && job.x.stride(column_axis) == channels) {
    const int64_t run = job.x.stride(row_axis) == width ? width * height : width;
    if (channels == 1 && suits_long_runs(run, columns, stride)) {
      return Route::direct;
    }
    if (may_rearrange && channels == 1 && job.x.extent(image_axis) >= 16 &&
        job.down.size * job.across.size <= largest_transposed_plane) {
      return Route::transposed;
    }
    // Here either route works on every pixel of a row, so the stride does not matter.
    return height > 1 && height * width > 9 && stride <= 4 * width ? Route::separable
                                                                   : Route::direct;
  }
  if (may_rearrange && channels < few_channels && stride <= width && job.down.stride <= height &&
      height * width > 1) {
    return Route::packed;
  }
  // Costs count the lanes of each tap. A pixel takes whole vectors, but the columns of a dense row
  // waste none.
  constexpr int64_t cost_of_a_pass = 8, vector = 32;
  const auto tile = static_cast<int64_t>(std::bit_floor<uint64_t>(std::min(channels, vector)));
  const int64_t vectors = (channels - 1) / tile + 1;
  const auto pixel = static_cast<double>(vectors * vector);
  const double column =
      job.x.stride(column_axis) == channels ? static_cast<double>(channels) : pixel;
  const auto saved = static_cast<double>(height * width - width - cost_of_a_pass) * pixel;
  return saved > static_cast<double>(height * stride) * column ? Route::separable : Route::direct;
}

template <class T>
Windows<std::remove_const_t<T>> windows_of(const Images<T>& x, const Run& down, const Run& across) {
  const auto [image_stride, row_stride, column_stride, channel_stride] = x.strides();
  return {&x(0, down.cell, across.cell, 0),
          {x.extent(image_axis), down.count, across.count, down.taps, across.taps,
           x.extent(channel_axis)},
          {image_stride, down.stride * row_stride, across.stride * column_stride, row_stride,
           column_stride, 1}};
}

/// Pools the rows of `down`. `x` is the input or its reduced columns, and `source` the rows of `x`
/// that stand for those of `down`.
template <class T>
void pool_rows(runtime::Call& call, const Job& job, const Arithmetic& a, const Run& down,
               const Images<T>& x, const Run& source) {
  const Images<uint8_t> out = job.out.slice(row_axis, down.first, down.count);
  job.across.for_each_run(a.counts_padding, [&](const Run& across) {
    pool_region(call, windows_of(x, source, across),
                out.slice(column_axis, across.first, across.count), a, down.taps * across.taps,
                down.divisor * across.divisor);
  });
}

/// Reduces columns to `Total`s, in as many parts as keep those from overflowing, and then rows.
template <class Total>
void pool_separably(runtime::Call& call, const Job& job, const Arithmetic& a) {
  const int64_t images = job.x.extent(image_axis), channels = job.x.extent(channel_axis);
  const int64_t width = job.across.size;
  const int64_t part_taps = a.is_max ? job.down.window : max_16_bit_terms;
  const Run every_column = {0, width, 0, 1, 1, 1};
  job.down.for_each_run(a.counts_padding, [&](const Run& down) {
    const int64_t parts = (down.taps - 1) / part_taps + 1;
    const Scratch<Total> scratch({images, down.count * parts, width, channels});
    const Images<Total>& totals = scratch.view();
    for (int64_t part = 0; part < parts; ++part) {
      Run rows = down;
      rows.cell += part * part_taps;
      rows.taps = std::min(part_taps, down.taps - part * part_taps);
      const Images<Total> part_totals(
          &totals(0, part, 0, 0), {images, down.count, width, channels},
          {totals.stride(image_axis), parts * totals.stride(row_axis), channels, 1});
      run_kernel(call, KernelViews(windows_of(job.x, rows, every_column), part_totals),
                 {.is_max = a.is_max, .flip = a.flip}, {});
    }
    pool_rows(call, job, a, down, totals, {0, down.count, 0, parts, parts, 1});
  });
}

/// Takes the direct or the separable route.
inline void pool_tile(runtime::Call& call, const Job& job, const Arithmetic& a, Route route) {
  if (route == Route::direct) {
    job.down.for_each_run(a.counts_padding,
                          [&](const Run& down) { pool_rows(call, job, a, down, job.x, down); });
  } else if (a.is_max) {
    pool_separably<uint8_t>(call, job, a);
  } else {
    pool_separably<uint16_t>(call, job, a);
  }
}

/// Whether a kernel's 32-bit strides can step from one window to the next.
inline bool has_small_step(const Job& job, const Sweep& sweep, int axis) {
  return std::abs(sweep.stride * job.x.stride(axis)) <= max_extent;
}

/// The extents of a tile of the output. A tile reads about `budget` columns of windows, counted in
/// each row, channel and image: that bounds its scratch memory, and keeps its borders in the cache.
inline std::array<int64_t, 4> choose_tile(const Job& job, int64_t budget, bool is_parallel) {
  const auto [images, rows, columns, channels] = job.out.extents();
  const auto fit = [](int64_t room, int64_t extent) {
    return std::clamp<int64_t>(room, 1, extent);
  };
  // Tiles overlap by nearly a window, so they are several wide before channels stay whole.
  const int64_t least_span = std::min(4 * job.across.window, job.across.span(columns));
  const int64_t granule = is_parallel && channels <= 64 ? 32 : 64;
  std::array<int64_t, 4> tile{};
  tile[channel_axis] = fit(std::max(budget / least_span / granule, int64_t{1}) * granule, channels);

  const int64_t span = std::max(budget / tile[channel_axis], least_span);
  tile[column_axis] = span >= job.across.span(columns)
                          ? columns
                          : fit((span - job.across.window) / job.across.stride + 1, columns);
  tile[column_axis] = has_small_step(job, job.across, column_axis) ? tile[column_axis] : 1;

  const int64_t row = job.across.span(tile[column_axis]) * tile[channel_axis];
  tile[row_axis] = has_small_step(job, job.down, row_axis) ? fit(budget / row, rows) : 1;
  tile[image_axis] = fit(budget / (row * tile[row_axis]), images);
  return tile;
}

/// A quick test that spares small calls the divisions of choose_tile.
inline bool fits_one_tile(const Job& job, int64_t budget) {
  const auto [images, rows, columns, channels] = job.x.extents();
  const int64_t pixels = std::max(rows, job.down.outputs) * std::max(columns, job.across.outputs);
  return images * pixels * channels <= budget && has_small_step(job, job.down, row_axis) &&
         has_small_step(job, job.across, column_axis);
}

/// Whole planes, enough to fill vectors.
inline std::array<int64_t, 4> choose_planes(const Job& job, int64_t budget) {
  constexpr int64_t vector = 32;
  const int64_t cells =
      std::max(job.down.size * job.across.size, job.down.outputs * job.across.outputs);
  const int64_t vectors = std::max<int64_t>(budget / (cells * vector), cells <= 1024 ? 2 : 1);
  return {vectors * vector, job.down.outputs, job.across.outputs, 1};
}

/// Calls `body(call, tile)` for each tile that suits `route`. Each such call has one thread.
template <class Body>
void for_each_tile(runtime::Call& call, const Job& job, Route route, const Body& body) {
  const auto& extents = job.out.extents();
  const bool uses_scratch = route != Route::direct || extents[channel_axis] < few_channels;
  int64_t budget = uses_scratch ? 1 << 15 : 1 << 17;
  if (route == Route::packed) {
    budget /= job.down.stride;  // Its scratch memory holds the rows of the input.
  }
  if (call.threads() > 1) {
    const int64_t whole = extents[image_axis] * extents[row_axis] * extents[channel_axis] *
                          job.across.span(extents[column_axis]);
    budget = std::min(budget, whole / (4 * call.threads()));
  }
  if (call.threads() == 1 && fits_one_tile(job, budget)) {
    body(call, job);
    return;
  }
  const std::array<int64_t, 4> tile = route == Route::transposed
                                          ? choose_planes(job, budget)
                                          : choose_tile(job, budget, call.threads() > 1);

  std::array<int64_t, 4> counts{};
  for (int axis = 0; axis < 4; ++axis) {
    counts[axis] = (extents[axis] - 1) / tile[axis] + 1;
  }
  call.for_each_task(
      counts[0] * counts[1] * counts[2] * counts[3], [&](int64_t index, runtime::Call& serial) {
        Job part = job;
        for (int axis = 3; axis >= 0; index /= counts[axis--]) {
          const int64_t first = index % counts[axis] * tile[axis];
          const int64_t count = std::min(tile[axis], extents[axis] - first);
          part.out = part.out.slice(axis, first, count);
          if (axis == row_axis || axis == column_axis) {
            (axis == row_axis ? part.down : part.across).crop(first, count, part.x, axis);
          } else {
            part.x = part.x.slice(axis, first, count);
          }
        }
        body(serial, part);
      });
}

inline void pool_as_laid_out(runtime::Call& call, const Job& job, const Arithmetic& a) {
  const Route route = choose_route(job, /*may_rearrange=*/false);
  for_each_tile(call, job, route,
                [&](runtime::Call& serial, const Job& tile) { pool_tile(serial, tile, a, route); });
}

inline void pool_packed(runtime::Call& call, const Job& job, const Arithmetic& a) {
  const Scratch<uint8_t> x(job.x.extents());
  call.run(kernels::pool_pick_pixels, runtime::ShapeClass::general, job.x, x.view());
  pool_as_laid_out(call, {x.view(), job.out, job.down, job.across}, a);
}

inline void pool_transposed(runtime::Call& call, const Job& job, const Arithmetic& a) {
  const int64_t planes = job.x.extent(image_axis);
  const Scratch<uint8_t> x({1, job.down.size, job.across.size, planes});
  const Scratch<uint8_t> out({1, job.down.outputs, job.across.outputs, planes});
  const Shape swap_planes_and_channels = {channel_axis, row_axis, column_axis, image_axis};
  const Context serial = Context::cpu(1).with_max_isa(call.isa());
  permute(job.x, x.view(), swap_planes_and_channels, serial);
  pool_as_laid_out(call, {x.view(), out.view(), job.down, job.across}, a);
  permute(out.view(), job.out, swap_planes_and_channels, serial);
}

inline void pool(runtime::Call& call, const Job& job, const Arithmetic& a) {
  const Route route = choose_route(job, /*may_rearrange=*/true);
  for_each_tile(call, job, route, [&](runtime::Call& serial, const Job& tile) {
    if (route == Route::transposed) {
      pool_transposed(serial, tile, a);
    } else if (route == Route::packed) {
      pool_packed(serial, tile, a);
    } else {
      pool_tile(serial, tile, a, route);
    }
  });
}

}  // namespace sylvite::pooling
