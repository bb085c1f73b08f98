// The ways to pool one tile, which is cut into regions, and the choice among them.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <type_traits>

#include "generators/pool/layout.h"
#include "runtime/call.h"
#include "schedules/pool/plan/regions.h"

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
/// Narrow rows do not, so only the scratch memory limits those planes.
inline int64_t largest_transposed_plane(int64_t width) { return width < 64 ? 128 * 128 : 64 * 64; }

inline Route choose_route(const Job& job, bool may_rearrange) {
  constexpr int64_t vector = 32;
  const int64_t height = job.down.span(1), width = job.across.span(1);
  const int64_t channels = job.x.extent(channel_axis);
  const int64_t columns = job.across.outputs;
  const int64_t stride = columns > 1 ? job.across.stride : width;
  if (channels < few_channels && job.x.stride(column_axis) == channels) {
    const int64_t run = job.x.stride(row_axis) == width ? width * height : width;
    // In steps of a vector for each output. Rows of sums take half as many lanes, or one.
    const int64_t direct = height * width / vector;
    const int64_t separable =
        height * stride / vector + std::min(2 * stride * width / vector, width);
    if (channels == 1 && suits_long_runs(run, columns, stride) && direct <= separable) {
      return Route::direct;
    }
    if (may_rearrange && channels == 1 && job.x.extent(image_axis) >= 16 &&
        job.down.size * job.across.size <= largest_transposed_plane(job.across.size)) {
      return Route::transposed;
    }
    // Here either route works on every pixel of a row, so the stride does not matter.
    const bool has_wide_border = job.across.before + job.across.after > 4;
    return (height > 1 || has_wide_border) && height * width > 9 && stride <= 4 * width
               ? Route::separable
               : Route::direct;
  }
  if (may_rearrange && channels < few_channels && stride <= width && job.down.stride <= height &&
      height * width > 1) {
    return Route::packed;
  }
  // Costs count the lanes of each tap. A pixel takes whole vectors, but the columns of a dense row
  // waste none.
  constexpr int64_t cost_of_a_pass = 8;
  const auto tile = static_cast<int64_t>(std::bit_floor<uint64_t>(std::min(channels, vector)));
  const int64_t vectors = (channels - 1) / tile + 1;
  const auto pixel = static_cast<double>(vectors * vector);
  const double column =
      job.x.stride(column_axis) == channels ? static_cast<double>(channels) : pixel;
  const auto saved = static_cast<double>(height * width - width - cost_of_a_pass) * pixel;
  return saved > static_cast<double>(height * stride) * column ? Route::separable : Route::direct;
}

/// Whether windows overlap so much more down the image than across it that rows are best reduced
/// before columns, although that fills vectors less well.
inline bool suits_rows_first(const Job& job) {
  const int64_t height = job.down.span(1), width = job.across.span(1);
  const int64_t step_y = job.down.outputs > 1 ? job.down.stride : height;
  const int64_t step_x = job.across.outputs > 1 ? std::min(job.across.stride, width) : width;
  const int64_t channels = job.x.extent(channel_axis);
  const int64_t penalty =
      channels >= few_channels || (channels == 1 && width >= long_run_taps) ? 4 : 32;
  return penalty * (width * step_y + height) < height * step_x + width;
}

