// The loops of the quaternion operators on the CPU. T is the type of the terms. No array is empty.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <iterator>
#include <span>
#include <utility>
#include <vector>

#include "schedules/quaternion/plan/tiles.h"
#include "wrappers/checks.h"

namespace sylvite::quaternion {

template <class T>
Axes axes_of(const View<T, 5>& array) {
  return {array.extent(0), array.extent(1), array.extent(2), array.extent(3)};
}

/// The last tile may overhang the columns by one. What it reads there is unused, but must not be
/// slow.
template <class T>
Matrix<T> factor_matrix(Arena& arena, int64_t rows, const Blocks& columns) {
  Matrix<T> matrix(arena, rows, columns.size);
  const int64_t last_block = columns.size_of(columns.count - 1);
  if (last_block % column_multiple == column_multiple - 1) {
    for (int64_t row = 0; row < rows; ++row) {
      matrix.clear(row * matrix.pitch + last_block, 1);
    }
  }
  return matrix;
}

/// out[n][oy][ox][co] = the sum over a window of image[...][ci] * weights[ky][kx][co][ci].
struct Convolution {
  Quaternions weights;
  MutableQuaternions out;
  Slides window;
};

/// Convolutions of one image, with equal channel counts. The window of each lies within `slides`,
/// so that one tile of lifted pixels serves them all. Their outputs take turns in `out`, each with
/// one in every `spacing` rows and columns.
struct Convolutions {
  Quaternions image;
  std::span<const Convolution> each;
  MutableQuaternions out;
  Size2d spacing;
  Slides slides;
  Form form;

  template <class T>
  [[nodiscard]] Tiling tiling() const {
    const MutableQuaternions spaced =
        stepped(stepped(out, 1, 0, ceil_div(out.extent(1), spacing.y), spacing.y), 2, 0,
                ceil_div(out.extent(2), spacing.x), spacing.x);
    return {pixels_of(spaced), slides,        image.extent(3),
            out.extent(3),     8 * sizeof(T), steps_of(spaced)};
  }

  [[nodiscard]] Quaternions outputs_of(const Tile& tile) const {
    const auto spaced = [&](const Pixels& at) -> Pixels {
      return {at[0], at[1] * spacing.y, at[2] * spacing.x};
    };
    return Tile{spaced(tile.first), spaced(tile.size)}.of(out);
  }
};

/// One thread's working memory and loop. A piece is one block of the columns of one convolution,
/// at one tile.
template <class T>
class Convolver {
 public:
  Convolver(const Convolutions& all, const Tiling& tiling)
      : all_(&all),
        tiling_(tiling),
        per_tile_(pieces_per_tile(all, tiling)),
        arena_(Patches<T>::bytes(tiling) + slots() * weight_bytes() +
               Sums<T>::bytes(sum_rows(), tiling.column_blocks.size)),
        patches_(arena_, tiling, Order::channels_last),
        sums_(arena_, sum_rows(), tiling.column_blocks.size) {
    std::generate_n(std::back_inserter(weights_), slots(), [&] {
      return Weights{factor_matrix<T>(arena_, tiling.window_cells(), tiling.column_blocks)};
    });
  }

  static int64_t pieces_per_tile(const Convolutions& all, const Tiling& tiling) {
    return std::ssize(all.each) * tiling.column_blocks.count;
  }

  void run(Call& call, int64_t first, int64_t end) {
    const bool looks_ahead = are_beyond_cache(all_->image, all_->out);
    int64_t taps = 0;
    for (const Convolution& convolution : all_->each) {
      taps += convolution.window.taps();
    }
    for (int64_t index = first / per_tile_, start = index * per_tile_; start < end;
         ++index, start += per_tile_) {
      const Tile tile = tiling_.at(index);
      lookahead_.restart(Terms<T>::units * count_of(tile.size) * taps *
                         tiling_.channel_blocks.total * tiling_.column_blocks.total);
      if (looks_ahead && start + per_tile_ < end) {
        const Tile next = tiling_.at(index + 1);
        lookahead_.add(next.under(all_->image, all_->slides));
        lookahead_.add(all_->outputs_of(next));
      }
      for (int64_t piece = std::max(first, start); piece < std::min(start + per_tile_, end);
           ++piece) {
        run_piece(call, index, tile, piece - start);
      }
    }
  }

