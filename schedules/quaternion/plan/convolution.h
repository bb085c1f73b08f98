// The convolution on the lifted route. T is the type of the terms.
#pragma once

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <span>
#include <utility>
#include <vector>

#include "schedules/quaternion/plan/lifted_pixels.h"
#include "wrappers/checks.h"

namespace sylvite::quaternion {

/// out[n][oy][ox][co] = the sum over a window of image[...][ci] * weights[ky][kx][co][ci].
struct Convolution {
  Quaternions weights;
  MutableQuaternions out;
  WindowAxes window;
};

/// Convolutions of one image, with equal channel counts. The window of each lies within `window`,
/// so that one tile of lifted pixels serves them all. Their outputs take turns in `out`, each with
/// one in every `spacing` rows and columns.
struct Convolutions {
  Quaternions image;
  std::span<const Convolution> each;
  MutableQuaternions out;
  Size2d spacing;
  WindowAxes window;
  Form form;

  [[nodiscard]] Partition partition(int64_t cell_bytes) const {
    const MutableQuaternions spaced =
        stepped(stepped(out, 1, 0, ceil_div(out.extent(1), spacing.y), spacing.y), 2, 0,
                ceil_div(out.extent(2), spacing.x), spacing.x);
    return {pixels_of(spaced), window,     image.extent(3),
            out.extent(3),     cell_bytes, steps_of(spaced)};
  }

  [[nodiscard]] Quaternions outputs_of(const Tile& tile) const {
    const auto times = [](Range range, int64_t n) {
      return Range{range.first * n, range.count * n};
    };
    return within(out, {tile[0], times(tile[1], spacing.y), times(tile[2], spacing.x)});
  }

  /// A piece is one block of the columns of one convolution, at one tile.
  [[nodiscard]] int64_t pieces_per_tile(const Partition& cuts) const {
    return std::ssize(each) * cuts.blocks.pieces()[1];
  }
};

/// One thread's working memory, and its loop over pieces.
template <class T>
class Convolver {
 public:
  Convolver(const Convolutions& all, const Partition& cuts)
      : all_(&all),
        cuts_(&cuts),
        per_tile_(all.pieces_per_tile(cuts)),
        arena_(LiftedPixels<T>::bytes(cuts) + weight_slots() * weight_bytes() +
               Sums<T>::bytes(sum_rows(), cuts.block_columns())),
        pixels_(arena_, cuts, Order::channels_last),
        sums_(arena_, sum_rows(), cuts.block_columns()) {
    std::generate_n(std::back_inserter(weights_), weight_slots(), [&] {
      return Weights{{arena_, cuts.window_cells(), cuts.block_columns(), all.out.extent(3)}};
    });
  }

  void run(Call& call, Range pieces) {
    const bool looks_ahead = is_worth_prefetching(call, all_->image, all_->out);
    int64_t products_per_pixel = 0;
    for (const Convolution& convolution : all_->each) {
      products_per_pixel += quaternions_in(convolution.weights);
    }
    const int64_t first = pieces.first, end = pieces.end();
    for (int64_t index = first / per_tile_, start = index * per_tile_; start < end;
         ++index, start += per_tile_) {
      const Tile tile = cuts_->tiles.at(index);
      lookahead_.restart(Terms<T>::units * count_of(size_of(tile)) * products_per_pixel);
      if (looks_ahead && start + per_tile_ < end) {
        const Tile next = cuts_->tiles.at(index + 1);
        lookahead_.add(under(all_->image, all_->window, next));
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

  [[nodiscard]] int64_t weight_bytes() const {
    return Matrix<T>::bytes(cuts_->window_cells(), cuts_->block_columns());
  }

  /// If all the blocks of weights fit in the cache beside a tile, each is lifted only once.
  [[nodiscard]] int64_t weight_slots() const {
    const int64_t blocks = per_tile_ * cuts_->blocks.pieces()[0];
    return cuts_->tiles.count() > 1 && blocks * weight_bytes() <= spare_cache_bytes() ? blocks : 1;
  }

  [[nodiscard]] int64_t sum_rows() const {
    return cuts_->blocks.pieces()[0] == 1 && is_one_run<T>(cuts_->window_cells())
               ? 0
               : cuts_->tile_pixels();
  }

  void run_piece(Call& call, int64_t tile_index, const Tile& tile, int64_t piece) {
    const auto [channel_blocks, column_blocks] = cuts_->blocks.pieces();
    const auto& [weights, out, window] = all_->each[piece / column_blocks];
    const MutableQuaternions results = within(out, tile);
    for (int64_t block = 0; block < channel_blocks && !is_empty(results); ++block) {
      const auto [ci, co] = cuts_->blocks.at(block * column_blocks + piece % column_blocks);
      if (replace(loaded_, {tile_index, block})) {
        pixels_.load(call, sliced(all_->image, 3, ci), tile, all_->form);
      }
      const int64_t wanted = piece * channel_blocks + block;
      auto& [factor, lifted] = weights_[wanted % weights_.size()];
      if (replace(lifted, wanted)) {
        lift_factor(call, swapped(sliced(sliced(weights, 3, ci), 2, co), 2, 3), factor, all_->form);
      }
      const Offsets rows = pixels_.position_offsets(pixels_of(results));
      const Product<T> product = {pixels_.terms(), rows,     pixels_.tap_offsets(window),
                                  factor,          co.count, all_->form};
      if (block + 1 < channel_blocks) {
        multiply(call, product, sums_, block > 0, sums_.scattered(), lookahead_);
      } else {
        multiply(call, product, sums_, block > 0, out_offsets_.of(sliced(results, 3, co)),
                 lookahead_);
      }
    }
  }

  const Convolutions* all_;
  const Partition* cuts_;
  int64_t per_tile_;
  Arena arena_;
  LiftedPixels<T> pixels_;
  Sums<T> sums_;
  std::vector<Weights> weights_;
  OffsetTable out_offsets_;
  Lookahead lookahead_;
  std::pair<int64_t, int64_t> loaded_ = {-1, -1};  ///< The tile and the channel block in pixels_.
};

template <class T>
void convolve_all(Call& call, const Convolutions& all) {
  Partition cuts = all.partition(8 * sizeof(T));
  const int64_t per_tile = all.pieces_per_tile(cuts), pixels = cuts.tile_pixels();
  // A second thread needs a second piece, where each half would still repay lifting the weights.
  if (cuts.tiles.count() * per_tile == 1 && pixels >= 128 &&
      pixels * cuts.window_cells() * cuts.block_columns() >= 1 << 16) {
    cuts.halve_tile();
  }
  for_each_share(call, cuts.tiles.count() * per_tile,
                 [&](Range pieces, Call& inner) { Convolver<T>(all, cuts).run(inner, pieces); });
}

template <class T>
void convolve(Call& call, const Quaternions& image, const Convolution& only, Form form) {
  convolve_all<T>(call, {image, {&only, 1}, only.out, 1, only.window, form});
}

}  // namespace sylvite::quaternion
