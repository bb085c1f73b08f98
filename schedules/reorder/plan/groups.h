// Short axes that count as one, for the kernel of generators/reorder/lists.h.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "generators/reorder/layout.h"
#include "schedules/reorder/plan/axes.h"

namespace sylvite::reordering {

/// Offsets in a list are 32-bit, and none is negative.
inline bool fit_in_lists(const Axes& axes, int64_t run) {
  int64_t span = 0;
  for (const Axis& axis : axes) {
    if (axis.in < 0 || axis.out < 0) {
      return false;
    }
    span += (axis.extent - 1) * std::max(axis.in, axis.out);
  }
  return span < max_extent * run;
}

/// Whether a tile of several rows fits such a matrix, without writing most of it twice.
inline bool fills_tiles(int64_t width, int64_t height, int64_t run) {
  const bool has_thin_tiles =
      run == 8 || (std::max(width, height) >= thin_tile_length && width != 3);
  return std::min(width, height) >= (has_thin_tiles ? 2 : min_transpose_side);
}

/// The axes of x follow each other in the output, and those of y in the input. Those of z are any.
struct Groups {
  /// A group that has this many positions takes no further axis.
  static constexpr int64_t enough = max_listed / 4;

  Axes x, y, z;

  /// Takes them from `axes`, the first of which is dense in the output.
  Groups(Axes& axes, int64_t run) {
    const auto grow = [&](Axes& group, int64_t Axis::* stride) {
      const int64_t positions = group.positions();
      const int next = axes.find(stride, positions * run);
      if (positions >= enough || next == axes.size()) {
        return false;
      }
      group.push_back(axes.remove(next));
      return true;
    };
    // An axis that would continue both goes to the shorter.
    const auto grow_shorter = [&] {
      return x.positions() <= y.positions() ? grow(x, &Axis::out) || grow(y, &Axis::in)
                                            : grow(y, &Axis::in) || grow(x, &Axis::out);
    };
    while (grow_shorter()) {
    }
    // Elements then move one at a time, and all that matters is a long x.
    if (!fills_tiles(x.positions(), y.positions(), run)) {
      while (y.size() > 0) {
        axes.insert(y.remove(y.size() - 1));
      }
      while (grow(x, &Axis::out)) {
      }
    }
    while (axes.size() > 0 && z.positions() < enough) {
      z.push_back(axes.take_nearest(run, [](const Axis& a) { return std::min(a.in, a.out); }));
    }
  }
};

/// Where each position of a block lies, in elements.
class OffsetLists {
 public:
  /// A block has the axes of `inner`, and around each group the axis of that name in `largest`.
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): only what is written is read.
  OffsetLists(const Groups& inner, const Block& largest) {
    const int shift = std::countr_zero(static_cast<uint64_t>(largest.run));
    const auto fill = [&](OffsetList name, const Axes& axes, const Axis& outermost,
                          int64_t Axis::* stride) {
      int32_t* const list = &offsets_[static_cast<size_t>(name) * max_listed];
      int64_t size = 1;
      list[0] = 0;
      // What is there already doubles in each round, so that even a short axis fills vectors.
      const auto repeat = [&](const Axis& axis) {
        const int64_t end = size * axis.extent;
        for (int64_t step = axis.*stride >> shift; size < end; step *= 2) {
          const int64_t count = std::min(size, end - size);
          std::transform(
              list, list + count, list + size,
              [step = static_cast<int32_t>(step)](int32_t offset) { return offset + step; });
          size += count;
        }
      };
      std::ranges::for_each(axes, repeat);
      repeat(outermost);
    };
    fill(OffsetList::in_rows, inner.x, largest.x, &Axis::in);
    fill(OffsetList::out_rows, inner.y, largest.y, &Axis::out);
    fill(OffsetList::in_matrices, inner.z, largest.z, &Axis::in);
    fill(OffsetList::out_matrices, inner.z, largest.z, &Axis::out);
  }

  [[nodiscard]] View<const int32_t, 2> view() const {
    return {offsets_.data(), {offset_lists, max_listed}};
  }

  /// The last of the first `count` offsets of a list.
  [[nodiscard]] int64_t last(OffsetList name, int64_t count) const {
    return view()(static_cast<int>(name), count - 1);
  }

 private:
  std::array<int32_t, size_t{offset_lists} * max_listed> offsets_;
};

}  // namespace sylvite::reordering