 private:
  struct Weights {
    Matrix<T> terms;
    int64_t lifted = -1;  ///< Which block they are.
  };

  [[nodiscard]] size_t weight_bytes() const {
    return Terms<T>::bytes(matrix_cells(tiling_.window_cells(), tiling_.column_blocks.size));
  }

  /// Weights that fit in the cache beside a tile are lifted only once.
  [[nodiscard]] int64_t slots() const {
    const int64_t blocks = per_tile_ * tiling_.channel_blocks.count;
    return tiling_.tiles() > 1 && std::cmp_less_equal(blocks * weight_bytes(), cache_budget)
               ? blocks
               : 1;
  }

  [[nodiscard]] int64_t sum_rows() const {
    return tiling_.channel_blocks.count == 1 && is_one_run<T>(tiling_.window_cells())
               ? 0
               : count_of(tiling_.tile);
  }

  void run_piece(Call& call, int64_t tile_index, const Tile& tile, int64_t piece) {
    const Blocks &channels = tiling_.channel_blocks, &columns = tiling_.column_blocks;
    const auto& [weights, out, window] = all_->each[piece / columns.count];
    const MutableQuaternions part = columns.of(tile.of(out), 3, piece % columns.count);
    for (int64_t block = 0; block < channels.count && !is_empty(part); ++block) {
      if (replace(lifted_pixels_, {tile_index, block})) {
        patches_.load(call, channels.of(all_->image, 3, block), tile, all_->form);
      }
      const int64_t wanted = piece * channels.count + block;
      auto& [factor, lifted] = weights_[wanted % weights_.size()];
      if (replace(lifted, wanted)) {
        const Quaternions some =
            swapped(columns.of(channels.of(weights, 3, block), 2, piece % columns.count), 2, 3);
        lift_factor(call, some, factor.cells(axes_of(some)), all_->form);
      }
      const Product<T> product = {patches_.terms(),
                                  patches_.position_offsets(pixels_of(part)),
                                  patches_.tap_offsets(window),
                                  factor,
                                  part.extent(3),
                                  all_->form};
      if (block + 1 < channels.count) {
        multiply(call, product, sums_, block > 0, sums_.scattered(), lookahead_);
      } else {
        multiply(call, product, sums_, block > 0, out_offsets_.of(part), lookahead_);
      }
    }
  }

