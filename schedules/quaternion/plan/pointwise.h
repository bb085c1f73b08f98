// A 1x1 window makes each operator a matrix product of the caller's own arrays. Where a side of it
// is short, lifting them into working memory would cost more than the products, so these kernels
// read them in place. As elsewhere, the order of every sum follows from the shapes alone.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <span>
#include <type_traits>

#include "schedules/quaternion/plan/partition.h"
#include "schedules/quaternion/plan/pixel_matrix.h"
#include "schedules/quaternion/plan/steps.h"

namespace sylvite::quaternion {

/// Runs a kernel on image[row][k] and factor[k][column].
template <class Out>
void multiply_in_place(Call& call, const auto& kernel, const QuaternionMatrix<const float>& image,
                       const QuaternionMatrix<const float>& factor, Form form,
                       const QuaternionMatrix<Out>& out, Lookahead& lookahead) {
  for (const auto& [first, count] : column_ranges(out.extent(1))) {
    if (count > 0) {
      call.run(kernel, class_of(count), image, factor.slice(1, first, count), form.factor_on_left,
               form.conjugate_factor, form.conjugate_result,
               lookahead.share_for(image.extent(0) * image.extent(1) * count),
               out.slice(1, first, count));
    }
  }
}

template <class T>
constexpr auto shallow_kernel =
    by_type<T>(kernels::quaternion_shallow_32, kernels::quaternion_shallow_64);

template <class T>
constexpr auto deep_kernel = by_type<T>(kernels::quaternion_deep_32, kernels::quaternion_deep_64);

template <class T>
constexpr bool is_shallow(int64_t depth) {
  return depth <= max_shallow_depth(sizeof(T));
}

inline void round_matrix(Call& call, const QuaternionMatrix<double>& sums,
                         const QuaternionMatrix<float>& out) {
  round_sums(call, as_image(sums), as_image(out));
}

/// out[pixel][column] = the sum over k of image[pixel][k] * weights[k][column].
template <class T>
void convolve_pointwise(Call& call, const Quaternions& image,
                        const QuaternionMatrix<const float>& weights, const MutableQuaternions& out,
                        Form form) {
  Tiling<1> runs({image.extent(3)});
  runs.cut_evenly(0, max_deep_run(sizeof(T)));
  Tiling<2> blocks({count_of(pixels_of(out)), out.extent(3)});
  blocks.cut_evenly(1, most_columns(1), column_multiple);
  // Each tile of columns passes over the same rows, so they should fit in the L1 cache. But they
  // must also repay the preparation of those columns.
  constexpr int64_t block_bytes = int64_t{24} * 1024, least_rows = 96;
  const int64_t depth = runs.tile()[0], width = blocks.tile()[1];
  const int64_t cached_rows = block_bytes / quaternion_bytes / (depth + width);
  blocks.cut_evenly(0, std::max(cached_rows, least_rows), 8);
  const int64_t height = blocks.tile()[0];
  const bool shallow = is_shallow<T>(image.extent(3)) && routes::quaternion::shallow.take();
  const bool looks_ahead = !shallow && is_worth_prefetching(call, image, out);

  for_each_share(call, blocks.count(), [&](Range share, Call& inner) {
    PixelMatrix pixels(image, height * depth);
    PixelMatrix results(out, height * width);
    Scratch<double> memory(shallow ? 0 : 4 * height * width);
    Lookahead lookahead;
    for (int64_t block = share.first; block < share.end(); ++block) {
      const auto [rows, columns] = blocks.at(block);
      const QuaternionMatrix<const float> factor = sliced(weights, 1, columns);
      const QuaternionMatrix<float> part = results.place(rows, columns);
      if (shallow) {
        multiply_in_place(inner, shallow_kernel<T>, pixels.load(rows, {0, depth}), factor, form,
                          part, lookahead);
      } else {
        const QuaternionMatrix<double> sums = memory.view(part.extents());
        std::fill_n(sums.data(), 4 * rows.count * columns.count, 0.0);
        for (int64_t run = 0; run < runs.count(); ++run) {
          const Range k = runs.at(run)[0];
          lookahead.restart(rows.count * k.count * columns.count);
          if (looks_ahead && columns.end() == out.extent(3) && block + 1 < share.end()) {
            pixels.announce(lookahead, blocks.at(block + 1)[0], k);
          }
          multiply_in_place(inner, deep_kernel<T>, pixels.load(rows, k), sliced(factor, 0, k), form,
                            sums, lookahead);
        }
        round_matrix(inner, sums, part);
      }
      results.store(rows, columns);
    }
  });
}

/// out[row][column] = the sum over the pixels of image[pixel][row] * factor[pixel][column].
template <class T>
void sum_pointwise_gradient(Call& call, const Quaternions& image, const Quaternions& factor,
                            const QuaternionMatrix<float>& out, Form form) {
  Tiling<1> runs({count_of(pixels_of(image))}), blocks({out.extent(0)});
  runs.cut_evenly(0, max_deep_run(sizeof(T)));
  blocks.cut_evenly(0, 64, 4);
  const int64_t depth = runs.tile()[0], height = blocks.tile()[0];
  const Range columns = {0, out.extent(1)};
  // Where blocks of rows are too few to occupy the threads, the pixels are shared out as well.
  constexpr int64_t products_per_part = 1 << 14;
  const int64_t least_runs = ceil_div(products_per_part, depth * height * columns.count);
  const int64_t parts =
      std::max<int64_t>(std::min(enough_tasks / blocks.count(), runs.count() / least_runs), 1);
  const int64_t part_size = 4 * out.extent(0) * columns.count;
  Scratch<double> memory(parts * part_size);
  std::fill_n(memory.data(), parts * part_size, 0.0);
  const auto sums_of = [&](int64_t part) {
    return QuaternionMatrix<double>(memory.data() + part * part_size, out.extents());
  };
  const bool looks_ahead = is_worth_prefetching(call, image, factor);

  call.for_each_task(blocks.count() * parts, [&](int64_t task, Call& inner) {
    const Range rows = blocks.at(task % blocks.count())[0];
    const int64_t part = task / blocks.count(), end = runs.count() * (part + 1) / parts;
    PixelMatrix pixels(image, depth * height), factors(factor, depth * columns.count);
    Lookahead lookahead;
    for (int64_t run = runs.count() * part / parts; run < end; ++run) {
      const Range k = runs.at(run)[0];
      lookahead.restart(k.count * rows.count * columns.count);
      if (looks_ahead && run + 1 < end) {
        const Range next = runs.at(run + 1)[0];
        pixels.announce(lookahead, next, rows);
        factors.announce(lookahead, next, columns);
      }
      multiply_in_place(inner, deep_kernel<T>, swapped(pixels.load(k, rows), 0, 1),
                        factors.load(k, columns), form, sliced(sums_of(part), 0, rows), lookahead);
    }
  });
  const std::span total(memory.data(), part_size);
  for (int64_t part = 1; part < parts; ++part) {
    std::transform(total.begin(), total.end(), sums_of(part).data(), total.begin(), std::plus());
  }
  round_matrix(call, sums_of(0), out);
}

/// The pixels of x that 1x1 windows cover.
template <class T>
View<T, 5> covered(const View<T, 5>& x, const WindowAxes& window) {
  return stepped(stepped(x, 1, 0, window.y.positions, window.y.stride), 2, 0, window.x.positions,
                 window.x.stride);
}

/// As [CO][CI][c].
template <class T>
QuaternionMatrix<T> only_tap(const View<T, 5>& w) {
  return {w.data(), {w.extent(2), w.extent(3), 4}, {w.stride(2), w.stride(3), 1}};
}

/// Whether each window is one pixel of x.
inline bool is_pointwise(const Problem& problem) {
  const auto is_inside = [](const Axis& axis) {
    return axis.taps == 1 && axis.before == 0 && axis.span(axis.positions) <= axis.cells;
  };
  return is_inside(problem.window.y) && is_inside(problem.window.x);
}

/// The lifted route saves a little time on each product. Its costs are counted in that saving, as
/// measured on a Zen 3. They choose the order of float sums, so they are not thresholds.
struct LiftingCosts {
  double per_image_channel, per_other_channel, start;
};

template <class T>
LiftingCosts lifting_costs(const Problem& problem, Isa isa) {
  const bool is_weight = problem.result == Result::w;
  const bool is_deep = is_weight || !is_shallow<T>(problem.image.extent(3));
  if (!is_deep && std::is_same_v<T, double>) {
    return {4, 2.8, 2500};
  }
  // Lifting gains more with SSE2, and where pixels must be copied anyway.
  const bool gains_more = isa == Isa::baseline || pixels_of(problem.x()) != pixels_of(problem.y());
  // It waits for memory where pixels are too wide for a tile to be prefetched, though a weight
  // gradient in floats still comes out ahead.
  constexpr int64_t cached_quaternions = (8 << 20) / quaternion_bytes;
  const int64_t channels = problem.image.extent(3);
  const bool waits =
      channels > most_channels(1, channels, 8 * sizeof(T)) &&
      quaternions_in(problem.x()) + quaternions_in(problem.y()) > cached_quaternions &&
      !(is_weight && std::is_same_v<T, float>);
  const double per_channel = (is_weight ? 8 : 5) * (gains_more ? 0.6 : 1) * (waits ? 1.7 : 1);
  return {per_channel, per_channel, 5000};
}

template <class T>
bool repays_lifting(const Problem& problem, Isa isa) {
  const auto [per_image_channel, per_other_channel, start] = lifting_costs<T>(problem, isa);
  const auto channels = static_cast<double>(problem.image.extent(3));
  const auto others = static_cast<double>(problem.w().extent(problem.result == Result::x ? 3 : 2));
  const auto pixels = static_cast<double>(count_of(pixels_of(problem.y())));
  return pixels * (channels * others - per_image_channel * channels - per_other_channel * others) >
         start;
}

template <class T>
void run_pointwise(Call& call, const Problem& problem) {
  const auto& [result, image, factor, out, window, form] = problem;
  if (result == Result::y) {
    return convolve_pointwise<T>(call, covered(image, window), swapped(only_tap(factor), 0, 1), out,
                                 form);
  }
  if (result == Result::x) {
    if (pixels_of(image) != pixels_of(out)) {
      clear_on_cpu(call, out);
    }
    return convolve_pointwise<T>(call, image, only_tap(factor), covered(out, window), form);
  }
  // The fewer channels make the better columns. X * conj(Y) = conj(Y * conj(X)).
  const Quaternions x = covered(image, window);
  if (factor.extent(3) <= x.extent(3)) {
    return sum_pointwise_gradient<T>(call, x, factor, swapped(only_tap(out), 0, 1), form);
  }
  sum_pointwise_gradient<T>(call, factor, x, only_tap(out),
                            {form.factor_on_left, form.conjugate_factor, !form.conjugate_result});
}

}  // namespace sylvite::quaternion
