// A 1x1 window makes each operator a matrix product of the caller's own arrays. Where a side of it
// is short, lifting them into working memory would cost more than the products, so these kernels
// read them in place. As elsewhere, the order of every sum follows from the shapes alone.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <span>
#include <type_traits>
#include <vector>

#include "schedules/quaternion/plan/pixel_matrix.h"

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

inline constexpr int64_t least_block_rows = 96;

/// out[pixel][column] = the sum over k of image[pixel][k] * weights[k][column].
template <class T>
void convolve_blocks(Call& call, const Quaternions& image,
                     const QuaternionMatrix<const float>& weights, const MutableQuaternions& out,
                     Form form) {
  const Blocks depth(image.extent(3), max_deep_run(sizeof(T)), 1);
  const Blocks columns(out.extent(3), most_columns(1), column_multiple);
  // Each tile of columns passes over the same rows, so they should fit in the L1 cache. But they
  // must also repay the preparation of those columns.
  const int64_t cached_rows = 24 * 1024 / quaternion_bytes / (depth.size + columns.size);
  const Blocks rows(count_of(pixels_of(out)), std::max(cached_rows, least_block_rows), 8);
  const bool looks_ahead = are_beyond_cache(image, out);

  for_each_share(call, rows.count * columns.count, [&](int64_t first, int64_t end, Call& inner) {
    PixelMatrix pixels(image, rows, depth);
    PixelMatrix results(out, rows, columns);
    std::vector<double> memory(is_shallow<T>(depth.total) ? 0 : 4 * rows.size * columns.size);
    Lookahead lookahead;
    for (int64_t piece = first; piece < end; ++piece) {
      const int64_t row = piece / columns.count, column = piece % columns.count;
      const QuaternionMatrix<const float> factor = columns.of(weights, 1, column);
      const QuaternionMatrix<float> part = results.place(row, column);
      if (is_shallow<T>(depth.total)) {
        multiply_in_place(inner, shallow_kernel<T>, pixels.load(row, 0), factor, form, part,
                          lookahead);
      } else {
        const QuaternionMatrix<double> sums(memory.data(), part.extents());
        std::ranges::fill(memory, 0.0);
        for (int64_t run = 0; run < depth.count; ++run) {
          lookahead.restart(part.extent(0) * depth.size_of(run) * part.extent(1));
          if (looks_ahead && column + 1 == columns.count && piece + 1 < end) {
            pixels.announce(lookahead, row + 1, run);
          }
          multiply_in_place(inner, deep_kernel<T>, pixels.load(row, run), depth.of(factor, 0, run),
                            form, sums, lookahead);
        }
        round_matrix(inner, sums, part);
      }
      results.store(row, column);
    }
  });
}

/// The same, but a row of an image at a time where that costs less than copying the pixels.
template <class T>
void convolve_pointwise(Call& call, const Quaternions& image,
                        const QuaternionMatrix<const float>& weights, const MutableQuaternions& out,
                        Form form) {
  const int64_t height = out.extent(1);
  const int64_t copied =
      (is_matrix(image) ? 0 : image.extent(3)) + (is_matrix(out) ? 0 : out.extent(3));
  // In copies of a quaternion: each row starts anew, and prepares the weights again.
  constexpr int64_t start = 400, per_weight = 2;
  if ((out.extent(2) * copied - start) / per_weight <= image.extent(3) * out.extent(3)) {
    return convolve_blocks<T>(call, image, weights, out, form);
  }
  const auto convolve_line = [&](int64_t line, Call& inner) {
    const Tile row = {{line / height, line % height, 0}, {1, 1, out.extent(2)}};
    convolve_blocks<T>(inner, row.of(image), weights, row.of(out), form);
  };
  // The threads share each line only if the lines are few, and fewer than the blocks of one.
  call.for_each_task(
      out.extent(0) * height, convolve_line,
      std::clamp<int64_t>(out.extent(2) / least_block_rows, 2, int64_t{4} * call.threads()));
}

