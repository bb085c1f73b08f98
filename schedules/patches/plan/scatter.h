// The tiles of fold and wrap. Everything here counts real numbers, so a complex one is two.
#pragma once

#include <algorithm>
#include <array>
#include <complex>
#include <cstdint>
#include <type_traits>
#include <utility>
#include <vector>

#include "generators/patches/layout.h"
#include "kernels/patches.h"
#include "runtime/call.h"
#include "schedules/patches/plan/geometry.h"
#include "schedules/patches/plan/loops.h"
#include "schedules/patches/plan/sum_order.h"
#include "schedules/plan/scratch.h"
#include "schedules/plan/tiling.h"

namespace sylvite::patches {

/// How many taps fall on each cell of the image along one axis.
inline void count_taps(const SlidingAxis& axis, std::vector<float>& counts) {
  // Each window marks where its taps start and stop, and a running sum spreads the marks.
  counts.assign(axis.cells, 0);
  axis.for_each_block(Group::windows, [&](const Block& block) {
    for (int64_t window = block.windows.first; !block.empty() && window < block.windows.end();
         ++window) {
      ++counts[axis.cell(window, block.taps.first)];
      if (const int64_t stop = axis.cell(window, block.taps.end()); stop < axis.cells) {
        --counts[stop];
      }
    }
  });
  for (int64_t position = axis.dilation; position < axis.cells; ++position) {
    counts[position] += counts[position - axis.dilation];
  }
}

/// The tiles of the image, and the steps of their sums in scratch memory.
struct SumTiles {
  enum Axis : uint8_t { images, planes, ys, xs, cell, rank };
  using Extents = Tiling<rank>::Extents;

  /// While a tile is split into phases, each step is that much less.
  struct Layout {
    int64_t row, plane, volume, size;
  };

  SumTiles(const Geometry& g, int64_t bytes_of_sum, Isa isa)
      : method(choose_sum_method(g)),
        sum_bytes(bytes_of_sum),
        tiling({g.images.extent, g.planes.extent, g.y.cells, g.x.cells, g.cell}) {
    const auto within = [this](int64_t bytes) {
      return [this, bytes](const Extents& tile) { return layout(tile).size * sum_bytes <= bytes; };
    };
    const int64_t usual = thresholds::patches::sum_bytes(isa);
    constexpr int64_t most = 128 << 10;
    if (method.order == Order::planes_inside) {
      // Enough planes to keep runs apart, and no more than the ways of a cache.
      constexpr int64_t least = 8;
      const auto few = [&](const Extents& tile) {
        return tile[images] * tile[planes] <= 4 * least && within(usual)(tile);
      };
      tiling.shrink(images, ceil_div(least, g.planes.extent), few);
      tiling.shrink(planes, least, few);
      // Only a few rows of each plane are in use at a time, so the tile may be larger.
      tiling.shrink(ys, 4 * g.y.stride, within(2 * usual));
      tiling.shrink(xs, 32, within(2 * usual));
    } else {
      // Rows that are innermost need a tall tile, and each of many phases a run of some length.
      const bool is_tall = method.order == Order::rows_inside;
      tiling.shrink(images, 1, within(is_tall ? 3 * usual / 8 : usual));
      tiling.shrink(planes, 1, within(is_tall ? 3 * usual / 8 : usual));
      tiling.shrink(ys, is_tall ? 16 * g.y.stride : 1, within(is_tall ? usual / 2 : usual));
      tiling.shrink(xs, is_tall ? 32 : 1, within(method.phases > 16 ? most : usual), method.phases);
    }
    tiling.shrink(ys, 1, within(most));
    tiling.shrink(cell, 2, within(most));
  }

  /// No step is less for a larger tile, since the largest sizes the scratch memory.
  [[nodiscard]] Layout layout(const Extents& tile) const {
    constexpr int64_t spacer = 2 * int64_t{sum_lanes};
    // The cells that an inner loop steps through must not all fall in a few sets of the cache.
    const auto uncrowded = [&](int64_t step) {
      return step * sum_bytes % 256 == 0 ? step + spacer : step;
    };
    int64_t row = round_up(tile[xs] + 2 * method.margin, method.phases) * tile[cell];
    row = method.order == Order::rows_inside ? uncrowded(row) : row;
    const int64_t plane = method.order == Order::planes_inside
                              ? uncrowded(round_up(tile[ys] * row, spacer))
                              : round_up(tile[ys] * row, sum_lanes * method.phases);
    return {row, plane, tile[planes] * plane, tile[images] * tile[planes] * plane};
  }

