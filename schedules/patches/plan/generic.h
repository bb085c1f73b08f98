// Runs generators/patches/formula.h, on a CPU or a GPU.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <numeric>
#include <utility>

#include "generators/gpu/grid_layout.h"
#include "kernels/patches.h"
#include "runtime/call.h"
#include "schedules/patches/plan/geometry.h"
#include "schedules/plan/gpu_grid.h"
#include "schedules/plan/tiling.h"
#include "schedules/plan/window.h"

namespace sylvite::patches {

/// The x below `modulus` for which value * x leaves 1, by Euclid. The two are coprime.
inline int64_t modular_inverse(int64_t value, int64_t modulus) {
  int64_t x = 0, next_x = 1;
  for (int64_t rest = modulus, next = value % modulus; next != 0;) {
    x = std::exchange(next_x, x - rest / next * next_x);
    rest = std::exchange(next, rest % next);
  }
  return (x + modulus) % modulus;
}

/// If tap t of window w falls on a cell, so does tap t + tap_period of w - window_period.
struct Periods {
  explicit Periods(const WindowAxis<int64_t>& a)
      : common(std::gcd(a.stride, a.dilation)),
        tap_period(a.stride / common),
        window_period(a.dilation / common),
        most(std::min(ceil_div(a.taps, tap_period), ceil_div(a.positions, window_period))) {}

