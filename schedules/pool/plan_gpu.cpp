// Chooses the kernel of a call on a GPU, and how its threads share the windows.
#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <tuple>
#include <utility>

#include "generators/pool/gpu_layout.h"
#include "kernels/pool.h"
#include "runtime/cuda.h"
#include "schedules/plan/gpu_grid.h"
#include "schedules/plan/gpu_sweep.h"
#include "schedules/plan/loop_nest.h"
#include "schedules/plan/rounding.h"
#include "schedules/pool/plan.h"
#include "schedules/pool/plan/generic.h"
#include "schedules/pool/plan/requantizer.h"

namespace sylvite::pooling {
namespace {

using GpuJob = PoolJob<int64_t, int64_t>;

/// Windows that leave an axis as it is.
Axis every_cell(int64_t cells) { return {{.cells = cells, .positions = cells, .taps = 1}}; }

/// A call, with its axes merged as far as that helps. Loops have the extents of the input, and
/// strides in bytes, which are 0 if never taken.
struct Problem {
  explicit Problem(const Job& job)
      : x(job.x.data()), out(job.out.data()), down(job.down), across(job.across) {
    const auto axis = [&](int i) {
      return Loop{job.x.extent(i), job.x.extent(i) > 1 ? job.x.stride(i) : 0,
                  job.out.extent(i) > 1 ? job.out.stride(i) : 0};
    };
    images = axis(image_axis);
    rows = axis(row_axis);
    columns = axis(column_axis);
    channels = axis(channel_axis);
    channels_last = channels.in == 1 && channels.out == 1;
    if (!channels_last) {
      join_images_to_channels();
    }
    const auto is_global = [](const Axis& s) {
      return s.taps == s.cells && s.before == 0 && s.positions == 1;
    };
    if (is_global(down) && is_global(across) && rows.in == across.cells * columns.in) {
      const int64_t cells = down.cells * across.cells;
      columns.extent = cells;
      rows = {};
      across = {{.cells = cells, .positions = 1, .taps = cells}};
      down = every_cell(1);
    }
  }

  /// A thread takes a group of channels, so planes should have as many as can be.
  void join_images_to_channels() {
    if (channels.is_continued_by(images) && channels.extent * images.extent <= max_extent) {
      channels.extent *= std::exchange(images, {}).extent;
    } else if (channels.extent < std::min<int64_t>(images.extent, pool_group(PoolForm::planes))) {
      std::swap(channels, images);
    }
  }

  /// The most channels, up to 16, that can be read and written as aligned words.
  [[nodiscard]] int word_bytes() const {
    grid::Alignment alignment;
    for (const Loop& axis : {images, rows, columns}) {
      alignment.of(axis.in).of(axis.out);
    }
    return channels_last ? alignment.of(channels.extent).of(x).of(out).bytes() : 1;
  }

  /// Whether rows are runs of bytes, and the aligned 16 bytes around any of them are all in x.
  [[nodiscard]] bool has_whole_words() const {
    grid::Alignment alignment;
    int64_t run = 1;
    for (const Loop& axis : {columns, rows, channels, images}) {
      if (axis.in == run) {
        run *= axis.extent;
      } else {
        alignment.of(axis.in);
      }
    }
    return columns.in == 1 && alignment.of(run).of(x).bytes() == wide_bytes;
  }

  [[nodiscard]] int64_t taps() const { return down.covered(1) * across.covered(1); }

  /// The windows of all groups of this many channels.
  [[nodiscard]] int64_t windows(int64_t group) const {
    return images.extent * down.positions * across.positions * ceil_div(channels.extent, group);
  }

