#include <algorithm>
#include <cstdint>
#include <utility>

#include "generators/patches/gpu_layout.h"
#include "kernels/patches.h"
#include "schedules/patches/plan.h"
#include "schedules/patches/plan/generic.h"
#include "schedules/patches/plan/gpu_gather.h"
#include "schedules/plan/gpu_grid.h"
#include "schedules/plan/gpu_sweep.h"

namespace sylvite::patches {
namespace {

using Job = FoldJob<int64_t, int64_t>;

Job::Axis fold_axis(const SlidingAxis& a) {
  const auto [common, tap_period, window_period, most] = Periods(a);
  const int64_t inverse = modular_inverse(window_period, tap_period);
  return {.padding = a.before,
          .windows = a.positions,
          .taps = a.taps,
          .dilation = a.dilation,
          .stride = grid::divisor(a.stride),
          .common = grid::divisor(common),
          .tap_period = grid::divisor(tap_period),
          .window_period = grid::divisor(window_period),
          .inverse = inverse,
          .scaled_inverse = (inverse << 32) / tap_period,
          .most = most,
          .image_step = a.image_step,
          .window_step = a.window_step,
          .tap_step = a.tap_step};
}

/// Calls `visit` with the cell and each step that is ever taken.
template <class Visit>
void for_each_step(Geometry& g, const Visit& visit) {
  const auto along = [&](int64_t extent, int64_t& step) { visit(step = extent > 1 ? step : 0); };
  visit(g.cell);
  for (Loop* loop : {&g.images, &g.planes}) {
    along(loop->extent, loop->in);
    along(loop->extent, loop->out);
  }
  for (SlidingAxis* axis : {&g.y, &g.x}) {
    along(axis->cells, axis->image_step);
    along(axis->positions, axis->window_step);
    along(axis->taps, axis->tap_step);
  }
}

/// A thread takes a group of planes, so this makes them the longest axis that can serve.
void arrange_planes(Geometry& g) {
  if (g.planes.extent == 1 && g.cell % (32 * fold_group) == 0) {
    g.cell /= fold_group;
    g.planes = {fold_group, g.cell, g.cell};
  } else if (g.images.in == g.planes.extent * g.planes.in &&
             g.images.out == g.planes.extent * g.planes.out &&
             g.images.extent * g.planes.extent <= max_extent) {
    g.planes.extent *= std::exchange(g.images.extent, 1);
  } else if (g.planes.extent < std::min<int64_t>(g.images.extent, fold_group)) {
    std::swap(g.images, g.planes);
  }
}

constexpr int x_axis = 1, y_axis = 2;

grid::Bands choose_bands(const Geometry& g) {
  if (g.images.extent > 1 || 2 * g.planes.extent > fold_group ||
      g.planes.extent * g.y.cells * g.x.cells * g.cell < grid::least_banded_outputs) {
    return {};
  }
  const auto along = [](int axis, const SlidingAxis& a) {
    return grid::Bands::within(axis, a.cells, std::max<int64_t>(a.cell(0, a.taps - 1), 0),
                               a.cell(a.positions, 0), a.stride, fold_group);
  };
  const grid::Bands down = along(y_axis, g.y);
  const grid::Bands bands = down.count > 0 ? down : along(x_axis, g.x);
  return bands.count > 0 && routes::patches::fold_bands.take() ? bands : grid::Bands{};
}

void fold_cells(runtime::Call& call, const Folding& folding) {
  Geometry g = folding.geometry;
  const Type part = folding.part;
  const void* patches = folding.patches;
  void* image = folding.image;
  grid::Alignment alignment;
  for_each_step(g, [&](int64_t step) { alignment.of(step * part.bytes); });
  const bool is_wide = part == type_of<float> &&
                       alignment.of(patches).of(image).bytes() == wide_bytes &&
                       routes::patches::wide_words.take();
  const int lanes = is_wide ? wide_lanes : 1, group = is_wide ? 1 : fold_group;
  for_each_step(g, [&](int64_t& step) { step /= lanes; });
  if (g.cell > max_extent) {
    // Only the channels of a complex type, which come with no planes, can be so many.
    g.planes = {g.cell / 2, 2, 2};
    g.cell = 2;
  } else if (!is_wide) {
    arrange_planes(g);
  }
  const grid::Bands bands = is_wide ? grid::Bands{} : choose_bands(g);
  if (bands.count > 0) {
    const SlidingAxis& a = bands.axis == y_axis ? g.y : g.x;
    g.images = std::exchange(
        g.planes, {1, bands.length * a.image_step, bands.length / a.stride * a.window_step});
  }

  grid::Reach in, out;
  in.add(g.cell, 1).add(g.planes.extent, g.planes.out).add(g.images.extent, g.images.out);
  out.add(g.cell, 1).add(g.planes.extent, g.planes.in).add(g.images.extent, g.images.in);
  for (const SlidingAxis& axis : {g.y, g.x}) {
    in.add(axis.positions, axis.window_step).add(axis.taps, axis.tap_step);
    out.add(axis.cells, axis.image_step);
  }
  Job job{.grid = {},
          .y = fold_axis(g.y),
          .x = fold_axis(g.x),
          .planes = g.planes.extent,
          .image = {-out.low, g.planes.in, g.images.in},
          .patches = {-in.low, g.planes.out, g.images.out},
          .flip = static_cast<int64_t>(folding.flip),
          .average = folding.average ? 1 : 0};

  const auto run = [&]<class T, class Result>(T /*part*/, Result /*result*/, auto kernel) {
    grid::for_each_grid(
        std::array{g.cell, g.x.cells, g.y.cells, ceil_div(g.planes.extent, group), g.images.extent},
        bands, [&](const auto& threads, bool is_banded) {
          job.grid = threads;
          job.planes = is_banded ? bands.count : g.planes.extent;
          sweeping::run_plan<int64_t>(call, kernel, job,
                                      grid::pages_of<Result>(image, out, lanes, lanes),
                                      grid::pages_of<const T>(patches, in, lanes, lanes));
        });
  };
  if (part == type_of<double>) {
    return run(double{}, double{}, kernels::fold_gpu_float64);
  }
  if (part == type_of<float>) {
    return run(float{}, float{},
               is_wide ? kernels::fold_gpu_wide_float32 : kernels::fold_gpu_float32);
  }
  const auto run_if_sizes_match = [&](auto element, auto result, auto kernel) {
    if (sizeof(element) == part.bytes && sizeof(result) == folding.result_bytes) {
      run(element, result, kernel);
    }
  };
  run_if_sizes_match(uint8_t{}, uint8_t{}, kernels::fold_gpu_uint8);
  run_if_sizes_match(uint8_t{}, uint16_t{}, kernels::fold_gpu_uint8_into_16);
  run_if_sizes_match(uint8_t{}, uint32_t{}, kernels::fold_gpu_uint8_into_32);
  run_if_sizes_match(uint16_t{}, uint16_t{}, kernels::fold_gpu_uint16);
  run_if_sizes_match(uint16_t{}, uint32_t{}, kernels::fold_gpu_uint16_into_32);
  run_if_sizes_match(uint16_t{}, uint64_t{}, kernels::fold_gpu_uint16_into_64);
  run_if_sizes_match(uint32_t{}, uint32_t{}, kernels::fold_gpu_uint32);
  run_if_sizes_match(uint32_t{}, uint64_t{}, kernels::fold_gpu_uint32_into_64);
  run_if_sizes_match(uint64_t{}, uint64_t{}, kernels::fold_gpu_uint64);
}

}  // namespace

void unfold_on_gpu(runtime::Call& call, const Unfolding& job) {
  if (routes::patches::unfold_words.take()) {
    return GpuGather(job).run(call);
  }
  unfold_generic(call, job, kernels::unfold_generic_gpu_8, kernels::unfold_generic_gpu_16,
                 kernels::unfold_generic_gpu_32);
}

void fold_on_gpu(runtime::Call& call, const Folding& job) {
  const bool is_half = job.part == type_of<Float16> || job.part == type_of<BFloat16>;
  if (job.layers == 1 && !is_half && routes::patches::fold_cells.take()) {
    return fold_cells(call, job);
  }
  if (is_half) {
    return fold_generic<uint16_t>(call, job,
                                  job.part == type_of<Float16>
                                      ? kernels::fold_generic_gpu_float16
                                      : kernels::fold_generic_gpu_bfloat16);
  }
  const auto run_if_type_matches = [&]<class T>(T /*part*/, auto kernel) {
    if (job.part == type_of<T>) {
      fold_generic<T>(call, job, kernel);
    }
  };
  run_if_type_matches(float{}, kernels::fold_generic_gpu_float32);
  run_if_type_matches(double{}, kernels::fold_generic_gpu_float64);
  run_if_type_matches(uint8_t{}, kernels::fold_generic_gpu_uint8);
  run_if_type_matches(uint16_t{}, kernels::fold_generic_gpu_uint16);
  run_if_type_matches(uint32_t{}, kernels::fold_generic_gpu_uint32);
  run_if_type_matches(uint64_t{}, kernels::fold_generic_gpu_uint64);
}

}  // namespace sylvite::patches
