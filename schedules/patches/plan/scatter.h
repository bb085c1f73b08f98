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
#include "schedules/plan/aligned_bytes.h"

namespace sylvite::patches {

/// How many taps fall on each position of the image along one axis.
inline void count_taps(const SlidingAxis& axis, std::vector<float>& counts) {
  // Each window marks where its taps start and stop, and a running sum spreads the marks.
  counts.assign(axis.size, 0);
  axis.for_each_block(Group::windows, [&](const Block& block) {
    for (int64_t window = block.windows.first; !block.empty() && window < block.windows.end();
         ++window) {
      ++counts[axis.position(window, block.taps.first)];
      if (const int64_t stop = axis.position(window, block.taps.end()); stop < axis.size) {
        --counts[stop];
      }
    }
  });
  for (int64_t position = axis.dilation; position < axis.size; ++position) {
    counts[position] += counts[position - axis.dilation];
  }
}

inline constexpr int image_axes = 5;

/// Writes tiles of the image. Each is summed in scratch memory, from the patches that reach it, and
/// then finished. T is a float or unsigned type, and Sum the type that its kernels add in.
template <class T, class Sum>
class Scatter {
 public:
  enum Axis : uint8_t { images, planes, ys, xs, cell };

  struct Job {
    Geometry geometry;
    const T* patches;
    void* image;
    size_t result_bytes;  ///< Those of T, or for a sum of integers, up to those of Sum.
    bool average;
    uint64_t flip;  ///< See IntegerTerm in generators/patches/kernels.h.
    decltype(kernels::scatter_patches_float32) add;
    decltype(kernels::finish_fold_float32) finish;  ///< Unused if the sums are the results.
  };

  static void run(runtime::Call& call, const Job& job) {
    const Geometry& g = job.geometry;
    const auto within = [&](int64_t bytes) {
      return [&g, bytes](const Extents& tile) {
        return Layout(g, tile).size <= bytes / int64_t{sizeof(Sum)};
      };
    };
    Tiling<image_axes> tiling({g.images.extent, g.planes.extent, g.y.size, g.x.size, g.cell});
    if (order(g) == Order::interleaved) {
      // Only a few rows of each plane are in use at a time, so the tile may exceed the first cache.
      const auto few = [&](const Extents& tile) {
        return tile[images] * tile[planes] <= 4 * interleaved_planes && within(32 << 10)(tile);
      };
      tiling.shrink(images, ceil_div(interleaved_planes, g.planes.extent), few);
      tiling.shrink(planes, interleaved_planes, few);
      tiling.shrink(ys, 4 * g.y.stride, within(64 << 10));
      tiling.shrink(xs, 32, within(64 << 10));
    } else {
      // Sums should fit the first cache. The mixed order also needs a tall tile for its inner loop,
      // and a wide stride needs a large one to give each phase a run of some length.
      const bool mixed = order(g) == Order::mixed;
      tiling.shrink(images, 1, within(mixed ? 12 << 10 : 32 << 10));
      tiling.shrink(planes, 1, within(mixed ? 12 << 10 : 32 << 10));
      tiling.shrink(ys, mixed ? 16 * g.y.stride : 1, within(mixed ? 16 << 10 : 32 << 10));
      tiling.shrink(xs, mixed ? 32 : 1, within(phases(g) > 16 ? 128 << 10 : 32 << 10), phases(g));
    }
    tiling.shrink(ys, 1, within(128 << 10));
    tiling.shrink(cell, 2, within(128 << 10));
    const Layout largest(g, tiling.tile());
    tiling.for_each(call, [&](runtime::Call& inner) { return Scatter(inner, job, largest); });
  }

  void operator()(const Tiling<image_axes>::Tile& tile) {
    Geometry g = job_.geometry;
    const int64_t n = tile[images].first, c = tile[planes].first;
    const T* patches = job_.patches + n * g.images.b_step + c * g.planes.b_step + tile[cell].first;
    const int64_t offset = n * g.images.a_step + c * g.planes.a_step + tile[cell].first +
                           tile[ys].first * g.y.image_step + tile[xs].first * g.x.image_step;
    const Layout layout(job_.geometry, tile[images].count, tile[planes].count, tile[ys].count,
                        row_);
    g.images.extent = tile[images].count;
    g.planes.extent = tile[planes].count;
    g.cell = tile[cell].count;
    g.y.origin -= tile[ys].first;
    g.y.size = tile[ys].count;
    g.x.origin -= tile[xs].first;
    g.x.size = tile[xs].count;
    Geometry framed = g;
    if (const int64_t cells = margin(job_.geometry); cells > 0) {
      patches += framed.x.frame(cells);
    }

    if (job_.average && counted_ != std::array{tile[ys], tile[xs], tile[cell]}) {
      counted_ = {tile[ys], tile[xs], tile[cell]};
      count_patches(g, layout);
    }
    Sum* sums = sums_.data<Sum>();
    Sum* upper_sums = needs_upper_sums() ? upper_sums_.data<Sum>() : sums;
    sum(framed, layout, patches, 0, sums);
    if (needs_upper_sums()) {
      sum(framed, layout, patches, 32, upper_sums);
    }

    if constexpr (sizeof(T) < sizeof(Sum)) {
      using HalfSum = std::conditional_t<sizeof(Sum) == 4, uint16_t, uint32_t>;
      if (job_.result_bytes == sizeof(Sum)) {
        return store(g, layout, sums, static_cast<Sum*>(job_.image) + offset);
      }
      if (job_.result_bytes == sizeof(HalfSum)) {
        return finish(g, layout, sums, upper_sums, static_cast<HalfSum*>(job_.image) + offset);
      }
    }
    finish(g, layout, sums, upper_sums, static_cast<T*>(job_.image) + offset);
  }