  const uint8_t* x;
  uint8_t* out;
  Axis down, across;
  Loop images, rows, columns, channels;
  bool channels_last;
};

struct Method {
  PoolForm form;
  int word_bytes;  ///< The unit of the job's steps.
  bool has_teams;
  const runtime::Route* route;
};

Method choose_method(const Problem& p) {
  namespace route = routes::pool;
  const int word_bytes = p.word_bytes();
  const int64_t width = p.across.covered(1);
  const bool has_long_rows =
      !p.channels_last && suits_long_runs(width, p.across.positions, p.across.stride);
  if (has_long_rows && p.has_whole_words() && route::team_runs.is_on()) {
    return {PoolForm::runs, 1, true, &route::team_runs};
  }
  const Method team_of_bytes = {PoolForm::bytes, 1, true, &route::team_bytes};
  Method alone = team_of_bytes;
  if (word_bytes == wide_bytes && route::words.is_on()) {
    alone = {PoolForm::words, wide_bytes, false, &route::words};
  } else if (p.channels_last && p.channels.extent >= pool_adjacent_bytes && route::pixels.is_on()) {
    alone = {PoolForm::pixels, 1, false, &route::pixels};
  } else if (p.columns.in == 1 && p.across.cells >= pool_adjacent_bytes && !has_long_rows &&
             route::planes.is_on()) {
    alone = {PoolForm::planes, 1, false, &route::planes};
  }
  // A thread with a large window to itself is slow, unless there are many such.
  if (p.taps() < thresholds::pool::team_taps(Isa::cuda) ||
      p.windows(alone.word_bytes * pool_group(alone.form)) >= grid::enough_threads / 4) {
    return alone;
  }
  return word_bytes >= 4 && route::team_words.is_on()
             ? Method{PoolForm::words, 4, true, &route::team_words}
             : team_of_bytes;
}

/// Sets the windows, the team of each, and the turns of its members.
void share_windows(const Problem& p, const Method& m, GpuJob& job) {
  const int64_t height = p.down.covered(1);
  int64_t width = p.across.covered(1);
  if (m.form == PoolForm::runs) {
    // A run may begin anywhere in a word.
    const bool starts_aligned =
        p.across.positions == 1 &&
        grid::Alignment().of(p.rows.in).of(p.channels.in).of(p.images.in).bytes() == wide_bytes;
    width = ceil_div(width + (starts_aligned ? 0 : wide_bytes - 1), wide_bytes);
  }

  constexpr int64_t warp = 32, least_turns = 4;
  const bool members_are_adjacent = !p.channels_last;
  const int64_t windows = p.windows(m.word_bytes * pool_group(m.form));
  int64_t along_y = 1, along_x = 1;
  while (m.has_teams && along_y * along_x < pool_block_size) {
    const int64_t team = along_y * along_x, turns = height * width / team;
    const bool reads_short_runs =
        members_are_adjacent && along_x < warp && width >= 2 * least_turns * along_x;
    // One thread joins the totals of a team, which takes a tenth of a turn for each member.
    const bool lacks_threads =
        windows * team < grid::enough_threads && turns >= std::max(2 * least_turns, team / 4);
    if (!reads_short_runs && !lacks_threads) {
      break;
    }
    const bool widens = reads_short_runs || width / along_x >= least_turns * height / along_y;
    (widens ? along_x : along_y) *= 2;
  }
  const auto log2 = [](int64_t n) { return int64_t{std::countr_zero(static_cast<uint64_t>(n))}; };
  const auto axis = [&](const Axis& s, int64_t members, int64_t taps) {
    return GpuJob::Axis{
        s.cells, s.taps, s.stride, s.before, s.after, log2(members), ceil_div(taps, members)};
  };
  job.y = axis(p.down, along_y, height);
  job.x = axis(p.across, along_x, width);
  job.window_shift = members_are_adjacent ? log2(along_y * along_x) : 0;
  job.member_shift = members_are_adjacent ? 0 : log2(pool_block_size / (along_y * along_x));
}

void set_arithmetic(const Problem& p, const Arithmetic& a, GpuJob& job) {
  job.flip = a.flip;
  job.zero = a.zero;
  job.out_zero = a.out_zero;
  job.lowest = a.lowest;
  job.highest = a.highest;
  job.counts_padding = a.counts_padding ? 1 : 0;

  // As in schedules/pool/plan/requantizer.h, but with one fraction for all divisors.
  const int64_t terms = a.is_max ? 1 : p.taps();
  const int64_t divisor = a.is_max ? 1 : p.down.taps * p.across.taps;
  const Fraction ratio = simplest_equivalent(a.ratio, 2 * UINT8_MAX * terms);
  job.numerator = static_cast<int64_t>(ratio.numerator);
  job.denominator = static_cast<int64_t>(ratio.denominator);
  job.remainder_bits = 3 * job.denominator * divisor / 2 < INT32_MAX ? 32 : 64;
  job.remainder_bits = a.is_max && !a.requantizes() ? 0 : job.remainder_bits;
}

auto choose_kernel(const Method& m, bool is_max) {
  using namespace kernels;
  switch (m.form) {
    case PoolForm::planes:
      return is_max ? pool_gpu_planes_max : pool_gpu_planes_sum;
    case PoolForm::pixels:
      return is_max ? pool_gpu_pixels_max : pool_gpu_pixels_sum;
    case PoolForm::bytes:
      return is_max ? pool_gpu_team_bytes_max : pool_gpu_team_bytes_sum;
    case PoolForm::runs:
      return is_max ? pool_gpu_team_runs_max : pool_gpu_team_runs_sum;
    default:
      if (m.has_teams) {
        return is_max ? pool_gpu_team_words_max : pool_gpu_team_words_sum;
      }
      return is_max ? pool_gpu_words_max : pool_gpu_words_sum;
  }
}

/// Where there are too few planes to fill a group, moves them to the images, and gives the channels
/// the steps between bands.
grid::Bands make_bands(Problem& p) {
  constexpr int x_axis = 1, y_axis = 2, group = pool_group(PoolForm::planes);
  if (p.images.extent > 1 || 2 * p.channels.extent > group ||
      p.windows(1) < grid::least_banded_outputs) {
    return {};
  }
  for (const auto& [index, s, axis] :
       {std::tuple{y_axis, p.down, p.rows}, {x_axis, p.across, p.columns}}) {
    const grid::Bands bands =
        grid::Bands::within(index, s.positions, ceil_div(s.before, s.stride),
                            (s.cells + s.before - s.taps + s.stride) / s.stride, 1, group);
    if (bands.count > 0 && routes::pool::bands.take()) {
      p.images = std::exchange(p.channels,
                               {1, bands.length * s.stride * axis.in, bands.length * axis.out});
      return bands;
    }
  }
  return {};
}

void pool_in_one_pass(runtime::Call& call, const Job& job, const Arithmetic& a) {
  Problem p(job);
  const Method m = choose_method(p);
  if (job.is_dilated() || job.has_huge_window() || a.given_divisor != 0 || !m.route->take()) {
    return pool_generically(
        call, job, a, a.is_max ? kernels::pool_gpu_generic_max : kernels::pool_gpu_generic_sum,
        max_grid_size);
  }
  const grid::Bands bands = m.form == PoolForm::planes ? make_bands(p) : grid::Bands{};
  GpuJob gpu{};
  share_windows(p, m, gpu);
  set_arithmetic(p, a, gpu);

  const int64_t bytes = m.word_bytes, channels = p.channels.extent / bytes;
  p.channels = {channels, p.channels.in * bytes, p.channels.out * bytes};
  const auto lay_out = [&](int64_t Axis::* extent, LoopStride stride, GpuJob::Steps& steps) {
    const auto step = [&](const Loop& loop) { return loop.*stride / bytes; };
    grid::Reach reach;
    reach.add(p.images.extent, step(p.images)).add(p.down.*extent, step(p.rows));
    reach.add(p.across.*extent, step(p.columns)).add(channels, step(p.channels));
    steps = {-reach.low, step(p.channels), step(p.columns), step(p.rows), step(p.images)};
    return reach;
  };
  const grid::Reach in = lay_out(&Axis::cells, &Loop::in, gpu.in);
  const grid::Reach out = lay_out(&Axis::positions, &Loop::out, gpu.out);

  const int64_t groups = ceil_div(channels, pool_group(m.form));
  const std::array extents = {p.channels_last ? groups : 1, p.across.positions, p.down.positions,
                              p.channels_last ? 1 : groups, p.images.extent};
  const auto run = [&](const auto& x_words, const auto& out_words) {
    grid::for_each_grid(extents, bands, [&](const auto& windows, bool is_banded) {
      gpu.grid = windows;
      gpu.channels = is_banded ? bands.count : channels;
      sweeping::run_plan<int64_t>(call, choose_kernel(m, a.is_max), gpu, out_words, x_words);
    });
  };
  if (m.form == PoolForm::words) {
    const int64_t lanes = bytes / 4;
    return run(grid::pages_of<const uint32_t, const void>(p.x, in, lanes, lanes),
               grid::pages_of<uint32_t, void>(p.out, out, lanes, lanes));
  }
  const auto codes = grid::pages_of<uint8_t>(p.out, out, 1, 1);
  if (m.form == PoolForm::runs) {
    const grid::Reach words = {in.low / wide_bytes, in.high / wide_bytes};
    return run(grid::pages_of<const uint32_t, const void>(p.x, words, wide_lanes, wide_lanes),
               codes);
  }
  run(grid::pages_of<const uint8_t>(p.x, in, m.form == PoolForm::bytes ? 1 : pool_adjacent_bytes,
                                    1),
      codes);
}

/// Dense images in the layout of `like`.
Images<uint8_t> images_like(const Images<uint8_t>& like, const std::array<int64_t, 4>& extents,
                            void* data) {
  const auto [images, rows, columns, channels] = extents;
  const std::array<int64_t, 4> planar = {channels * rows * columns, columns, 1, rows * columns};
  return {static_cast<uint8_t*>(data), extents,
          like.stride(channel_axis) == 1 ? dense_strides(extents) : planar, Memory::cuda};
}

}  // namespace

void pool_on_gpu(runtime::Call& call, const JobOf<uint16_t>& job, const ArithmeticOf<uint16_t>& a) {
  pool_generically(call, job, a,
                   a.is_max ? kernels::pool_gpu_generic_max_16 : kernels::pool_gpu_generic_sum_16,
                   max_grid_size);
}

void pool_on_gpu(runtime::Call& call, const Job& job, const Arithmetic& a) {
  // The maxima of large overlapping windows are taken down the image and then across it. A pass
  // costs about as much as `overhead` taps, and the launch of a small one more than it saves.
  constexpr int64_t overhead = 8, least_outputs = 1 << 16, most_scratch = 1 << 28;
  auto extents = job.out.extents();
  const int64_t lines = extents[image_axis] * extents[row_axis] * extents[channel_axis];
  const int64_t height = job.down.covered(1), width = job.across.covered(1);
  const int64_t columns = std::exchange(extents[column_axis], job.across.cells);
  if (!a.is_max || job.is_dilated() ||
      (height + overhead) * job.across.cells >= (height - 1) * width * columns ||
      lines * columns < least_outputs || lines > most_scratch / job.across.cells ||
      !routes::pool::separable.take()) {
    return pool_in_one_pass(call, job, a);
  }
  const runtime::cuda::Scratch scratch =
      runtime::cuda::allocate(call.queue(), lines * job.across.cells);
  const Images<uint8_t> maxima = images_like(job.out, extents, scratch.get());
  pool_in_one_pass(call, {job.x, maxima, job.down, every_cell(job.across.cells)}, {.flip = a.flip});
  pool_in_one_pass(call, {maxima, job.out, every_cell(job.down.positions), job.across}, a);
}

}  // namespace sylvite::pooling
