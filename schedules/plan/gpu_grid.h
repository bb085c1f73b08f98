// Makes the grids and buffers of generators/gpu/grid_layout.h.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "generators/gpu/grid_layout.h"
#include "schedules/plan/gpu_sweep.h"
#include "schedules/plan/rounding.h"
#include "sylvite/view.h"

namespace sylvite::grid {

/// About as many threads as a large GPU runs at once.
inline constexpr int64_t enough_threads = 1 << 18;

inline Divisor<int64_t> divisor(int64_t value) {
  const auto [multiplier, shift] = sweeping::reciprocal_of(value);
  return {value, {multiplier, shift}};
}

/// The largest power of two, up to wide_bytes, that divides some addresses and counts of bytes.
class Alignment {
 public:
  Alignment& of(int64_t bytes) {
    bits_ |= static_cast<uint64_t>(bytes);
    return *this;
  }
  Alignment& of(const void* address) { return of(std::bit_cast<int64_t>(address)); }

  [[nodiscard]] int bytes() const { return 1 << std::countr_zero(bits_); }

 private:
  uint64_t bits_ = wide_bytes;
};

/// The least and the greatest offset in a nest of axes.
struct Reach {
  int64_t low = 0, high = 0;

  Reach& add(int64_t extent, int64_t step) {
    (step < 0 ? low : high) += (extent - 1) * step;
    return *this;
  }
  [[nodiscard]] int64_t size() const { return high - low + 1; }
};

/// The words within `reach` of `data`, as Words in generators/gpu/grid.h takes them. Offset 0 is
/// then reach.low. Words are `pitch` elements apart, and the lanes of neighbours overlap if it is
/// short.
template <class T, class Void>
View<T, 3> pages_of(Void* data, const Reach& reach, int64_t lanes, int64_t pitch) {
  constexpr int64_t page = int64_t{1} << page_bits;
  const int64_t words = reach.size() - (lanes - pitch);
  return {static_cast<T*>(data) + reach.low * pitch,
          {ceil_div(words, page), std::min(words, page), lanes},
          {page * pitch, pitch, 1},
          Memory::cuda};
}

/// Calls `launch` with grids that cover these extents between them. One does, unless it is huge.
template <size_t Rank, class Launch>
void for_each_grid(const std::array<int64_t, Rank>& extents, const Launch& launch) {
  std::array<int64_t, Rank> tile{};
  int64_t room = max_grid_size;
  for (size_t axis = 0; axis < Rank; ++axis) {
    tile[axis] = std::min(extents[axis], room);
    room /= tile[axis];
  }
  Grid<int64_t, Rank> grid{};
  for (size_t carry = 0; carry < Rank;) {
    for (size_t axis = 0; axis < Rank; ++axis) {
      grid.count[axis] = divisor(std::min(tile[axis], extents[axis] - grid.first[axis]));
    }
    launch(grid);
    for (carry = 0; carry < Rank; grid.first[carry++] = 0) {
      grid.first[carry] += tile[carry];
      if (grid.first[carry] < extents[carry]) {
        break;
      }
    }
  }
}

/// A thread that takes a group of planes is mostly idle if there are too few. Then bands of each
/// plane stand in for them, away from its edges, where all bands meet their windows alike.
struct Bands {
  int axis = 0;  ///< Of the grid.
  int64_t first = 0, length = 0, count = 0;

  /// `count` bands between `first` and `end` of `extent` positions, each of whole `period`s. There
  /// are none if they would leave much of the axis.
  static Bands within(int axis, int64_t extent, int64_t first, int64_t end, int64_t period,
                      int64_t count) {
    const int64_t length = (std::min(end, extent) - first) / (count * period) * period;
    return 8 * count * length > 7 * extent ? Bands{axis, first, length, count} : Bands{};
  }
};

/// The edges take launches of their own, so fewer outputs than this do not gain from bands.
inline constexpr int64_t least_banded_outputs = 1 << 18;

/// Calls `launch(grid, is_banded)` for the first band, and for the edges. With no bands, all is
/// edge.
template <size_t Rank, class Launch>
void for_each_grid(std::array<int64_t, Rank> extents, const Bands& bands, const Launch& launch) {
  const int64_t extent = extents[bands.axis], end = bands.first + bands.count * bands.length;
  const auto cover = [&](int64_t first, int64_t count, bool is_banded) {
    extents[bands.axis] = count;
    if (count > 0) {
      for_each_grid(extents, [&](Grid<int64_t, Rank> grid) {
        grid.first[bands.axis] += first;
        launch(grid, is_banded);
      });
    }
  };
  cover(0, bands.first, false);
  cover(bands.first, bands.length, true);
  cover(end, extent - end, false);
}

}  // namespace sylvite::grid