/// out[row][column] = the sum over the pixels of image[pixel][row] * factor[pixel][column].
template <class T>
void correlate_pointwise(Call& call, const Quaternions& image, const Quaternions& factor,
                         const QuaternionMatrix<float>& out, Form form) {
  const Blocks depth(count_of(pixels_of(image)), max_deep_run(sizeof(T)), 1);
  const Blocks rows(out.extent(0), 64, 4), columns(out.extent(1), out.extent(1), 1);
  // Where blocks of rows are too few to occupy the threads, the pixels are shared out as well.
  constexpr int64_t products_per_part = 1 << 14;
  const int64_t least_runs = ceil_div(products_per_part, depth.size * rows.size * columns.size);
  const int64_t parts =
      std::max<int64_t>(std::min(enough_tasks / rows.count, depth.count / least_runs), 1);
  const int64_t part_size = 4 * rows.total * columns.total;
  std::vector<double> memory(parts * part_size);
  const auto sums_of = [&](int64_t part) {
    return QuaternionMatrix<double>(&memory[part * part_size], out.extents());
  };
  const bool looks_ahead = are_beyond_cache(image, factor);

  call.for_each_task(rows.count * parts, [&](int64_t task, Call& inner) {
    const int64_t row = task % rows.count, part = task / rows.count;
    PixelMatrix pixels(image, depth, rows), factors(factor, depth, columns);
    Lookahead lookahead;
    const int64_t end = depth.count * (part + 1) / parts;
    for (int64_t run = depth.count * part / parts; run < end; ++run) {
      lookahead.restart(depth.size_of(run) * rows.size_of(row) * columns.total);
      if (looks_ahead && run + 1 < end) {
        pixels.announce(lookahead, run + 1, row);
        factors.announce(lookahead, run + 1, 0);
      }
      multiply_in_place(inner, deep_kernel<T>, swapped(pixels.load(run, row), 0, 1),
                        factors.load(run, 0), form, rows.of(sums_of(part), 0, row), lookahead);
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
View<T, 5> covered(const View<T, 5>& x, const Pixels& windows, const Slides& slides) {
  return stepped(stepped(x, 1, 0, windows[1], slides.y.stride), 2, 0, windows[2], slides.x.stride);
}

/// As [CO][CI][c].
template <class T>
QuaternionMatrix<T> only_tap(const View<T, 5>& w) {
  return {w.data(), {w.extent(2), w.extent(3), 4}, {w.stride(2), w.stride(3), 1}};
}

/// Whether each window is one pixel of x.
inline bool is_pointwise(const Problem& problem) {
  const Pixels x = pixels_of(problem.x()), y = pixels_of(problem.y());
  const auto is_inside = [&](int axis, const Slide& slide) {
    return slide.taps == 1 && slide.before == 0 && (y[axis] - 1) * slide.stride < x[axis];
  };
  return is_inside(1, problem.slides.y) && is_inside(2, problem.slides.x);
}

/// Lifting a pointwise problem first makes each product a little quicker. Its costs are in such
/// savings, as measured on a Zen 3.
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
  // It gains more with SSE2, and where pixels must be copied anyway.
  const bool gains_more = isa == Isa::baseline || pixels_of(problem.x()) != pixels_of(problem.y());
  // It waits for memory where pixels are too wide for a tile to be prefetched, though a weight
  // gradient in floats still comes out ahead.
  const int64_t channels = problem.image.extent(3);
  const bool waits = channels > most_channels(1, channels, 8 * sizeof(T)) &&
                     are_beyond_cache(problem.x(), problem.y()) &&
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
void compute_pointwise(Call& call, const Problem& problem) {
  const auto& [result, image, factor, out, slides, form] = problem;
  const Pixels windows = pixels_of(problem.y());
  if (result == Result::y) {
    return convolve_pointwise<T>(call, covered(image, windows, slides),
                                 swapped(only_tap(factor), 0, 1), out, form);
  }
  if (result == Result::x) {
    if (windows != pixels_of(out)) {
      fill_with_zeros(call, out);
    }
    return convolve_pointwise<T>(call, image, only_tap(factor), covered(out, windows, slides),
                                 form);
  }
  // The fewer channels make the better columns. X * conj(Y) = conj(Y * conj(X)).
  const Quaternions x = covered(image, windows, slides);
  if (factor.extent(3) <= x.extent(3)) {
    return correlate_pointwise<T>(call, x, factor, swapped(only_tap(out), 0, 1), form);
  }
  correlate_pointwise<T>(call, factor, x, only_tap(out),
                         {form.factor_on_left, form.conjugate_factor, !form.conjugate_result});
}

}  // namespace sylvite::quaternion
