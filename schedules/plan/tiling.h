// Cuts a call into tiles, which bound its working memory, and shares them among the threads.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "generators/window_axis.h"
#include "runtime/call.h"
#include "schedules/plan/rounding.h"

namespace sylvite {

/// A box that is not empty, and the size of its tiles. The first axis is the outermost. At first
/// the box is one tile.
template <int Rank>
class Tiling {
 public:
  using Extents = std::array<int64_t, Rank>;
  using Tile = std::array<Range, Rank>;

  explicit Tiling(const Extents& extents) : extents_(extents), tile_(extents) { pieces_.fill(1); }

  Tiling(const Extents& extents, const Extents& tile) : Tiling(extents) {
    for (int axis = 0; axis < Rank; ++axis) {
      cut(axis, tile[axis]);
    }
  }

  [[nodiscard]] const Extents& extents() const { return extents_; }
  /// The size of all tiles but the last along each axis, which may be smaller.
  [[nodiscard]] const Extents& tile() const { return tile_; }
  [[nodiscard]] const Extents& pieces() const { return pieces_; }

  [[nodiscard]] int64_t count() const {
    int64_t tiles = 1;
    for (const int64_t pieces : pieces_) {
      tiles *= pieces;
    }
    return tiles;
  }

  /// Sets the size along one axis, within 1 and the whole extent.
  void cut(int axis, int64_t size) {
    tile_[axis] = std::clamp<int64_t>(size, 1, extents_[axis]);
    pieces_[axis] = tile_[axis] == extents_[axis] ? 1 : ceil_div(extents_[axis], tile_[axis]);
  }

  /// Cuts into as many pieces as `most` would, but about equal ones. All but the last are then
  /// rounded up to a multiple of `unit`.
  void cut_evenly(int axis, int64_t most, int64_t unit = 1) {
    cut(axis, most);
    if (pieces_[axis] > 1) {
      cut(axis, round_up(ceil_div(extents_[axis], pieces_[axis]), unit));
    }
  }

  /// Cuts evenly at the largest size for which `fits(tile)`, or else at `least`.
  template <class Fits>
  void shrink(int axis, int64_t least, const Fits& fits, int64_t unit = 1) {
    if (tile_[axis] <= least || fits(tile_)) {
      return;
    }
    Extents trial = tile_;
    for (int64_t too_large = tile_[axis]; least + 1 < too_large;) {
      trial[axis] = (least + too_large) / 2;
      (fits(trial) ? least : too_large) = trial[axis];
    }
    cut_evenly(axis, least, unit);
  }

  /// Tiles are numbered with the last axis varying fastest.
  [[nodiscard]] Tile at(int64_t index) const {
    Tile tile;
    for (int axis = Rank - 1; axis >= 0; --axis) {
      int64_t first = 0;
      if (pieces_[axis] > 1) {
        first = index % pieces_[axis] * tile_[axis];
        index /= pieces_[axis];
      }
      tile[axis] = {first, std::min(tile_[axis], extents_[axis] - first)};
    }
    return tile;
  }

  /// Calls `body(tile, call)` for each tile, on the threads. Each such `call` has one thread,
  /// unless there is only one tile.
  template <class Body>
  void for_each(runtime::Call& call, const Body& body) const {
    call.for_each_task(count(),
                       [&](int64_t index, runtime::Call& inner) { body(at(index), inner); });
  }

 private:
  Extents extents_, tile_, pieces_{};
};

/// Calls `body(range, call)` on a few ranges of `count` pieces for each thread, and on one range if
/// there is one thread. A range can keep its scratch memory from piece to piece.
template <class Body>
void for_each_share(runtime::Call& call, int64_t count, const Body& body,
                    int64_t shares_per_thread = 4) {
  const int64_t shares =
      call.threads() == 1 ? 1 : std::min(count, shares_per_thread * call.threads());
  call.for_each_task(shares, [&](int64_t share, runtime::Call& inner) {
    const int64_t first = shares == 1 ? 0 : count * share / shares;
    body(Range{first, (shares == 1 ? count : count * (share + 1) / shares) - first}, inner);
  });
}

}  // namespace sylvite
