// Chooses the route of a call on the CPU, and cuts the call into tiles, which threads share.
#include "schedules/pool/plan.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <utility>

#include "kernels/pool.h"
#include "schedules/plan/loop_nest.h"
#include "schedules/plan/scratch.h"
#include "schedules/plan/tiling.h"
#include "schedules/pool/plan/generic.h"
#include "schedules/pool/plan/regions.h"
#include "schedules/pool/plan/separable.h"
#include "sylvite/reorder.h"

namespace sylvite::pooling {
namespace {

using runtime::Call;

/// The lanes of a vector in the estimates below.
constexpr int64_t vector = 32;

/// The cells from one window to the next, where a lone window counts as overlapping none.
int64_t step_of(const Axis& axis) { return axis.positions > 1 ? axis.stride : axis.covered(1); }

bool has_dense_pixels(const Job& job) {
  return job.x.stride(column_axis) == job.x.extent(channel_axis);
}

/// Whether windows of one channel are long, and overlap so little that each is best read whole.
bool suits_whole_windows(const Job& job) {
  if (job.x.extent(channel_axis) != 1 || !has_dense_pixels(job) || job.is_dilated()) {
    return false;
  }
  const int64_t height = job.down.covered(1), width = job.across.covered(1);
  const int64_t stride = step_of(job.across);
  const int64_t run = job.x.stride(row_axis) == width ? width * height : width;
  // In steps of a vector for each output. Rows of sums take half as many lanes, or one.
  const int64_t direct = height * width / vector;
  const int64_t separable = height * stride / vector + std::min(2 * stride * width / vector, width);
  return suits_long_runs(run, job.across.positions, stride) && direct <= separable &&
         routes::pool::long_runs.is_on();
}

bool suits_separable(const Job& job, Isa isa) {
  if (job.is_dilated()) {
    return false;
  }
  const int64_t height = job.down.covered(1), width = job.across.covered(1);
  const int64_t channels = job.x.extent(channel_axis), stride = step_of(job.across);
  if (channels < few_channels && has_dense_pixels(job)) {
    // Either route works on every pixel of a row, so a small stride does not matter.
    const bool has_wide_border = job.across.before + job.across.after > 4;
    return (height > 1 || has_wide_border) && height * width > 9 && stride <= 4 * width &&
           !suits_whole_windows(job);
  }
  const int64_t saved_taps = height * width - width - thresholds::pool::pass_taps(isa);
  if (saved_taps <= 0) {
    return false;
  }
  // Costs count the lanes of each tap. A pixel takes whole vectors, but the columns of a dense row
  // waste none.
  const auto tile = static_cast<int64_t>(std::bit_floor<uint64_t>(std::min(channels, vector)));
  const auto pixel = static_cast<double>(ceil_div(channels, tile) * vector);
  const double column = has_dense_pixels(job) ? static_cast<double>(channels) : pixel;
  return static_cast<double>(saved_taps) * pixel > static_cast<double>(height * stride) * column;
}

/// The rows of large planes fill vectors well enough, and their borders are a small part of them.
bool suits_transposed(const Job& job, Isa isa) {
  const int64_t most_cells =
      thresholds::pool::transposed_cells(isa) * (job.across.cells < 64 ? 4 : 1);
  return job.x.extent(channel_axis) == 1 && has_dense_pixels(job) &&
         job.x.extent(image_axis) >= 16 && job.down.cells * job.across.cells <= most_cells &&
         !suits_whole_windows(job);
}

/// Whether windows overlap so much more down the image than across it that rows are best reduced
/// before columns, although that fills vectors less well.
bool suits_rows_first(const Job& job) {
  const int64_t height = job.down.covered(1), width = job.across.covered(1);
  const int64_t channels = job.x.extent(channel_axis);
  const int64_t penalty =
      channels >= few_channels || (channels == 1 && width >= long_run_taps) ? 4 : 32;
  return !job.is_dilated() && penalty * (width * step_of(job.down) + height) <
                                  height * std::min(step_of(job.across), width) + width;
}

/// Whether pixels of few channels lie apart, and all of them are read.
bool suits_packed(const Job& job) {
  return job.x.extent(channel_axis) < few_channels && !has_dense_pixels(job) &&
         step_of(job.across) <= job.across.covered(1) && job.down.stride <= job.down.covered(1) &&
         !job.is_dilated() && job.taps() > 1;
}

/// A tile reads about `budget` columns of windows, counted in each row, channel and image. That
/// bounds its scratch memory, and keeps its borders in the cache.
Tiling<4> tiles_of_rows(const Job& job, int64_t budget, bool is_parallel) {
  const Axis& across = job.across;
  Tiling<4> tiling(job.out.extents());
  const auto& tile = tiling.tile();
  // Neighbours overlap by nearly a window, so channels are cut before a tile is narrower than four.
  const int64_t whole_row = across.covered(across.positions);
  const int64_t least_span = std::min(4 * across.span(1), whole_row);
  const int64_t unit = is_parallel && tile[channel_axis] <= 64 ? 32 : 64;
  tiling.cut(channel_axis, std::max<int64_t>(budget / least_span / unit, 1) * unit);
  if (const int64_t span = std::max(budget / tile[channel_axis], least_span); span < whole_row) {
    tiling.cut(column_axis, (span - across.span(1)) / across.stride + 1);
  }
  const int64_t row = across.covered(tile[column_axis]) * tile[channel_axis];
  tiling.cut(row_axis, budget / row);
  tiling.cut(image_axis, budget / (row * tile[row_axis]));
  return tiling;
}

/// Whole planes, enough to fill vectors.
Tiling<4> tiles_of_planes(const Job& job, int64_t budget, bool /*is_parallel*/) {
  const int64_t cells =
      std::max(job.down.cells * job.across.cells, job.down.positions * job.across.positions);
  const int64_t vectors = std::max<int64_t>(budget / (cells * vector), cells <= 1024 ? 2 : 1);
  Tiling<4> tiling(job.out.extents());
  tiling.cut(image_axis, vectors * vector);
  return tiling;
}

/// Calls `body(call, tile)` for each tile that `cut` makes.
template <class Body>
void for_each_tile(Call& call, const Job& job, Tiling<4> (*cut)(const Job&, int64_t, bool),
                   int64_t budget, const Body& body) {
  const auto [images, rows, columns, channels] = job.out.extents();
  const int64_t pixels = std::max(job.down.cells, rows) * std::max(job.across.cells, columns);
  if (call.threads() > 1) {
    const int64_t whole = images * rows * job.across.covered(columns) * channels;
    budget = std::min(budget, whole / (4 * call.threads()));
  } else if (pixels <= budget && images * channels * pixels <= budget) {
    return body(call, job);  // A tiny call would notice the divisions of `cut`.
  }
  cut(job, budget, call.threads() > 1).for_each(call, [&](const auto& tile, Call& inner) {
    body(inner, part_of(job, tile));
  });
}

bool is_huge_average(const Job& job, const Arithmetic& a) {
  return !a.is_max && job.has_huge_window();
}

void pool_as_laid_out(Call& call, const Job& job, const Arithmetic& a) {
  const bool is_separable = (is_huge_average(job, a) || suits_separable(job, call.isa())) &&
                            routes::pool::separable.take();
  if (!is_separable) {
    routes::pool::direct.note();
  }
  const int64_t budget = is_separable || job.x.extent(channel_axis) < few_channels
                             ? thresholds::pool::scratch_tile_bytes(call.isa())
                             : thresholds::pool::tile_bytes(call.isa());
  for_each_tile(call, job, tiles_of_rows, budget, [&](Call& inner, const Job& tile) {
    (is_separable ? pool_separably : pool_directly)(inner, tile, a);
  });
}

/// Copies the pixels side by side first.
void pool_packed(Call& call, const Job& job, const Arithmetic& a) {
  Scratch<uint8_t> scratch(volume(job.x.extents()));
  const Images<uint8_t> x = scratch.view(job.x.extents());
  call.run(kernels::pool_pick_pixels, runtime::ShapeClass::general, job.x, x);
  pool_as_laid_out(call, {x, job.out, job.down, job.across}, a);
}

/// Pools planes as the channels of one image.
void pool_transposed(Call& call, const Job& job, const Arithmetic& a) {
  const int64_t planes = job.x.extent(image_axis);
  const std::array<int64_t, 4> cells = {1, job.down.cells, job.across.cells, planes};
  const std::array<int64_t, 4> outputs = {1, job.down.positions, job.across.positions, planes};
  Scratch<uint8_t> x(volume(cells)), out(volume(outputs));
  const Shape swap_planes_and_channels = {channel_axis, row_axis, column_axis, image_axis};
  const Context serial = Context::cpu(1).with_max_isa(call.isa());
  permute(job.x, x.view(cells), swap_planes_and_channels, serial);
  pool_as_laid_out(call, {x.view(cells), out.view(outputs), job.down, job.across}, a);
  permute(out.view(outputs), job.out, swap_planes_and_channels, serial);
}

Job with_rows_as_columns(const Job& job) {
  const auto swap = [](const auto& v) { return std::array{v[0], v[2], v[1], v[3]}; };
  return {{job.x.data(), swap(job.x.extents()), swap(job.x.strides())},
          {job.out.data(), swap(job.out.extents()), swap(job.out.strides())},
          job.across,
          job.down};
}

/// The channels of each pixel are adjacent.
void pool_pixels(Call& call, const Job& job, const Arithmetic& a) {
  const int64_t budget = thresholds::pool::scratch_tile_bytes(call.isa());
  if (suits_transposed(job, call.isa()) && routes::pool::transposed.take()) {
    for_each_tile(call, job, tiles_of_planes, budget,
                  [&](Call& inner, const Job& tile) { pool_transposed(inner, tile, a); });
  } else if (suits_rows_first(job) && routes::pool::rows_first.take()) {
    pool_as_laid_out(call, with_rows_as_columns(job), a);
  } else if (suits_packed(job) && routes::pool::packed.take()) {
    // Its scratch memory holds all the input rows of a tile.
    for_each_tile(call, job, tiles_of_rows, budget / job.down.stride,
                  [&](Call& inner, const Job& tile) { pool_packed(inner, tile, a); });
  } else {
    pool_as_laid_out(call, job, a);
  }
}

/// NCHW is NHWC with one channel and more images. If batch and channels do not join into one axis,
/// the shorter of them is a loop here.
void pool_planes(Call& call, const Job& job, const Arithmetic& a) {
  LoopNest<2> nest;
  for (const int axis : {channel_axis, image_axis}) {
    nest.add({job.x.extent(axis), job.x.stride(axis), job.out.stride(axis)});
  }
  Loop planes = nest.or_single(0), outer = nest.or_single(1);
  if (planes.extent < outer.extent) {
    std::swap(planes, outer);
  }
  const auto planes_of = [&]<class T>(const Images<T>& v, LoopStride stride, int64_t index) {
    return Images<T>(v.data() + index * outer.*stride,
                     {planes.extent, v.extent(row_axis), v.extent(column_axis), 1},
                     {planes.*stride, v.stride(row_axis), 1, 1});
  };
  call.for_each(outer.extent, [&](int64_t index, Call& inner) {
    pool_pixels(inner,
                {planes_of(job.x, &Loop::in, index), planes_of(job.out, &Loop::out, index),
                 job.down, job.across},
                a);
  });
}

/// The kernels of regions step from one window or tap to the next by a 32-bit stride. They take no
/// window without a cell, as one can be whose taps lie further apart than the image is long.
bool suits_regions(const Job& job) {
  const auto suits = [&](const Axis& windows, int axis) {
    const int64_t step = std::max(windows.positions > 1 ? windows.stride : 1, windows.dilation);
    return std::abs(step * job.x.stride(axis)) <= max_extent && windows.dilation <= windows.cells;
  };
  return suits(job.down, row_axis) && suits(job.across, column_axis);
}

/// Whether the tuned routes can round this call exactly.
bool suits_tuned_rounding(const Job& job, const Arithmetic& a) {
  if (is_huge_average(job, a)) {
    // The scratch memory of the separable route grows with the window's sides.
    return std::max(job.down.taps, job.across.taps) <= 1 << 14 && routes::pool::separable.is_on() &&
           routes::pool::running_sums.is_on();
  }
  // With a small divisor, the ratios below 2^-9 that scale_ratio merges can give different codes.
  return a.given_divisor == 0 || (a.given_divisor <= max_tuned_cells && a.exact.numerator > 0 &&
                                  a.ratio.numerator > a.ratio.denominator >> 9);
}

template <class Code>
int64_t generic_tile(const Call& call, const JobOf<Code>& job) {
  return std::max(thresholds::pool::tile_bytes(call.isa()) / job.taps(), vector);
}

}  // namespace

void pool_on_cpu(Call& call, const JobOf<uint16_t>& job, const ArithmeticOf<uint16_t>& a) {
  pool_generically(call, job, a,
                   a.is_max ? kernels::pool_generic_max_16 : kernels::pool_generic_sum_16,
                   generic_tile(call, job));
}

void pool_on_cpu(Call& call, const Job& job, const Arithmetic& a) {
  // Every other route ends in the regions of the direct one, and so is off when that is.
  if (!suits_regions(job) || !suits_tuned_rounding(job, a) || !routes::pool::direct.is_on()) {
    pool_generically(call, job, a, a.is_max ? kernels::pool_generic_max : kernels::pool_generic_sum,
                     generic_tile(call, job));
  } else if (job.x.stride(channel_axis) == 1 && job.out.stride(channel_axis) == 1) {
    pool_pixels(call, job, a);
  } else {
    pool_planes(call, job, a);
  }
}

}  // namespace sylvite::pooling