template <class T>
Images<T> swap_rows_and_columns(const Images<T>& x) {
  const auto swap = [](const auto& v) { return std::array{v[0], v[2], v[1], v[3]}; };
  return {x.data(), swap(x.extents()), swap(x.strides())};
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

/// `across` with its padding made part of the image, if padding acts as a value and is not much
/// wider than the image. The windows of a row then form one region instead of one each.
inline Sweep absorb_padding(Sweep across, const Arithmetic& a) {
  const int64_t end = (across.outputs - 1) * across.stride + across.window - across.before;
  const int64_t padding = across.before + std::clamp<int64_t>(end - across.size, 0, across.after);
  if ((a.is_max || a.counts_padding) && padding <= 4 * across.size) {
    across.size += padding;
    across.before = across.after = 0;
  }
  return across;
}

/// Sets all columns of `totals` but the `count` from `first`.
template <class Total>
void fill_margins(const Images<Total>& totals, int64_t first, int64_t count, Total value) {
  const auto [images, rows, columns, channels] = totals.extents();
  for (int64_t image = 0; image < images && count < columns; ++image) {
    for (int64_t row = 0; row < rows; ++row) {
      Total* start = &totals(image, row, 0, 0);
      std::fill(start, start + first * channels, value);
      std::fill(start + (first + count) * channels, start + columns * channels, value);
    }
  }
}

/// Each window over an edge is a region of its own, which pays for a call and for all its taps.
/// Running sums cost more for each output, but nothing for the width. Costs are about nanoseconds.
inline bool suits_running_sums(const Sweep& across, int64_t rows, int64_t channels) {
  constexpr int64_t cost_of_a_call = 100, cost_of_an_output = 5, lanes = 16;
  const int64_t overhang = (across.outputs - 1) * across.stride + across.window - across.size;
  const int64_t at_edges = std::min(overhang / across.stride, across.outputs);
  const int64_t tap = channels < few_channels ? channels : (channels - 1) / lanes + 1;
  return at_edges * (cost_of_a_call + rows * across.span(1) * tap) >
         rows * channels * (cost_of_an_output * across.outputs + across.size);
}

/// Averages the rows of `down` from `totals`, which has `parts` rows for each.
inline void average_running(runtime::Call& call, const Job& job, const Arithmetic& a,
                            const Run& down, const Images<uint16_t>& totals, int64_t parts) {
  const auto narrow = [](int64_t value) { return static_cast<int32_t>(value); };
  const auto [size, window, stride, before, after, outputs] = job.across;
  const View<const uint16_t, 5> in_parts(totals.data(), {totals.extent(image_axis), down.count,
                                                         parts, size, totals.extent(channel_axis)});
  call.run(kernels::pool_running_mean, runtime::ShapeClass::general, in_parts, narrow(window),
           narrow(stride), narrow(before), narrow(a.counts_padding ? -before : 0),
           narrow(a.counts_padding ? size + after : size), narrow(down.taps * a.zero),
           static_cast<int64_t>(a.ratio.numerator),
           static_cast<int64_t>(a.ratio.denominator) * down.divisor, a.flip, a.out_zero, a.lowest,
           a.highest, job.out.slice(row_axis, down.first, down.count));
}

/// Reduces columns to `Total`s, in as many parts as keep those from overflowing, and then rows.
template <class Total>
void pool_separably(runtime::Call& call, const Job& job, const Arithmetic& a) {
  const int64_t images = job.x.extent(image_axis), channels = job.x.extent(channel_axis);
  const int64_t width = job.across.size;
  const Job padded = {job.x, job.out, job.down, absorb_padding(job.across, a)};
  const int64_t margin = job.across.before - padded.across.before;
  const int64_t part_taps = a.is_max ? job.down.window : max_16_bit_terms;
  const Run every_column = {0, width, 0, 1, 1, 1};
  job.down.for_each_run(a.counts_padding, [&](const Run& down) {
    const int64_t parts = (down.taps - 1) / part_taps + 1;
    const Scratch<Total> scratch({images, down.count * parts, padded.across.size, channels});
    const Images<Total>& totals = scratch.view();
    for (int64_t part = 0; part < parts; ++part) {
      Run rows = down;
      rows.cell += part * part_taps;
      rows.taps = std::min(part_taps, down.taps - part * part_taps);
      const Images<Total> part_totals(
          &totals(0, part, 0, 0), {images, down.count, padded.across.size, channels},
          {totals.stride(image_axis), parts * totals.stride(row_axis), channels, 1});
      // The lowest code, or a column of real zeros.
      fill_margins(part_totals, margin, width,
                   static_cast<Total>(a.is_max ? a.flip : rows.taps * a.zero));
      run_kernel(call,
                 KernelViews(windows_of(job.x, rows, every_column),
                             part_totals.slice(column_axis, margin, width)),
                 {.is_max = a.is_max, .flip = a.flip}, {});
    }
    if constexpr (std::is_same_v<Total, uint16_t>) {
      if (suits_running_sums(padded.across, images * down.count, channels)) {
        return average_running(call, padded, a, down, totals, parts);
      }
    }
    pool_rows(call, padded, a, down, totals, {0, down.count, 0, parts, parts, 1});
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

}  // namespace sylvite::pooling