 private:
  using Extents = Tiling<image_axes>::Extents;

  static int64_t phases(const Geometry& g) {
    return g.planar && g.x.windows >= 4 && g.x.stride <= std::min<int64_t>(8 * g.x.taps, 1024)
               ? g.x.stride
               : 1;
  }

  /// A cell must meet its taps in increasing (ky, kx) order, which is also that of decreasing
  /// (oy, ox). So each axis can be walked by taps or, backwards, by windows.
  enum class Order : uint8_t {
    by_taps,
    by_windows,  ///< Reads whole windows, in the longest runs.
    /// By taps along y and by windows along x, with oy innermost. This keeps short runs that
    /// overlap apart in time, as a load from part of a recent store stalls.
    mixed,
    /// By windows, with the planes innermost. That too keeps runs apart, and reads each window
    /// once.
    interleaved,
  };

  /// Runs below this length overlap the vectors of those before them, or are slow to loop over.
  static constexpr int64_t short_run = 32;
  /// Enough to keep runs apart, and no more than the ways of a cache.
  static constexpr int64_t interleaved_planes = 8;
  /// The sums between rows or planes that would otherwise crowd.
  static constexpr int64_t spacer = 2 * int64_t{sum_lanes};

  static Order order(const Geometry& g) {
    const int64_t run = g.cell * (g.x.dilation == 1 ? g.x.taps : 1);
    if (g.planar) {
      return Order::by_taps;
    }
    if (run < short_run && g.x.overlaps() && g.x.dilation == 1 &&
        g.images.extent * g.planes.extent >= 4) {
      return Order::interleaved;
    }
    if (run < short_run && g.x.overlaps() && std::max(g.y.windows, g.planes.extent) >= 8) {
      return Order::mixed;
    }
    return run < 8 && g.x.overlaps() ? Order::by_taps : Order::by_windows;
  }

  /// The cells beside each row of a tile that take what falls outside it. With them, short runs are
  /// whole, and form one block along x.
  static int64_t margin(const Geometry& g) {
    const bool short_runs = order(g) == Order::mixed || order(g) == Order::interleaved;
    return short_runs && g.x.dilation == 1 ? g.x.taps - 1 : 0;
  }

  /// The step between the rows of a tile in scratch memory.
  static int64_t row_step(const Geometry& g, const Extents& tile) {
    const int64_t length = round_up(tile[xs] + 2 * margin(g), phases(g)) * tile[cell];
    return order(g) == Order::mixed ? uncrowded(length) : length;
  }

  /// Never less for a longer plane, since the largest tile sizes the scratch memory.
  static int64_t plane_step(const Geometry& g, int64_t length) {
    return order(g) == Order::interleaved ? uncrowded(round_up(length, spacer))
                                          : round_up(length, sum_lanes * phases(g));
  }

  /// The cells that an inner loop steps through must not all fall in a few sets of the cache.
  static int64_t uncrowded(int64_t step) {
    return step * sizeof(Sum) % 256 == 0 ? step + spacer : step;
  }

  /// The steps of a tile in scratch memory. While it is split into phases, each is that much less.
  struct Layout {
    Layout(const Geometry& g, int64_t image_count, int64_t plane_count, int64_t height,
           int64_t step)
        : row(step),
          plane(plane_step(g, height * row)),
          volume(plane_count * plane),
          size(image_count * volume) {}
    Layout(const Geometry& g, const Extents& tile)
        : Layout(g, tile[images], tile[planes], tile[ys], row_step(g, tile)) {}

    int64_t row, plane, volume, size;
  };

