// The separable route: the columns under a row of windows are reduced first, once for all of them.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <type_traits>

#include "generators/pool/layout.h"
#include "kernels/pool.h"
#include "runtime/call.h"
#include "schedules/plan/rounding.h"
#include "schedules/plan/scratch.h"
#include "schedules/pool/plan.h"
#include "schedules/pool/plan/generic.h"
#include "schedules/pool/plan/regions.h"

namespace sylvite::pooling {

/// Makes the padding part of the image, if it acts as a value and is not much wider than the image.
/// The windows of a row then form one region instead of one each.
inline void absorb_padding(Axis& across, const Arithmetic& a) {
  const int64_t overhang = across.span(across.positions) - across.before - across.cells;
  const int64_t padding = across.before + std::clamp<int64_t>(overhang, 0, across.after);
  if ((a.is_max || a.counts_padding) && padding <= 4 * across.cells) {
    across.cells += padding;
    across.before = across.after = 0;
  }
}

/// Sets all columns of `totals` but the `kept` ones.
template <class Total>
void fill_margins(const Images<Total>& totals, const Range& kept, Total value) {
  const auto [images, rows, columns, channels] = totals.extents();
  for (int64_t image = 0; image < images && kept.count < columns; ++image) {
    for (int64_t row = 0; row < rows; ++row) {
      Total* start = &totals(image, row, 0, 0);
      std::fill(start, start + kept.first * channels, value);
      std::fill(start + kept.end() * channels, start + columns * channels, value);
    }
  }
}

/// Each window over an edge is a region of its own, which pays for a call and for all its taps.
/// Running sums cost more for each output, but nothing for the width. Costs are about nanoseconds.
inline bool suits_running_sums(const Axis& across, int64_t rows, int64_t channels) {
  constexpr int64_t cost_of_a_call = 100, cost_of_an_output = 5, lanes = 16;
  const int64_t overhang = across.span(across.positions) - across.cells;
  const int64_t at_edges = std::min(overhang / across.stride, across.positions);
  const int64_t tap = channels < few_channels ? channels : ceil_div(channels, lanes);
  return at_edges * (cost_of_a_call + rows * across.covered(1) * tap) >
         rows * channels * (cost_of_an_output * across.positions + across.cells);
}

/// Averages the rows of `down` from `totals`, which has `parts` rows for each.
inline void average_running(runtime::Call& call, const Job& job, const Arithmetic& a,
                            const Segment& down, const Images<uint16_t>& totals, int64_t parts) {
  const auto [images, rows, columns, channels] = totals.extents();
  const View<const uint16_t, 5> in_parts(totals.data(),
                                         {images, down.count, parts, columns, channels});
  const WindowAxis<int64_t>& across = job.across;
  run_with_rule(call, kernels::pool_running_mean, a,
                job.out.slice(row_axis, down.first, down.count), in_parts, across,
                static_cast<int32_t>(job.across.after), static_cast<int32_t>(down.taps),
                static_cast<int32_t>(down.divisor));
}

/// Reduces columns to `Total`s, in as many parts as keep those from overflowing, and then rows.
template <class Total>
void pool_through_totals(runtime::Call& call, const Job& job, const Arithmetic& a) {
  const int64_t images = job.x.extent(image_axis), channels = job.x.extent(channel_axis);
  Job padded = job;
  absorb_padding(padded.across, a);
  const int64_t width = padded.across.cells;
  const Range in_image = {job.across.before - padded.across.before, job.across.cells};
  const int64_t part_taps = a.is_max ? job.down.taps : max_16_bit_terms;
  const Segment every_column = {0, in_image.count, 0, 1, 1, 1};
  for_each_segment(job.down, a, [&](const Segment& down) {
    const int64_t parts = ceil_div(down.taps, part_taps);
    const std::array extents = {images, down.count * parts, width, channels};
    Scratch<Total, small_scratch> scratch(volume(extents));
    const Images<Total> totals = scratch.view(extents);
    for (int64_t part = 0; part < parts; ++part) {
      Segment rows = down;
      rows.cell += part * part_taps;
      rows.taps = std::min(part_taps, down.taps - part * part_taps);
      const Images<Total> part_totals(
          &totals(0, part, 0, 0), {images, down.count, width, channels},
          {totals.stride(image_axis), parts * totals.stride(row_axis), channels, 1});
      // The lowest code, or a column of real zeros.
      fill_margins(part_totals, in_image,
                   static_cast<Total>(a.is_max ? a.flip : rows.taps * a.zero));
      run_kernel(call,
                 KernelViews(windows_of(job.x, rows, every_column),
                             part_totals.slice(column_axis, in_image.first, in_image.count)),
                 {.is_max = a.is_max, .flip = a.flip}, {});
    }
    if constexpr (std::is_same_v<Total, uint16_t>) {
      // Only the running sums can round a huge window.
      if ((job.has_huge_window() ||
           suits_running_sums(padded.across, images * down.count, channels)) &&
          routes::pool::running_sums.take()) {
        return average_running(call, padded, a, down, totals, parts);
      }
    }
    pool_rows(call, padded, a, down, totals, {0, down.count, 0, parts, parts, 1});
  });
}

inline void pool_separably(runtime::Call& call, const Job& job, const Arithmetic& a) {
  (a.is_max ? pool_through_totals<uint8_t> : pool_through_totals<uint16_t>)(call, job, a);
}

}  // namespace sylvite::pooling