  SumMethod method;
  int64_t sum_bytes;
  Tiling<rank> tiling;
};

/// Writes tiles of the image. Each is summed in scratch memory, from the patches that reach it, and
/// then finished. T holds a part, and Sum is the type that its kernels add in.
template <class T, class Sum>
class Scatter {
 public:
  struct Kernels {
    decltype(kernels::scatter_patches_float32) add;
    decltype(kernels::finish_fold_float32) finish;  ///< Unused if the sums are the results.
  };

  static void run(runtime::Call& call, const Folding& job, const Kernels& kernels) {
    const SumTiles tiles(job.geometry, sizeof(Sum), call.isa());
    const Layout largest = tiles.layout(tiles.tiling.tile());
    for_each_tile(call, tiles.tiling, [&](runtime::Call& inner) {
      return Scatter(inner, job, kernels, tiles, largest);
    });
  }

  void operator()(const Tiling<SumTiles::rank>::Tile& tile) {
    const auto [images, planes, ys, xs, cell] = tile;
    Geometry g = job_.geometry;
    const T* patches = static_cast<const T*>(job_.patches) + images.first * g.images.out +
                       planes.first * g.planes.out + cell.first;
    const int64_t offset = images.first * g.images.in + planes.first * g.planes.in + cell.first +
                           ys.first * g.y.image_step + xs.first * g.x.image_step;
    // All tiles have the rows of the largest.
    const SumTiles::Extents& largest = tiles_.tiling.tile();
    const Layout layout = tiles_.layout(
        {images.count, planes.count, ys.count, largest[SumTiles::xs], largest[SumTiles::cell]});
    g.images.extent = images.count;
    g.planes.extent = planes.count;
    g.cell = cell.count;
    g.y.crop_image(ys);
    g.x.crop_image(xs);
    Geometry widened = g;
    if (method_.margin > 0) {
      patches += widened.x.widen(method_.margin);
    }

    if (job_.average && counted_ != std::array{ys, xs, cell}) {
      counted_ = {ys, xs, cell};
      count_patches(g, layout);
    }
    sum(widened, layout, patches);

    if constexpr (std::is_integral_v<Sum>) {
      using HalfSum = std::conditional_t<sizeof(Sum) == 4, uint16_t, uint32_t>;
      if (job_.result_bytes == sizeof(Sum)) {
        return store(g, layout, sums_.data(), static_cast<Sum*>(job_.image) + offset);
      }
      if (job_.result_bytes == sizeof(HalfSum)) {
        return finish(g, layout, static_cast<HalfSum*>(job_.image) + offset);
      }
    }
    finish(g, layout, static_cast<T*>(job_.image) + offset);
  }

 private:
  using Layout = SumTiles::Layout;

  Scatter(runtime::Call& call, const Folding& job, const Kernels& kernels, const SumTiles& tiles,
          const Layout& largest)
      : call_(call),
        job_(job),
        kernels_(kernels),
        tiles_(tiles),
        method_(tiles.method),
        sums_(largest.size + sum_lanes),
        spare_(largest.size + sum_lanes),
        counts_(job.average ? largest.plane : 0) {}

  void count_patches(const Geometry& g, const Layout& layout) {
    count_taps(g.y, along_y_);
    count_taps(g.x, along_x_);
    auto* counts = counts_.data();
    std::fill_n(counts, layout.plane, 0);
    for (int64_t x = 0; x < g.x.cells; ++x) {
      std::fill_n(counts + (method_.margin + x) * g.cell, g.cell, along_x_[x]);
    }
    for (int64_t y = g.y.cells - 1; y >= 0; --y) {
      std::transform(counts, counts + layout.row, counts + y * layout.row,
                     [factor = along_y_[y] * static_cast<float>(job_.layers)](float count) {
                       return count * factor;
                     });
    }
  }