  const Convolutions* all_;
  Tiling tiling_;
  int64_t per_tile_;
  Arena arena_;
  Patches<T> patches_;
  Sums<T> sums_;
  std::vector<Weights> weights_;
  OffsetTable out_offsets_;
  Lookahead lookahead_;
  std::pair<int64_t, int64_t> lifted_pixels_ = {-1, -1};  ///< Their tile and block.
};

template <class T>
void convolve_all(Call& call, const Convolutions& all) {
  Tiling tiling = all.tiling<T>();
  const int64_t per_tile = Convolver<T>::pieces_per_tile(all, tiling);
  // A second thread needs a second piece, where each half would still repay lifting the weights.
  const int64_t pixels = count_of(tiling.tile);
  if (tiling.tiles() * per_tile == 1 && pixels >= 128 &&
      pixels * tiling.window_cells() * tiling.column_blocks.size >= 1 << 16) {
    tiling.halve();
  }
  for_each_share(call, tiling.tiles() * per_tile, [&](int64_t first, int64_t end, Call& inner) {
    Convolver<T>(all, tiling).run(inner, first, end);
  });
}

template <class T>
void convolve(Call& call, const Quaternions& image, const Convolution& only, Form form) {
  convolve_all<T>(call, {image, {&only, 1}, only.out, 1, only.window, form});
}

/// out[ky][kx][co][ci] = the sum over all windows of image[...][ci] * factor[n][oy][ox][co].
template <class T>
void correlate(Call& call, const Quaternions& image, const Quaternions& factor,
               const MutableQuaternions& out, const Slides& slides, Form form) {
  const Tiling tiling(pixels_of(factor), slides, image.extent(3), factor.extent(3), 8 * sizeof(T));
  const Blocks &channels = tiling.channel_blocks, &columns = tiling.column_blocks;
  const int64_t blocks = channels.count * columns.count;
  // Where blocks of weights are too few to occupy the threads, the pixels are shared out as well.
  // A part should repay its own sums with several tiles, unless that leaves too few tasks.
  constexpr int64_t least_tiles = 4, least_tasks = 2;
  const int64_t parts = std::max(std::min(enough_tasks / blocks, tiling.tiles() / least_tiles),
                                 std::min(ceil_div(least_tasks, blocks), tiling.tiles()));

  const size_t sum_bytes = Sums<double>::bytes(tiling.window_cells(), columns.size);
  const size_t term_bytes = Patches<T>::bytes(tiling) +
                            Terms<T>::bytes(matrix_cells(count_of(tiling.tile), columns.size));

  const auto pixels_for = [&](int64_t block) {
    return channels.of(image, 3, block / columns.count);
  };
  const auto factor_for = [&](int64_t block) {
    return columns.of(factor, 3, block % columns.count);
  };
  const auto sum_part = [&](int64_t block, int64_t part, const Sums<double>& sums, Arena& arena,
                            Call& inner) {
    Patches<T> patches(arena, tiling, Order::channels_first);
    const Matrix<T> lifted = factor_matrix<T>(arena, count_of(tiling.tile), columns);
    Lookahead lookahead;
    const int64_t first = tiling.tiles() * part / parts, end = tiling.tiles() * (part + 1) / parts;
    for (int64_t index = first; index < end; ++index) {
      const Tile tile = tiling.at(index);
      const Quaternions some = tile.of(factor_for(block));
      patches.load(inner, pixels_for(block), tile, form);
      lift_factor(inner, some, lifted.cells(axes_of(some)), form);
      const Offsets rows = patches.tap_offsets(slides);
      lookahead.restart(Terms<T>::units * std::ssize(rows) * quaternions_in(some));
      if (index + 1 < end && are_beyond_cache(image, factor)) {
        const Tile next = tiling.at(index + 1);
        lookahead.add(next.under(pixels_for(block), slides));
        lookahead.add(next.of(factor_for(block)));
      }
      multiply<T>(inner,
                  {patches.terms(), rows, patches.position_offsets(tile.size), lifted,
                   some.extent(3), form},
                  sums, index > first, sums.scattered(), lookahead);
    }
  };
  const auto finish = [&](int64_t block, const Sums<double>& sums, Call& inner) {
    const MutableQuaternions some = channel_first(
        columns.of(channels.of(out, 3, block / columns.count), 2, block % columns.count));
    round_sums(inner, sums.cells(axes_of(some)), some);
  };

  if (parts == 1) {
    call.for_each_task(blocks, [&](int64_t block, Call& inner) {
      Arena arena(term_bytes + sum_bytes);
      const Sums<double> sums(arena, tiling.window_cells(), columns.size);
      sum_part(block, 0, sums, arena, inner);
      finish(block, sums, inner);
    });
    return;
  }
  Arena shared(blocks * parts * sum_bytes);
  std::vector<Sums<double>> partial;
  std::generate_n(std::back_inserter(partial), blocks * parts,
                  [&] { return Sums<double>(shared, tiling.window_cells(), columns.size); });
  call.for_each_task(blocks * parts, [&](int64_t task, Call& inner) {
    Arena arena(term_bytes);
    const Sums<double>& sums = partial[task];
    std::ranges::fill(sums.values(), 0.0);  // Parts are added whole, gaps included.
    sum_part(task / parts, task % parts, sums, arena, inner);
  });
  call.for_each_task(blocks, [&](int64_t block, Call& inner) {
    const Sums<double>& total = partial[block * parts];
    for (int64_t part = 1; part < parts; ++part) {
      std::ranges::transform(total.values(), partial[block * parts + part].values(),
                             total.values().begin(), std::plus());
    }
    finish(block, total, inner);
  });
}

}  // namespace sylvite::quaternion
