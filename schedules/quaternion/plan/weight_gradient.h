// The weight gradient on the lifted route. T is the type of the terms.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <thread>
#include <vector>

#include "schedules/quaternion/plan/lifted_pixels.h"

namespace sylvite::quaternion {

/// A matrix product for each block of weights, whose depth runs over the pixels of a tile.
template <class T>
void sum_weight_gradient(Call& call, const Problem& problem) {
  const Quaternions &x = problem.image, &y = problem.factor;
  const Partition cuts(pixels_of(y), problem.window, x.extent(3), y.extent(3), 8 * sizeof(T));
  const int64_t blocks = cuts.blocks.count(), tiles = cuts.tiles.count();
  const int64_t rows = cuts.window_cells(), columns = cuts.block_columns();
  // Where blocks of weights are too few to occupy the threads, the pixels are shared out as well.
  // A part should repay its own sums with several tiles, unless that leaves too few tasks.
  constexpr int64_t least_tiles = 4, least_tasks = 2;
  const int64_t parts = std::max(std::min(enough_tasks / blocks, tiles / least_tiles),
                                 std::min(ceil_div(least_tasks, blocks), tiles));
  const int64_t sum_bytes = Sums<double>::bytes(rows, columns);
  const int64_t term_bytes =
      LiftedPixels<T>::bytes(cuts) + Matrix<T>::bytes(cuts.tile_pixels(), columns);
  const bool looks_ahead = is_worth_prefetching(call, x, y);

  const auto sum_part = [&](int64_t block, int64_t part, const Sums<double>& sums, Arena& arena,
                            Call& inner) {
    const auto [ci, co] = cuts.blocks.at(block);
    const Quaternions image = sliced(x, 3, ci), factor = sliced(y, 3, co);
    LiftedPixels<T> pixels(arena, cuts, Order::channels_first);
    const Matrix<T> lifted(arena, cuts.tile_pixels(), columns, y.extent(3));
    Lookahead lookahead;
    const int64_t first = tiles * part / parts, end = tiles * (part + 1) / parts;
    for (int64_t index = first; index < end; ++index) {
      const Tile tile = cuts.tiles.at(index);
      const Quaternions some = within(factor, tile);
      pixels.load(inner, image, tile, problem.form);
      lift_factor(inner, some, lifted, problem.form);
      const Offsets taps = pixels.tap_offsets(cuts.window);
      lookahead.restart(Terms<T>::units * std::ssize(taps) * quaternions_in(some));
      if (looks_ahead && index + 1 < end) {
        const Tile next = cuts.tiles.at(index + 1);
        lookahead.add(under(image, cuts.window, next));
        lookahead.add(within(factor, next));
      }
      const Offsets depth = pixels.position_offsets(size_of(tile));
      multiply<T>(inner, {pixels.terms(), taps, depth, lifted, co.count, problem.form}, sums,
                  index > first, sums.scattered(), lookahead);
    }
  };
  const auto finish = [&](int64_t block, const Sums<double>& sums, Call& inner) {
    const auto [ci, co] = cuts.blocks.at(block);
    const MutableQuaternions some = channel_first(sliced(sliced(problem.out, 3, ci), 2, co));
    round_sums(inner, sums.shaped_like(some), some);
  };

  if (parts == 1) {
    return call.for_each_task(blocks, [&](int64_t block, Call& inner) {
      Arena arena(term_bytes + sum_bytes);
      const Sums<double> sums(arena, rows, columns);
      sum_part(block, 0, sums, arena, inner);
      finish(block, sums, inner);
    });
  }
  // The calling thread's terms lie beside the sums, so that it too takes only one block of memory.
  Arena shared(blocks * parts * sum_bytes + term_bytes);
  std::vector<Sums<double>> partial;
  std::generate_n(std::back_inserter(partial), blocks * parts,
                  [&] { return Sums<double>(shared, rows, columns); });
  auto* const callers_terms = shared.take<std::byte>(term_bytes);
  const std::thread::id caller = std::this_thread::get_id();
  call.for_each_task(blocks * parts, [&](int64_t task, Call& inner) {
    Arena arena = std::this_thread::get_id() == caller ? Arena(callers_terms) : Arena(term_bytes);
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
