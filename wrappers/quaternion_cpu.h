// The loops of the quaternion operators on the CPU. T is the type of the terms. No array is empty.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <iterator>
#include <span>
#include <vector>

#include "wrappers/checks.h"
#include "wrappers/quaternion_tiles.h"

namespace sylvite::quaternion {

template <class T>
Pixels pixels_of(const View<T, 5>& array) {
  return {array.extent(0), array.extent(1), array.extent(2)};
}

template <class T>
Axes axes_of(const View<T, 5>& array) {
  return {array.extent(0), array.extent(1), array.extent(2), array.extent(3)};
}

/// Weights in the order of Patches::tap_offsets: [CI][KH][KW][CO].
template <class T>
View<T, 5> channel_first(const View<T, 5>& weights) {
  return swapped(swapped(swapped(weights, 2, 3), 1, 2), 0, 1);
}

/// A factor's tiles overhang its columns. What they read there is unused, but must not be slow.
template <class T>
Matrix<T> factor_matrix(Arena& arena, int64_t rows, const Blocks& columns) {
  Matrix<T> matrix(arena, rows, columns.size);
  if (columns.total % column_multiple != 0) {
    matrix.clear();
  }
  return matrix;
}

inline void fill_with_zeros(const MutableQuaternions& out) {
  for (int64_t i = 0; i < out.extent(0); ++i) {
    for (int64_t j = 0; j < out.extent(1); ++j) {
      for (int64_t k = 0; k < out.extent(2); ++k) {
        for (int64_t l = 0; l < out.extent(3); ++l) {
          std::fill_n(&out(i, j, k, l, 0), 4, 0.0F);
        }
      }
    }
  }
}

/// out[n][oy][ox][co] = the sum over a window of image[...][ci] * weights[ky][kx][co][ci].
struct Convolution {
  Quaternions weights;
  MutableQuaternions out;
  Slides window;
};

/// Convolutions of one image, with equal channel counts. The positions and the window of each lie
/// within `positions` and `slides`, so that one tile of lifted pixels serves them all.
template <class T>
void convolve_all(Call& call, const Quaternions& image, std::span<const Convolution> convolutions,
                  const Pixels& positions, const Slides& slides, Form form) {
  const Tiling tiling(positions, slides, image.extent(3), convolutions[0].out.extent(3),
                      8 * sizeof(T));
  const Blocks &channels = tiling.channel_blocks, &columns = tiling.column_blocks;
  const int64_t per_tile = std::ssize(convolutions) * columns.count,
                pieces = tiling.tiles() * per_tile;
  const int64_t tasks = call.threads() == 1 ? 1 : std::min<int64_t>(pieces, 4 * call.threads());
  call.for_each_task(tasks, [&](int64_t task, Call& inner) {
    Arena arena(Patches<T>::bytes(tiling) + Matrix<T>::bytes(tiling.window_cells(), columns.size) +
                Matrix<T>::bytes(count_of(tiling.tile), columns.size));
    Patches<T> patches(arena, tiling);
    const Matrix<T> factor = factor_matrix<T>(arena, tiling.window_cells(), columns);
    const Matrix<T> sums(arena, count_of(tiling.tile), columns.size);
    std::pair<int64_t, int64_t> lifted_pixels(-1, -1), lifted_weights(-1, -1);
    for (int64_t piece = pieces * task / tasks; piece < pieces * (task + 1) / tasks; ++piece) {
      const Tile tile = tiling.at(piece / per_tile);
      const auto& [weights, out, window] = convolutions[piece % per_tile / columns.count];
      const MutableQuaternions part = columns.of(tile.of(out), 3, piece % columns.count);
      if (is_empty(part)) {
        continue;
      }
      for (int64_t block = 0; block < channels.count; ++block) {
        if (replace(lifted_pixels, {piece / per_tile, block})) {
          patches.load(inner, channels.of(image, 3, block), tile);
        }
        if (replace(lifted_weights, {piece % per_tile, block})) {
          const Quaternions some =
              channel_first(columns.of(channels.of(weights, 3, block), 2, piece % columns.count));
          lift_factor(inner, some, factor.cells(axes_of(some)), form);
        }
        multiply(inner, patches.terms(), patches.position_offsets(), patches.tap_offsets(window),
                 factor, part.extent(3), sums, block > 0);
      }
      const View<T, 6> all = sums.cells({tile.size[0], tile.size[1], tile.size[2], part.extent(3)});
      lower_sums(inner, all.slice(1, 0, part.extent(1)).slice(2, 0, part.extent(2)), part, form);
    }
  });
}

template <class T>
void convolve(Call& call, const Quaternions& image, const Quaternions& weights,
              const MutableQuaternions& out, const Slides& slides, Form form) {
  const std::array only = {Convolution{weights, out, slides}};
  convolve_all<T>(call, image, only, pixels_of(out), slides, form);
}

/// The pixels along one axis of a transposed convolution that the taps `phase`, `phase` + stride,
/// ... reach. To them it is a plain convolution of stride 1 with those taps reversed.
struct Phase {
  Phase(const Slide& whole, int64_t phase, int64_t extent)
      : first(((phase - whole.before) % whole.stride + whole.stride) % whole.stride),
        count(ceil_div(extent - first, whole.stride)) {
    const int64_t taps = ceil_div(whole.taps - phase, whole.stride);
    last_tap = phase + (taps - 1) * whole.stride;
    slide = {taps, 1, taps - 1 - (first + whole.before) / whole.stride};
  }

