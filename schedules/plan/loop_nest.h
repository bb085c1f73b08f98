// The loops that walk an input and an output together. A kernel has a fixed rank and gains from
// long inner loops, so plans join the axes that follow each other in both arrays.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <utility>

#include "sylvite/view.h"

namespace sylvite {

/// An axis, with its stride in each array. The plan chooses their unit.
struct Loop {
  int64_t extent = 1, in = 0, out = 0;

  /// Whether `outer` carries on where this loop ends, in both arrays.
  [[nodiscard]] constexpr bool is_continued_by(const Loop& outer) const {
    return outer.in == extent * in && outer.out == extent * out;
  }

  /// A kernel's strides are 32-bit. Each of its elements is `unit` of ours.
  [[nodiscard]] bool fits_kernel(int64_t unit = 1) const {
    return std::max(std::abs(in), std::abs(out)) <= max_extent * unit;
  }
};

/// Loop::in or Loop::out.
using LoopStride = int64_t Loop::*;

struct LoopOffsets {
  int64_t in = 0, out = 0;
};

/// Up to `Capacity` loops, the innermost first. It never allocates.
template <int Capacity = max_rank>
class LoopNest {
 public:
  [[nodiscard]] int size() const { return count_; }
  [[nodiscard]] Loop* begin() { return loops_.data(); }
  [[nodiscard]] Loop* end() { return begin() + count_; }
  [[nodiscard]] const Loop* begin() const { return loops_.data(); }
  [[nodiscard]] const Loop* end() const { return begin() + count_; }
  Loop& operator[](int index) { return loops_[index]; }
  const Loop& operator[](int index) const { return loops_[index]; }

  /// The loop at `index`, or one of a single step if there are not that many.
  [[nodiscard]] Loop or_single(int index) const { return index < count_ ? loops_[index] : Loop{}; }

  /// Puts a loop around the others, just as it is.
  void push_back(const Loop& outer) { loops_[count_++] = outer; }

  /// The same, but drops a loop of one step, and joins one that continues the last unless that
  /// would make it longer than `longest`.
  LoopNest& add(const Loop& outer, int64_t longest = max_extent) {
    if (outer.extent == 1) {
      return *this;
    }
    Loop* last = count_ > 0 ? &loops_[count_ - 1] : nullptr;
    if (last != nullptr && last->is_continued_by(outer) && last->extent * outer.extent <= longest) {
      last->extent *= outer.extent;
    } else {
      push_back(outer);
    }
    return *this;
  }

  /// Puts a loop among others that are in the order of the size of this stride.
  void insert_by(LoopStride stride, const Loop& loop) {
    int place = count_++;
    for (; place > 0 && std::abs(loops_[place - 1].*stride) > std::abs(loop.*stride); --place) {
      loops_[place] = loops_[place - 1];
    }
    loops_[place] = loop;
  }

  /// Drops and joins loops as add() does.
  void join(int64_t longest = max_extent) {
    for (int index = 0, count = std::exchange(count_, 0); index < count; ++index) {
      add(Loop(loops_[index]), longest);
    }
  }

  Loop remove(int index) {
    const Loop removed = loops_[index];
    // One by one from the end, as a call of memmove would take longer.
    Loop carried = loops_[--count_];
    for (int place = count_ - 1; place >= index; --place) {
      std::swap(carried, loops_[place]);
    }
    return removed;
  }

  /// The index of the first loop with this stride, or size() if there is none.
  [[nodiscard]] int find(LoopStride stride, int64_t value) const {
    return static_cast<int>(std::ranges::find(*this, value, stride) - begin());
  }

  /// How often the loops from `first` on run their body.
  [[nodiscard]] int64_t steps(int first = 0) const {
    int64_t count = 1;
    for (int index = first; index < count_; ++index) {
      count *= loops_[index].extent;
    }
    return count;
  }

  /// Where the loops from `first` on are at one of their steps.
  [[nodiscard]] LoopOffsets offsets_at(int64_t step, int first = 0) const {
    LoopOffsets offsets;
    for (int index = first; step > 0; step /= loops_[index++].extent) {
      offsets.in += step % loops_[index].extent * loops_[index].in;
      offsets.out += step % loops_[index].extent * loops_[index].out;
    }
    return offsets;
  }

 private:
  std::array<Loop, Capacity> loops_;
  int count_ = 0;
};

}  // namespace sylvite
