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
#include "schedules/plan/rounding.h"
#include "schedules/pool/plan/gpu.h"
#include "schedules/pool/plan/rounding.h"

namespace sylvite::pooling {
namespace {

using GpuJob = PoolJob<int64_t, int64_t>;

/// An axis of the input and the output, whose steps count bytes. They are 0 if never taken.
struct Axis {
  int64_t in_extent = 1, out_extent = 1, in_step = 0, out_step = 0;
};

/// A call, with its axes merged as far as that helps.
struct Problem {
  explicit Problem(const Job& job)
      : x(job.x.data()), out(job.out.data()), down(job.down), across(job.across) {
    const auto axis = [&](int i) {
      const int64_t in_extent = job.x.extent(i), out_extent = job.out.extent(i);
      return Axis{in_extent, out_extent, in_extent > 1 ? job.x.stride(i) : 0,
                  out_extent > 1 ? job.out.stride(i) : 0};
    };
    images = axis(image_axis);
    rows = axis(row_axis);
    columns = axis(column_axis);
    channels = axis(channel_axis);
    channels_last = channels.in_step == 1 && channels.out_step == 1;
    if (!channels_last) {
      join_images_to_channels();
    }
    const auto is_global = [](const Sweep& s) {
      return s.window == s.size && s.before == 0 && s.outputs == 1;
    };
    if (is_global(down) && is_global(across) && rows.in_step == across.size * columns.in_step) {
      const int64_t cells = down.size * across.size;
      columns.in_extent = cells;
      rows = {};
      across = {cells, cells, 1, 0, 0, 1};
      down = {1, 1, 1, 0, 0, 1};
    }
  }

  /// A thread takes a group of channels, so planes should have as many as can be.
  void join_images_to_channels() {
    const int64_t count = channels.in_extent, planes = count * images.in_extent;
    if (images.in_step == count * channels.in_step && planes <= max_extent &&
        images.out_step == count * channels.out_step) {
      channels.in_extent = channels.out_extent = planes;
      images = {};
    } else if (count < std::min<int64_t>(images.in_extent, pool_group(PoolForm::planes))) {
      std::swap(channels, images);
    }
  }

  /// The most channels, up to 16, that can be read and written as aligned words.
  [[nodiscard]] int word_bytes() const {
    grid::Alignment alignment;
    for (const Axis& axis : {images, rows, columns}) {
      alignment.of(axis.in_step).of(axis.out_step);
    }
    return channels_last ? alignment.of(channels.in_extent).of(x).of(out).bytes() : 1;
  }

  /// Whether rows are runs of bytes, and the aligned 16 bytes around any of them are all in x.
  [[nodiscard]] bool has_whole_words() const {
    grid::Alignment alignment;
    int64_t run = 1;
    for (const Axis& axis : {columns, rows, channels, images}) {
      if (axis.in_step == run) {
        run *= axis.in_extent;
      } else {
        alignment.of(axis.in_step);
      }
    }
    return columns.in_step == 1 && alignment.of(run).of(x).bytes() == wide_bytes;
  }

  [[nodiscard]] int64_t taps() const { return down.span(1) * across.span(1); }

  /// The windows of all groups of this many channels.
  [[nodiscard]] int64_t windows(int64_t group) const {
    return images.out_extent * down.outputs * across.outputs * ceil_div(channels.in_extent, group);
  }