  int64_t first, count, last_tap;
  Slide slide{};
};

constexpr Slide enclosing(const Slide& a, const Slide& b) {
  const int64_t before = std::max(a.before, b.before);
  return {before + std::max(a.taps - a.before, b.taps - b.before), a.stride, before};
}

/// The adjoint in space: each image[n][oy][ox][co] * weights[ky][kx][co][ci] lands on its pixel.
template <class T>
void convolve_transposed(Call& call, const Quaternions& image, const Quaternions& weights,
                         const MutableQuaternions& out, const Slides& slides, Form form) {
  const auto [y, x] = slides;
  if (y.stride > y.taps || x.stride > x.taps) {
    fill_with_zeros(out);
  }
  std::vector<Convolution> phases;
  Slides slides_of_all{};
  for (int64_t phase_y = 0; phase_y < packed_stride(y); ++phase_y) {
    for (int64_t phase_x = 0; phase_x < packed_stride(x); ++phase_x) {
      const Phase rows(y, phase_y, out.extent(1)), columns(x, phase_x, out.extent(2));
      if (rows.count == 0 || columns.count == 0) {
        continue;
      }
      const Quaternions taps =
          stepped(stepped(weights, 0, rows.last_tap, rows.slide.taps, -y.stride), 1,
                  columns.last_tap, columns.slide.taps, -x.stride);
      const MutableQuaternions pixels = stepped(stepped(out, 1, rows.first, rows.count, y.stride),
                                                2, columns.first, columns.count, x.stride);
      const Slides window = {rows.slide, columns.slide};
      slides_of_all = phases.empty() ? window
                                     : Slides{enclosing(slides_of_all.y, window.y),
                                              enclosing(slides_of_all.x, window.x)};
      phases.push_back({swapped(taps, 2, 3), pixels, window});
    }
  }
  if (!phases.empty()) {
    const Pixels positions = {out.extent(0), ceil_div(out.extent(1), y.stride),
                              ceil_div(out.extent(2), x.stride)};
    convolve_all<T>(call, image, phases, positions, slides_of_all, form);
  }
}

/// out[ky][kx][co][ci] = the sum over all windows of image[...][ci] * factor[n][oy][ox][co].
template <class T>
void correlate(Call& call, const Quaternions& image, const Quaternions& factor,
               const MutableQuaternions& out, const Slides& slides, Form form) {
  const Tiling tiling(pixels_of(factor), slides, image.extent(3), factor.extent(3), 8 * sizeof(T));
  const Blocks &channels = tiling.channel_blocks, &columns = tiling.column_blocks;
  const int64_t blocks = channels.count * columns.count;
  // Where blocks of weights are too few to occupy the threads, the pixels are shared out as well.
  constexpr int64_t enough_tasks = 32, least_tiles = 4;
  const int64_t parts =
      std::max<int64_t>(std::min(enough_tasks / blocks, tiling.tiles() / least_tiles), 1);

  const size_t sum_bytes = Matrix<double>::bytes(tiling.window_cells(), columns.size);
  const size_t term_bytes =
      Patches<T>::bytes(tiling) + Matrix<T>::bytes(count_of(tiling.tile), columns.size);

  const auto new_sums = [&](Arena& arena) {
    return Matrix<double>(arena, tiling.window_cells(), columns.size, unit_bytes / sizeof(T));
  };
  const auto sum_part = [&](int64_t block, int64_t part, const Matrix<double>& sums, Arena& arena,
                            Call& inner) {
    Patches<T> patches(arena, tiling);
    const Matrix<T> lifted = factor_matrix<T>(arena, count_of(tiling.tile), columns);
    const int64_t first = tiling.tiles() * part / parts, end = tiling.tiles() * (part + 1) / parts;
    for (int64_t index = first; index < end; ++index) {
      const Tile tile = tiling.at(index);
      const Quaternions some = columns.of(tile.of(factor), 3, block % columns.count);
      patches.load(inner, channels.of(image, 3, block / columns.count), tile);
      lift_factor(inner, some, lifted.cells(axes_of(some)), form);
      multiply(inner, patches.terms(), patches.tap_offsets(slides), patches.position_offsets(),
               lifted, some.extent(3), sums, index > first);
    }
  };
  const auto finish = [&](int64_t block, const Matrix<double>& sums, Call& inner) {
    const MutableQuaternions some = channel_first(
        columns.of(channels.of(out, 3, block / columns.count), 2, block % columns.count));
    lower_sums(inner, sums.cells(axes_of(some)), some, form);
  };

  if (parts == 1) {
    call.for_each_task(blocks, [&](int64_t block, Call& inner) {
      Arena arena(term_bytes + sum_bytes);
      const Matrix<double> sums = new_sums(arena);
      sum_part(block, 0, sums, arena, inner);
      finish(block, sums, inner);
    });
    return;
  }
  Arena shared(blocks * parts * sum_bytes);
  std::vector<Matrix<double>> partial;
  std::generate_n(std::back_inserter(partial), blocks * parts, [&] { return new_sums(shared); });
  call.for_each_task(blocks * parts, [&](int64_t task, Call& inner) {
    Arena arena(term_bytes);
    partial[task].clear();  // Parts are added whole, gaps included.
    sum_part(task / parts, task % parts, partial[task], arena, inner);
  });
  call.for_each_task(blocks, [&](int64_t block, Call& inner) {
    const Matrix<double>& total = partial[block * parts];
    for (int64_t part = 1; part < parts; ++part) {
      std::ranges::transform(total.all(), partial[block * parts + part].all(), total.all().begin(),
                             std::plus());
    }
    finish(block, total, inner);
  });
}

}  // namespace sylvite::quaternion
