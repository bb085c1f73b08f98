// Where a resized image reads its pixels, for kernels and plans alike.
#pragma once

#include <algorithm>

namespace sylvite {

/// An axis of `cells` pixels that is resized to `positions`, with their outer edges aligned. Places
/// count units of 1 / (2 * positions) of a cell, so that all centres are whole numbers and each
/// weight is a quotient of two integers.
///
/// `Int` is int64_t in a plan, and a 64-bit Halide::Expr in a kernel.
template <class Int>
struct ResizedAxis {
  Int cells, positions;

  [[nodiscard]] Int cell_size() const { return 2 * positions; }
  [[nodiscard]] Int centre(const Int& position) const { return (2 * position + 1) * cells; }

  /// Bilinear sampling: `second` has the weight `past_first` / cell_size(), and `first` the rest.
  struct Pair {
    Int first, second, past_first;
  };

  [[nodiscard]] Pair pair(const Int& position) const {
    using std::max, std::min;
    const Int place = max(centre(position) - positions, Int(0));
    return {place / cell_size(), min((place + cell_size() - 1) / cell_size(), cells - 1),
            place % cell_size()};
  }

  /// Antialiased sampling: a triangle around the centre, which reaches a cell or a position to
  /// each side, whichever is more. The image has the cells from `first` up to `end` under it, and
  /// each has the weight height() / `total`.
  struct Triangle {
    Int first, end, total;
  };

  [[nodiscard]] Int reach() const {
    using std::max;
    return 2 * max(cells, positions);
  }

  [[nodiscard]] Int most_taps() const {
    using std::min;
    return min((reach() + positions - 1) / positions, cells);
  }

  [[nodiscard]] Int height(const Int& position, const Int& cell) const {
    using std::max;
    const Int distance = (2 * cell + 1) * positions - centre(position);
    return reach() - max(distance, -distance);
  }

  [[nodiscard]] Triangle triangle(const Int& position) const {
    using std::max, std::min;
    const Int top = centre(position);
    const Int first = max(top - reach() + positions, Int(0)) / cell_size();
    const Int middle = (top + positions) / cell_size();
    const Int end = min((top + reach() + positions - 1) / cell_size(), cells);
    // The sum of the signed distances of the cells from `a` up to `b`.
    const auto distances = [&](const Int& a, const Int& b) {
      return (b - a) * ((a + b) * positions - top);
    };
    return {first, end,
            (end - first) * reach() + distances(first, middle) - distances(middle, end)};
  }
};

/// The CPU blends this many channels of a pixel at once, and so reads past those of fewer.
inline constexpr int resized_channels = 4;

/// It blends the columns of this many rows at once.
inline constexpr int resized_rows = 4;

/// The kernel that picks pairs of pixels loads this many bytes for each, and takes from
/// `least_picked_columns` to `most_picked_columns`.
inline constexpr int pair_bytes = 8, least_picked_columns = 16, most_picked_columns = 960;

}  // namespace sylvite
