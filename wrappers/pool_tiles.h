// Cuts a pooling call into tiles, which threads share, and each tile into regions.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>

#include "generators/pool_layout.h"
#include "runtime/call.h"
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
    const int64_t count = taps < window ? 1 : std::min((size - end) / stride + 1, outputs - first);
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
  direct,     ///< Each window is reduced from its cells.
  separable,  ///< The columns of a row of windows are reduced first, and once for all of them.
};

inline Route choose_route(const Job& job) {
  const int64_t height = job.down.span(1), width = job.across.span(1);
  const int64_t channels = job.x.extent(channel_axis);
  const int64_t columns = job.across.outputs;
  const int64_t stride = columns > 1 ? job.across.stride : width;
  if (channels < few_channels && job.x.stride(column_axis) == channels) {
    const int64_t run = job.x.stride(row_axis) == width ? width * height : width;
    if (channels == 1 && suits_long_runs(run, columns, stride)) {
      return Route::direct;
    }
    // Here either route works on every pixel of a row, so the stride does not matter.
    return height > 1 && height * width > 9 && stride <= 4 * width ? Route::separable
                                                                   : Route::direct;
  }
  constexpr int64_t cost_of_a_pass = 8;  // In taps.
  return height * stride + width + cost_of_a_pass < height * width ? Route::separable
                                                                   : Route::direct;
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
  const auto keep_step_in_range = [&](int axis, const Sweep& sweep) {
    tile[axis] = std::abs(sweep.stride * job.x.stride(axis)) <= max_extent ? tile[axis] : 1;
  };
  keep_step_in_range(column_axis, job.across);

  const int64_t row = job.across.span(tile[column_axis]) * tile[channel_axis];
  tile[row_axis] = fit(budget / row, rows);
  keep_step_in_range(row_axis, job.down);
  tile[image_axis] = fit(budget / (row * tile[row_axis]), images);
  return tile;
}

inline void pool(runtime::Call& call, const Job& job, const Arithmetic& a) {
  const Route route = choose_route(job);
  const auto& extents = job.out.extents();
  const bool uses_scratch = route != Route::direct || extents[channel_axis] < few_channels;
  int64_t budget = uses_scratch ? 1 << 15 : 1 << 17;
  if (call.threads() > 1) {
    const int64_t whole = extents[image_axis] * extents[row_axis] * extents[channel_axis] *
                          job.across.span(extents[column_axis]);
    budget = std::min(budget, whole / (4 * call.threads()));
  }
  const std::array<int64_t, 4> tile = choose_tile(job, budget, call.threads() > 1);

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
        pool_tile(serial, part, a, route);
      });
}

}  // namespace sylvite::pooling
