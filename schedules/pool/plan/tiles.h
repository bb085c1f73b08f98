// Cuts a pooling call into tiles, which threads share, and rearranges those that gain from it.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>

#include "runtime/call.h"
#include "schedules/pool/plan/routes.h"
#include "sylvite/reorder.h"

namespace sylvite::pooling {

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
  if (route != Route::transposed && suits_rows_first(job)) {
    pool_as_laid_out(
        call, {swap_rows_and_columns(job.x), swap_rows_and_columns(job.out), job.across, job.down},
        a);
    return;
  }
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