  Scatter(runtime::Call& call, const Job& job, const Layout& largest)
      : call_(call),
        job_(job),
        row_(largest.row),
        sums_((largest.size + sum_lanes) * int64_t{sizeof(Sum)}),
        upper_sums_(needs_upper_sums() ? (largest.size + sum_lanes) * int64_t{sizeof(Sum)} : 0),
        spare_((largest.size + sum_lanes) * int64_t{sizeof(Sum)}),
        counts_(job.average ? largest.plane * int64_t{sizeof(float)} : 0) {}

  [[nodiscard]] bool needs_upper_sums() const {
    return std::is_same_v<T, uint64_t> && job_.average;
  }

  void count_patches(const Geometry& g, const Layout& layout) {
    count_taps(g.y, along_y_);
    count_taps(g.x, along_x_);
    auto* counts = counts_.data<float>();
    std::fill_n(counts, layout.plane, 0);
    for (int64_t x = 0; x < g.x.size; ++x) {
      std::fill_n(counts + (margin(job_.geometry) + x) * g.cell, g.cell, along_x_[x]);
    }
    for (int64_t y = g.y.size - 1; y >= 0; --y) {
      std::transform(counts, counts + layout.row, counts + y * layout.row,
                     [factor = along_y_[y]](float count) { return count * factor; });
    }
  }

  void sum(Geometry g, const Layout& layout, const T* patches, uint8_t shift, Sum* sums) {
    const int64_t split = phases(job_.geometry);
    g.images.a_step = layout.volume / split;
    g.planes.a_step = layout.plane / split;
    g.y.image_step = layout.row / split;
    g.x.image_step = g.cell;
    g.x.phases = split;
    g.x.phase_step = layout.size / split;

    Sum* target = split > 1 ? spare_.data<Sum>() : sums;
    std::fill_n(target, layout.size + sum_lanes, Sum{0});  // The last run may be lengthened.
    const bool lengthens = may_lengthen(job_.geometry);
    if (lengthens) {
      // The last row of windows comes first in any order, and has nothing after it to read.
      Geometry last = g;
      --g.y.windows;
      const int64_t offset = last.y.crop_patches({{g.y.windows, 1}, {0, g.y.taps}});
      add(last, Order::interleaved, false, patches + offset, shift, target);
    }
    add(g, order(job_.geometry), lengthens, patches, shift, target);
    if (split > 1) {
      using Pair = std::complex<std::conditional_t<sizeof(Sum) == 4, float, double>>;
      transpose(call_, g.cell == 1 ? type_of<Sum> : type_of<Pair>, split, g.x.phase_step / g.cell,
                target, sums);
    }
  }

  /// Whether runs gain from reading past their ends, and what follows each is more of the patches.
  static bool may_lengthen(const Geometry& g) {
    const auto run = static_cast<int>(std::min(g.cell * g.x.taps, short_run));
    return margin(g) > 0 && lengthened_run(run) > run && g.x.window_step == g.y.taps * run;
  }

  void add(const Geometry& g, Order order, bool lengthen, const T* patches, uint8_t shift,
           Sum* sums) {
    const auto terms = static_cast<int32_t>(lengthen ? g.cell * g.x.taps : 0);
    const uint64_t bias = job_.average ? 0 : job_.flip;
    for_each_block(g, order, [&](Loops loops) {
      const bool lengthened = loops.run() == terms;
      if (lengthened) {
        loops.set_run(lengthened_run(terms));
      }
      loops.separate_first_loop();
      loops.for_each_block(sums, patches, [&](const auto& part, const auto& block) {
        call_.run(job_.add, runtime::ShapeClass::general, block, job_.flip, bias, shift, lengthened,
                  terms, part);
      });
    });
  }

  template <class Result>
  void finish(const Geometry& g, const Layout& layout, const Sum* sums, const Sum* upper_sums,
              Result* image) {
    const auto finish_into = [&](Result* results, int64_t first, int64_t length, const Loop& rows,
                                 int64_t between_planes) {
      const std::array<int64_t, 3> shape = {g.images.extent * g.planes.extent, rows.extent, length};
      const std::array<int64_t, 3> steps = {layout.plane, layout.row, 1};
      // Without the mean the counts are not read, so any memory of their size will do.
      const auto* counts = job_.average ? counts_.data<float>() : sums_.data<float>();
      call_.run(
          job_.finish, runtime::ShapeClass::general, View<const Sum, 3>(sums + first, shape, steps),
          View<const Sum, 3>(upper_sums + first, shape, steps),
          View<const float, 2>(counts + first, {rows.extent, length}, {layout.row, 1}), job_.flip,
          job_.average, View<Result, 3>(results, shape, {between_planes, rows.a_step, 1}));
    };
    const int64_t first = margin(job_.geometry) * g.cell;
    int64_t length = g.x.size * g.cell;
    Loop rows{g.y.size, g.y.image_step};
    if (layout.row == length && rows.a_step == length) {
      length *= std::exchange(rows.extent, 1);
    }
    if (g.x.image_step == g.cell && length >= sum_lanes && g.images.extent == 1 &&
        std::max(std::abs(rows.a_step), std::abs(g.planes.a_step)) <= max_extent) {
      finish_into(image, first, length, rows, g.planes.a_step);
      return;
    }
    finish_into(spare_.data<Result>(), 0, layout.plane, {}, layout.plane);
    store(g, layout, spare_.data<Result>(), image);
  }

