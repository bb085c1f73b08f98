// The axes of a copy between two arrays.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstdlib>

#include "generators/cache_layout.h"
#include "sylvite/view.h"

namespace sylvite::reordering {

/// An axis of both arrays. Its strides count bytes.
struct Axis {
  int64_t extent = 1, in = 0, out = 0;

  /// A kernel's strides are 32-bit, and count units of this many bytes.
  [[nodiscard]] bool fits_kernel(int64_t unit) const {
    return std::max(std::abs(in), std::abs(out)) <= max_extent * unit;
  }
};

/// How many rows at this stride have room for a line each in a cache of 8 ways and 32 KiB.
inline int64_t rows_in_cache(int64_t stride) {
  constexpr int64_t ways = 8, way_bytes = 4096;
  const int64_t period = int64_t{1} << std::countr_zero(static_cast<uint64_t>(stride | way_bytes));
  return ways * way_bytes / std::max<int64_t>(period, line_bytes);
}

/// A batch of matrices, whose elements are runs of bytes that both arrays hold in one piece.
struct Block {
  const std::byte* in;
  std::byte* out;
  int64_t run;
  Axis x, y, z;
};

/// Divides an axis into parts of at most `step` positions.
struct Cut {
  int64_t step = 0, parts = 1;

  [[nodiscard]] int64_t longest(const Axis& axis) const { return parts == 1 ? axis.extent : step; }

  void at_most(int64_t new_step, const Axis& axis) {
    if (new_step < longest(axis)) {
      *this = {new_step, (axis.extent - 1) / new_step + 1};
    }
  }

  /// A last part that would be too thin for vectors takes half of the one before it.
  [[nodiscard]] int64_t start(int64_t part, const Axis& axis) const {
    const int64_t left = axis.extent - part * step;
    return left <= 0 ? axis.extent : part * step - (left < step / 2 ? step / 2 : 0);
  }
};

/// Some axes, the innermost first.
class Axes {
 public:
  [[nodiscard]] int size() const { return count_; }
  [[nodiscard]] const Axis* begin() const { return axes_.data(); }
  [[nodiscard]] const Axis* end() const { return begin() + count_; }
  Axis& operator[](int index) { return axes_[index]; }
  const Axis& operator[](int index) const { return axes_[index]; }

  /// The product of the extents.
  [[nodiscard]] int64_t positions() const {
    int64_t count = 1;
    for (const Axis& axis : *this) {
      count *= axis.extent;
    }
    return count;
  }

  /// The index of an axis with this stride, or size() if there is none.
  [[nodiscard]] int find(int64_t Axis::* stride, int64_t bytes) const {
    return static_cast<int>(std::ranges::find(*this, bytes, stride) - begin());
  }

  void push_back(const Axis& axis) { axes_[count_++] = axis; }

  /// Keeps the axes in the order of their output strides.
  void insert(const Axis& axis) {
    int place = count_++;
    for (; place > 0 && std::abs(axes_[place - 1].out) > std::abs(axis.out); --place) {
      axes_[place] = axes_[place - 1];
    }
    axes_[place] = axis;
  }

  Axis remove(int index) {
    const Axis removed = axes_[index];
    // One by one from the end, as a call of memmove would take longer.
    Axis carried = axes_[--count_];
    for (int place = count_ - 1; place >= index; --place) {
      std::swap(carried, axes_[place]);
    }
    return removed;
  }

  /// Removes the axis with the least `distance(axis)` whose strides a kernel can take in such
  /// units. If there is none, returns an axis of extent 1.
  template <class Distance>
  Axis take_nearest(int64_t unit, const Distance& distance) {
    int best = -1;
    for (int i = 0; i < count_; ++i) {
      if (axes_[i].fits_kernel(unit) && (best < 0 || distance(axes_[i]) < distance(axes_[best]))) {
        best = i;
      }
    }
    return best < 0 ? Axis{} : remove(best);
  }

 private:
  std::array<Axis, max_rank> axes_;
  int count_ = 0;
};

}  // namespace sylvite::reordering