  const uint8_t* x;
  uint8_t* out;
  Sweep down, across;
  Axis images, rows, columns, channels;
  bool channels_last;
};

struct Method {
  PoolForm form;
  int word_bytes;  ///< The unit of the job's steps.
  bool has_teams;
};

Method choose_method(const Problem& p) {
  const int word_bytes = p.word_bytes();
  const int64_t width = p.across.span(1);
  const bool has_long_rows =
      !p.channels_last && suits_long_runs(width, p.across.outputs, p.across.stride);
  if (has_long_rows && p.has_whole_words()) {
    return {PoolForm::runs, 1, true};
  }
  Method alone = {PoolForm::bytes, 1, true};
  if (word_bytes == wide_bytes) {
    alone = {PoolForm::words, wide_bytes, false};
  } else if (p.channels_last && p.channels.in_extent >= pool_adjacent_bytes) {
    alone = {PoolForm::pixels, 1, false};
  } else if (p.columns.in_step == 1 && p.across.size >= pool_adjacent_bytes && !has_long_rows) {
    alone = {PoolForm::planes, 1, false};
  }
  // A thread with a large window to itself is slow, unless there are many such.
  constexpr int64_t few_taps = 32;
  if (p.taps() < few_taps ||
      p.windows(alone.word_bytes * pool_group(alone.form)) >= grid::enough_threads / 4) {
    return alone;
  }
  return word_bytes >= 4 ? Method{PoolForm::words, 4, true} : Method{PoolForm::bytes, 1, true};
}

/// Sets the windows, the team of each, and the turns of its members.
void share_windows(const Problem& p, const Method& m, GpuJob& job) {
  const int64_t height = p.down.span(1);
  int64_t width = p.across.span(1);
  if (m.form == PoolForm::runs) {
    // A run may begin anywhere in a word.
    const bool starts_aligned =
        p.across.outputs == 1 &&
        grid::Alignment().of(p.rows.in_step).of(p.channels.in_step).of(p.images.in_step).bytes() ==
            wide_bytes;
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
  const auto axis = [&](const Sweep& s, int64_t members, int64_t taps) {
    return GpuJob::Axis{
        s.size, s.window, s.stride, s.before, s.after, log2(members), ceil_div(taps, members)};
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

  // As in schedules/pool/plan/rounding.h, but with one fraction for all divisors.
  const int64_t terms = a.is_max ? 1 : p.taps();
  const int64_t divisor = a.is_max ? 1 : p.down.window * p.across.window;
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
  if (p.images.in_extent > 1 || 2 * p.channels.in_extent > group ||
      p.windows(1) < grid::least_banded_outputs) {
    return {};
  }
  for (const auto& [index, s, axis] :
       {std::tuple{y_axis, p.down, p.rows}, {x_axis, p.across, p.columns}}) {
    const grid::Bands bands =
        grid::Bands::within(index, s.outputs, ceil_div(s.before, s.stride),
                            (s.size + s.before - s.window + s.stride) / s.stride, 1, group);
    if (bands.count > 0) {
      p.images = std::exchange(
          p.channels, {1, 1, bands.length * s.stride * axis.in_step, bands.length * axis.out_step});
      return bands;
    }
  }
  return {};
}

void pool_directly(runtime::Call& call, const Job& job, const Arithmetic& a) {
  Problem p(job);
  const Method m = choose_method(p);
  const grid::Bands bands = m.form == PoolForm::planes ? make_bands(p) : grid::Bands{};
  GpuJob gpu{};
  share_windows(p, m, gpu);
  set_arithmetic(p, a, gpu);

  const int64_t bytes = m.word_bytes, channels = p.channels.in_extent / bytes;
  p.channels = {channels, channels, p.channels.in_step * bytes, p.channels.out_step * bytes};
  const auto lay_out = [&](int64_t Axis::* extent, int64_t Axis::* step, GpuJob::Steps& steps) {
    grid::Reach reach;
    for (const Axis& axis : {p.images, p.rows, p.columns, p.channels}) {
      reach.add(axis.*extent, axis.*step / bytes);
    }
    steps = {-reach.low, p.channels.*step / bytes, p.columns.*step / bytes, p.rows.*step / bytes,
             p.images.*step / bytes};
    return reach;
  };
  const grid::Reach in = lay_out(&Axis::in_extent, &Axis::in_step, gpu.in);
  const grid::Reach out = lay_out(&Axis::out_extent, &Axis::out_step, gpu.out);

  const int64_t groups = ceil_div(channels, pool_group(m.form));
  const std::array extents = {p.channels_last ? groups : 1, p.across.outputs, p.down.outputs,
                              p.channels_last ? 1 : groups, p.images.out_extent};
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

void pool_on_gpu(runtime::Call& call, const Job& job, const Arithmetic& a) {
  // The maxima of large overlapping windows are taken down the image and then across it. A pass
  // costs about as much as `overhead` taps, and the launch of a small one more than it saves.
  constexpr int64_t overhead = 8, least_outputs = 1 << 16, most_scratch = 1 << 28;
  auto extents = job.out.extents();
  const int64_t lines = extents[image_axis] * extents[row_axis] * extents[channel_axis];
  const int64_t height = job.down.span(1), width = job.across.span(1);
  const int64_t columns = std::exchange(extents[column_axis], job.across.size);
  if (!a.is_max || (height + overhead) * job.across.size >= (height - 1) * width * columns ||
      lines * columns < least_outputs || lines > most_scratch / job.across.size) {
    return pool_directly(call, job, a);
  }
  const runtime::cuda::Scratch scratch =
      runtime::cuda::allocate(call.queue(), lines * job.across.size);
  const Images<uint8_t> maxima = images_like(job.out, extents, scratch.get());
  const auto every = [](int64_t size) { return Sweep{size, 1, 1, 0, 0, size}; };
  pool_directly(call, {job.x, maxima, job.down, every(job.across.size)}, {.flip = a.flip});
  pool_directly(call, {maxima, job.out, every(job.down.outputs), job.across}, a);
}

}  // namespace sylvite::pooling