  /// Copies a tile of results from scratch memory.
  template <class Result>
  void store(const Geometry& g, const Layout& layout, const Result* results, Result* image) {
    constexpr int64_t bytes = sizeof(Result);
    copy(call_,
         Loops(g.cell * bytes, margin(job_.geometry) * g.cell * bytes)
             .add({g.x.size, g.cell * bytes, g.x.image_step * bytes})
             .add({g.y.size, layout.row * bytes, g.y.image_step * bytes})
             .add({g.planes.extent, layout.plane * bytes, g.planes.a_step * bytes})
             .add({g.images.extent, layout.volume * bytes, g.images.a_step * bytes}),
         results, image);
  }

  template <class Visit>
  static void for_each_block(const Geometry& g, Order order, const Visit& visit) {
    const auto along = [](const SlidingAxis& axis, bool by_taps, const auto& use) {
      const auto unless_empty = [&](const Block& block) {
        if (!block.empty()) {
          use(block);
        }
      };
      by_taps ? axis.for_each_block(Group::taps, unless_empty)
              : axis.for_each_block_backwards(unless_empty);
    };
    const auto nest = std::array{nest_by_taps, nest_by_windows, nest_mixed,
                                 nest_interleaved}[static_cast<int>(order)];
    const auto across = [&](const Block& y) {
      along(g.x, order == Order::by_taps,
            [&](const Block& x) { visit(nest(g, {g.y, y}, {g.x, x})); });
    };
    const bool by_ky = order == Order::by_taps || order == Order::mixed;
    const bool one_block_across = !g.x.meets_padding() && g.x.phases == 1;
    along(g.y, by_ky, [&](const Block& y) {
      if (!g.y.overlaps() || !g.x.overlaps() || one_block_across) {
        across(y);
        return;
      }
      // One ky must be done, across all the blocks along x, before the next begins.
      for (int64_t i = 0; i < (by_ky ? y.taps : y.windows).count; ++i) {
        across(by_ky ? Block{y.windows, {y.taps.first + i, 1}}
                     : Block{{y.windows.end() - 1 - i, 1}, y.taps});
      }
    });
  }

  static Loops nest_by_taps(const Geometry& g, BlockLoops y, BlockLoops x) {
    Loops loops(g.cell, y.image_offset + x.image_offset, y.patches_offset + x.patches_offset);
    loops.add(x.windows).add(y.windows).add(g.planes).add(g.images);
    // The taps of a block that is split into phases reach different cells, so their order is free.
    loops.add(g.x.phases > 1 ? x.taps : Loop{});
    if (loops.run() < 32) {
      loops.lengthen_first_loop(16, block_loops + 1);
    }
    return loops.add(g.x.phases > 1 ? Loop{} : x.taps).add(y.taps);
  }

  static Loops nest_mixed(const Geometry& g, BlockLoops y, BlockLoops x) {
    x.reverse_windows();
    Loops loops(g.cell, y.image_offset + x.image_offset, y.patches_offset + x.patches_offset);
    loops.add(x.taps).add(y.windows).add(g.planes).add(g.images).lengthen_first_loop(16,
                                                                                     block_loops);
    return loops.add(x.windows).add(y.taps);
  }

  static Loops nest_by_windows(const Geometry& g, BlockLoops y, BlockLoops x) {
    if (g.y.overlaps()) {
      y.reverse_windows();
    }
    if (g.x.overlaps()) {
      x.reverse_windows();
    }
    Loops loops(g.cell, y.image_offset + x.image_offset, y.patches_offset + x.patches_offset);
    return loops.add(x.taps).add(y.taps).add(x.windows).add(y.windows).add(g.planes).add(g.images);
  }

  static Loops nest_interleaved(const Geometry& g, BlockLoops y, BlockLoops x) {
    y.reverse_windows();
    x.reverse_windows();
    Loops loops(g.cell, y.image_offset + x.image_offset, y.patches_offset + x.patches_offset);
    return loops.add(x.taps).add(g.planes).add(g.images).add(y.taps).add(x.windows).add(y.windows);
  }

  runtime::Call& call_;
  const Job& job_;
  int64_t row_;  ///< That of the largest tile serves them all.
  AlignedBytes sums_, upper_sums_, spare_, counts_;
  std::vector<float> along_y_, along_x_;
  std::array<Range, 3> counted_;  ///< The part of a plane that counts_ describes.
};

}  // namespace sylvite::patches