  void sum(Geometry g, const Layout& layout, const T* patches) {
    const int64_t phases = method_.phases;
    g.images.in = layout.volume / phases;
    g.planes.in = layout.plane / phases;
    g.y.image_step = layout.row / phases;
    g.x.image_step = g.cell;
    g.x.phases = phases;
    g.x.phase_step = layout.size / phases;

    Sum* target = phases > 1 ? spare_.data() : sums_.data();
    std::fill_n(target, layout.size + sum_lanes, Sum{0});  // The last run may be masked.
    Geometry last = g;
    const int64_t last_offset =
        method_.masked ? last.y.crop_patches({{--g.y.positions, 1}, {0, g.y.taps}}) : 0;
    for (int64_t layer = 0; layer < job_.layers; ++layer) {
      const T* terms = patches + layer * job_.layer_step;
      if (method_.masked) {
        // The last row of windows comes first in any order, and has nothing after it to read.
        add(last, Order::planes_inside, /*masked=*/false, terms + last_offset, target);
      }
      add(g, method_.order, method_.masked, terms, target);
    }
    if (phases > 1) {
      using Pair = std::complex<std::conditional_t<sizeof(Sum) == 4, float, double>>;
      transpose(call_, g.cell == 1 ? type_of<Sum> : type_of<Pair>, phases, g.x.phase_step / g.cell,
                target, sums_.data());
    }
  }

  void add(const Geometry& g, Order order, bool masked, const T* patches, Sum* sums) {
    const auto terms = static_cast<int32_t>(masked ? g.cell * g.x.taps : 0);
    const uint64_t bias = job_.average ? 0 : job_.flip;
    for_each_nest(g, order, [&](RunNest loops) {
      const bool lengthened = loops.run() == terms;
      if (lengthened) {
        loops.set_run(lengthened_run(terms));
      }
      loops.separate_first_loop();
      loops.for_each_block(sums, patches, [&](const auto& part, const auto& block) {
        call_.run(kernels_.add, runtime::ShapeClass::general, block, job_.flip, bias, lengthened,
                  terms, part);
      });
    });
  }

  template <class Result>
  void finish(const Geometry& g, const Layout& layout, Result* image) {
    const auto finish_into = [&](Result* results, int64_t first, int64_t length, const Loop& rows,
                                 int64_t between_planes) {
      const std::array<int64_t, 3> shape = {g.images.extent * g.planes.extent, rows.extent, length};
      const std::array<int64_t, 3> steps = {layout.plane, layout.row, 1};
      // Without the mean the counts are not read, so any memory of their size will do.
      const auto* counts = job_.average ? counts_.data() : reinterpret_cast<float*>(sums_.data());
      call_.run(kernels_.finish, runtime::ShapeClass::general,
                View<const Sum, 3>(sums_.data() + first, shape, steps),

                View<const float, 2>(counts + first, {rows.extent, length}, {layout.row, 1}),
                job_.flip, job_.average,
                View<Result, 3>(results, shape, {between_planes, rows.in, 1}));
    };
    const int64_t first = method_.margin * g.cell;
    int64_t length = g.x.cells * g.cell;
    Loop rows{g.y.cells, g.y.image_step};
    if (layout.row == length && rows.in == length) {
      length *= std::exchange(rows.extent, 1);
    }
    if (g.x.image_step == g.cell && length >= sum_lanes && g.images.extent == 1 &&
        std::max(std::abs(rows.in), std::abs(g.planes.in)) <= max_extent) {
      finish_into(image, first, length, rows, g.planes.in);
      return;
    }
    auto* results = reinterpret_cast<Result*>(spare_.data());
    finish_into(results, 0, layout.plane, {}, layout.plane);
    store(g, layout, results, image);
  }

  /// Copies a tile of results from scratch memory.
  template <class Result>
  void store(const Geometry& g, const Layout& layout, const Result* results, Result* image) {
    constexpr int64_t bytes = sizeof(Result);
    copy(call_,
         RunNest(g.cell * bytes, method_.margin * g.cell * bytes)
             .add({g.x.cells, g.cell * bytes, g.x.image_step * bytes})
             .add({g.y.cells, layout.row * bytes, g.y.image_step * bytes})
             .add({g.planes.extent, layout.plane * bytes, g.planes.in * bytes})
             .add({g.images.extent, layout.volume * bytes, g.images.in * bytes}),
         results, image);
  }

  runtime::Call& call_;
  const Folding& job_;
  const Kernels& kernels_;
  const SumTiles& tiles_;
  SumMethod method_;
  Scratch<Sum> sums_, spare_;
  Scratch<float> counts_;
  std::vector<float> along_y_, along_x_;
  std::array<Range, 3> counted_;  ///< The part of a plane that counts_ describes.
};

}  // namespace sylvite::patches