  int64_t common, tap_period, window_period;
  int64_t most;  ///< The most taps on one cell.
};

/// A kernel has one axis for images and planes. Returns what the plan must loop over, and that.
inline std::array<Loop, 2> outer_and_planes(const Geometry& g) {
  LoopNest<2> nest;
  nest.add(g.planes).add(g.images);
  const auto [shorter, longer] =
      std::ranges::minmax({nest.or_single(0), nest.or_single(1)}, {}, &Loop::extent);
  return {shorter, longer};
}

inline Memory memory_of(const runtime::Call& call) {
  return call.isa() == Isa::cuda ? Memory::cuda : Memory::host;
}

/// The runs that start within `reach` of `data`, for strided_array in generators/patches/generic.h.
template <class T>
View<const T, 3> paged(const T* data, const grid::Reach& reach, int64_t run, Memory memory) {
  constexpr int64_t page = int64_t{1} << page_bits;
  return {data + reach.low,
          {ceil_div(reach.size(), page), std::min(reach.size(), page), run},
          {page, 1, 1},
          memory};
}

/// Cuts an output into tiles whose strides fit a kernel, and calls `run(tile, offset in the input,
/// view of the output, call)` for each. The view lacks the first loop. Each element takes `terms`.
template <class T, size_t Rank, class Run>
void for_each_output_tile(runtime::Call& call, const std::array<Loop, Rank>& loops, T* out,
                          int64_t terms, const Run& run) {
  constexpr int rank = Rank;
  typename Tiling<rank>::Extents extents{};
  std::ranges::transform(loops, extents.begin(), &Loop::extent);
  Tiling<rank> tiling(extents);
  for (int axis = 0; axis < rank; ++axis) {
    if (axis == 0 || std::abs(loops[axis].out) > max_extent) {
      tiling.cut(axis, 1);
    }
  }
  const int64_t most = call.isa() == Isa::cuda ? max_grid_size : (1 << 16) / terms;
  const auto fits = [&](const auto& tile) {
    return std::accumulate(tile.begin(), tile.end(), int64_t{1}, std::multiplies()) <= most;
  };
  for (int axis = 0; axis < rank; ++axis) {
    // The last axis is cut only between elements, which have up to four words.
    tiling.shrink(axis, 1, fits, axis == rank - 1 ? 4 : 1);
  }
  tiling.for_each(call, [&](const auto& tile, runtime::Call& inner) {
    std::array<int64_t, rank - 1> sizes{}, strides{};
    LoopOffsets at;
    for (int axis = 0; axis < rank; ++axis) {
      at.in += tile[axis].first * loops[axis].in;
      at.out += tile[axis].first * loops[axis].out;
      if (axis > 0) {
        sizes[axis - 1] = tile[axis].count;
        strides[axis - 1] = loops[axis].out;
      }
    }
    run(tile, at.in, View<T, rank - 1>(out + at.out, sizes, strides, memory_of(call)), inner);
  });
}

template <class Word, class Kernel>
void unfold_in_words(runtime::Call& call, const Unfolding& job, Kernel kernel) {
  const Geometry& g = job.geometry;
  const auto [outer, planes] = outer_and_planes(g);
  std::array loops = {outer,
                      planes,
                      Loop{g.y.positions, 0, g.y.window_step},
                      Loop{g.x.positions, 0, g.x.window_step},
                      Loop{g.y.taps, 0, g.y.tap_step},
                      Loop{g.x.taps, 0, g.x.tap_step},
                      Loop{}};
  constexpr int64_t bytes = sizeof(Word);
  for (Loop& loop : loops) {
    loop = {loop.extent, loop.in / bytes, loop.out / bytes};
  }
  loops.back() = {g.cell / bytes, 1, 1};
  const int64_t x_step = g.x.image_step / bytes, y_step = g.y.image_step / bytes;
  const auto fill = std::bit_cast<std::array<uint32_t, 4>>(job.fill);

  const auto run = [&](const auto& tile, int64_t offset, const auto& out, runtime::Call& inner) {
    const auto [image, plane, oy, ox, ky, kx, c] = tile;
    SlidingAxis y = g.y, x = g.x;
    y.crop_patches({oy, ky});
    x.crop_patches({ox, kx});
    grid::Reach reach;
    reach.add(x.cells, x_step).add(y.cells, y_step).add(plane.count, loops[1].in);
    // An empty image has no cell for the padding to read and ignore, so the output stands in.
    const Word* in = x.cells == 0 || y.cells == 0
                         ? out.data()
                         : reinterpret_cast<const Word*>(job.image) + offset;
    run_with_axes(inner, kernel, runtime::ShapeClass::general,
                  paged(in, reach, c.count, out.memory()), -reach.low, x_step, y_step, loops[1].in,
                  x.window(), y.window(), fill[0], fill[1], fill[2], fill[3], g.planar, out);
  };
  for_each_output_tile(call, loops, reinterpret_cast<Word*>(job.patches), 1, run);
}

/// The kernels are for words of 8, 16 and 32 bits.
template <class Kernel>
void unfold_generic(runtime::Call& call, const Unfolding& job, Kernel for_8, Kernel for_16,
                    Kernel for_32) {
  routes::patches::generic.note();
  switch (job.type.bytes) {
    case 1:
      return unfold_in_words<uint8_t>(call, job, for_8);
    case 2:
      return unfold_in_words<uint16_t>(call, job, for_16);
    default:
      return unfold_in_words<uint32_t>(call, job, for_32);
  }
}

/// T holds a `job.part`.
template <class T, class Kernel>
void fold_generic(runtime::Call& call, const Folding& job, Kernel kernel) {
  routes::patches::generic.note();
  const Geometry& g = job.geometry;
  const auto [outer, planes] = outer_and_planes(g);
  const auto words = static_cast<int64_t>(job.result_bytes / sizeof(T));
  const std::array loops = {Loop{outer.extent, outer.out, outer.in * words},
                            Loop{planes.extent, planes.out, planes.in * words},
                            Loop{g.y.cells, 0, g.y.image_step * words},
                            Loop{g.x.cells, 0, g.x.image_step * words},
                            Loop{g.cell, 1, words},
                            Loop{words, 0, 1}};
  const Periods across(g.x), down(g.y);
  const auto common = [](const Periods& p) { return static_cast<int32_t>(p.common); };
  const auto inverse = [](const Periods& p) {
    return static_cast<int32_t>(modular_inverse(p.tap_period, p.window_period));
  };

  const auto run = [&](const auto& tile, int64_t offset, const auto& out, runtime::Call& inner) {
    const auto [image, plane, ys, xs, c, word] = tile;
    SlidingAxis y = g.y, x = g.x;
    y.crop_image(ys);
    x.crop_image(xs);
    grid::Reach reach;
    reach.add(x.taps, x.tap_step).add(x.positions, x.window_step).add(plane.count, loops[1].in);
    reach.add(y.taps, y.tap_step).add(y.positions, y.window_step).add(job.layers, job.layer_step);
    run_with_axes(inner, kernel, runtime::ShapeClass::general,
                  paged(static_cast<const T*>(job.patches) + offset, reach, c.count, out.memory()),
                  -reach.low, x.tap_step, y.tap_step, x.window_step, y.window_step, loops[1].in,
                  job.layer_step, x.window(), y.window(), common(across), common(down),
                  inverse(across), inverse(down), static_cast<int32_t>(job.layers), job.flip,
                  job.average, out);
  };
  const int64_t terms = across.most * down.most * std::max<int64_t>(job.layers, 1);
  for_each_output_tile(call, loops, static_cast<T*>(job.image), terms, run);
}

}  // namespace sylvite::patches
