// The loop nests that the patch kernels run, and the tiles that bound their working memory.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <initializer_list>

#include "generators/cache_layout.h"
#include "generators/patches/layout.h"
#include "kernels/patches.h"
#include "runtime/call.h"
#include "schedules/plan/rounding.h"
#include "schedules/reorder/plan.h"
#include "schedules/reorder/plan/runs.h"
#include "sylvite/view.h"

namespace sylvite::patches {

struct Range {
  int64_t first = 0, count = 0;

  [[nodiscard]] int64_t end() const { return first + count; }
  friend bool operator==(Range, Range) = default;
};

/// One loop over two arrays, a and b.
struct Loop {
  int64_t extent = 1, a_step = 0, b_step = 0;
};

/// A run of elements that are adjacent in both arrays, inside some loops. The innermost is first.
class Loops {
 public:
  explicit Loops(int64_t run, int64_t a_offset = 0, int64_t b_offset = 0)
      : loops_{{{run, 1, 1}}}, a_offset_(a_offset), b_offset_(b_offset) {}

  [[nodiscard]] int64_t run() const { return loops_[0].extent; }

  [[nodiscard]] int64_t runs() const {
    int64_t count = 1;
    for (int i = 1; i < count_; ++i) {
      count *= loops_[i].extent;
    }
    return count;
  }

  /// Puts a loop around the others, merged with the last if it carries on where that ends.
  Loops& add(const Loop& outer) {
    Loop& last = loops_[count_ - 1];
    if (outer.extent == 1) {
      return *this;
    }
    if (outer.a_step == last.extent * last.a_step && outer.b_step == last.extent * last.b_step &&
        outer.extent * last.extent <= max_extent) {
      last.extent *= outer.extent;
    } else {
      loops_[count_++] = outer;
    }
    return *this;
  }

  /// If the first loop is shorter than `enough`, the longest of the first `among` takes its place.
  /// Starting a loop costs more than a few short runs.
  void lengthen_first_loop(int64_t enough, int among) {
    if (count_ > 2 && loops_[1].extent < enough) {
      auto* const first = &loops_[1];
      auto* const longest =
          std::ranges::max_element(first, first + std::min(among, count_ - 1), {}, &Loop::extent);
      std::rotate(first, longest, longest + 1);
    }
  }

  void set_run(int64_t run) { loops_[0].extent = run; }

  /// Makes sure that the runs of the first loop do not overlap in a.
  void separate_first_loop() {
    if (count_ > 1 && std::abs(loops_[1].a_step) < run()) {
      std::shift_right(&loops_[1], &loops_[1] + count_++, 1);
      loops_[1] = {};
    }
  }

  /// The same loops over `part` of each run of b, while a stays at its start.
  [[nodiscard]] Loops with_fixed_a(Range part) const {
    Loops result = *this;
    result.loops_[0].extent = part.count;
    result.a_offset_ = 0;
    result.b_offset_ += part.first;
    for (int i = 1; i < count_; ++i) {
      result.loops_[i].a_step = 0;
    }
    return result;
  }

  /// Calls `visit` with loops that together do the same copy from a to b, most of them with runs
  /// of `longer`. Each of those spills into the next run of b, which is written later. Runs of
  /// `longer` must be readable in a.
  template <class Visit>
  void for_each_lengthened(int64_t longer, const Visit& visit) const {
    int dense = 1;
    while (dense < count_ &&
           loops_[dense].b_step == loops_[dense - 1].extent * loops_[dense - 1].b_step) {
      ++dense;
    }
    // All but the last step of a loop are followed by more of b; the last is left to the next
    // round.
    int64_t a_offset = a_offset_, b_offset = b_offset_;
    for (int cut = dense - 1; cut >= 0; --cut) {
      Loops part(cut > 0 ? longer : run(), a_offset, b_offset);
      for (int i = 1; i < count_; ++i) {
        const auto [extent, a_step, b_step] = loops_[i];
        if (i <= cut || i >= dense) {
          part.add({i == cut ? extent - 1 : extent, a_step, b_step});
        }
      }
      visit(part);
      a_offset += (loops_[cut].extent - 1) * loops_[cut].a_step;
      b_offset += (loops_[cut].extent - 1) * loops_[cut].b_step;
    }
  }

  /// Calls `kernel` with views of both arrays until all the loops have run, in order.
  template <class A, class B, class Kernel>
  void for_each_block(A* a, B* b, const Kernel& kernel) const {
    std::array<int64_t, block_rank> extents{}, a_steps{}, b_steps{};
    extents.fill(1);
    int inner = 0;
    for (; inner < std::min(count_, block_rank) && fits_in_kernel(loops_[inner]); ++inner) {
      const int axis = block_rank - 1 - inner;
      extents[axis] = loops_[inner].extent;
      a_steps[axis] = loops_[inner].a_step;
      b_steps[axis] = loops_[inner].b_step;
    }
    int64_t blocks = 1;
    for (int i = inner; i < count_; ++i) {
      blocks *= loops_[i].extent;
    }
    for (int64_t block = 0; block < blocks; ++block) {
      int64_t a_offset = a_offset_, b_offset = b_offset_, rest = block;
      for (int i = inner; i < count_; rest /= loops_[i++].extent) {
        a_offset += rest % loops_[i].extent * loops_[i].a_step;
        b_offset += rest % loops_[i].extent * loops_[i].b_step;
      }
      kernel(View<A, block_rank>(a + a_offset, extents, a_steps),
             View<B, block_rank>(b + b_offset, extents, b_steps));
    }
  }

 private:
  static bool fits_in_kernel(const Loop& loop) {
    return std::max(std::abs(loop.a_step), std::abs(loop.b_step)) <= max_extent;
  }

  std::array<Loop, 8> loops_;
  int count_ = 1;
  int64_t a_offset_, b_offset_;
};

/// Copies bytes from a to b.
inline void copy(runtime::Call& call, const Loops& loops, const void* a, void* b) {
  loops.for_each_block(static_cast<const uint8_t*>(a), static_cast<uint8_t*>(b),
                       [&](const auto& from, const auto& to) {
                         reordering::copy_runs(call, kernels::gather_patches, from, to);
                       });
}

/// Transposes a dense matrix.
inline void transpose(runtime::Call& call, Type type, int64_t rows, int64_t columns,
                      const void* from, void* to) {
  permute_unchecked(call, {from, type, {rows, columns}, {columns, 1}},
                    {to, type, {columns, rows}, {rows, 1}}, {1, 0});
}

/// Copies elements from a to b in the order that suits them. The loops count bytes.
inline void permute(runtime::Call& call, Type type, std::initializer_list<Loop> loops,
                    const void* a, void* b) {
  const int shift = std::countr_zero(type.bytes);
  Shape extents, a_strides, b_strides, axes;
  for (const Loop& loop : loops) {
    axes.push_back(extents.size());
    extents.push_back(loop.extent);
    a_strides.push_back(loop.a_step >> shift);
    b_strides.push_back(loop.b_step >> shift);
  }
  permute_unchecked(call, {a, type, extents, a_strides}, {b, type, extents, b_strides}, axes);
}

/// Cuts a box into tiles. The first axis is the outermost.
template <int Rank>
class Tiling {
 public:
  using Extents = std::array<int64_t, Rank>;
  using Tile = std::array<Range, Rank>;

  explicit Tiling(const Extents& extents) : extents_(extents), tile_(extents) {}

  [[nodiscard]] const Extents& tile() const { return tile_; }

  /// Shrinks the tile along `axis` until `fits(tile)`, but not below `least`. Pieces are about
  /// equal, and all but the last are a multiple of `unit`.
  template <class Fits>
  void shrink(int axis, int64_t least, const Fits& fits, int64_t unit = 1) {
    int64_t& size = tile_[axis];
    if (size <= least || fits(tile_)) {
      return;
    }
    for (int64_t too_large = size; least + 1 < too_large;) {
      size = (least + too_large) / 2;
      (fits(tile_) ? least : too_large) = size;
    }
    const int64_t whole = extents_[axis];
    size = std::min(round_up(ceil_div(whole, ceil_div(whole, least)), unit), whole);
  }

  /// Spreads the tiles over the threads. Each task gets a `make_worker(call)`, which can keep its
  /// scratch memory from tile to tile, and calls it with a sequence of them.
  template <class MakeWorker>
  void for_each(runtime::Call& call, const MakeWorker& make_worker) const {
    Extents pieces;
    int64_t count = 1;
    for (int axis = 0; axis < Rank; ++axis) {
      pieces[axis] = tile_[axis] == extents_[axis] ? 1 : ceil_div(extents_[axis], tile_[axis]);
      count *= pieces[axis];
    }
    const int64_t tasks = call.threads() == 1 || count == 1 ? 1 : 8 * call.threads();
    call.for_each(tasks, [&](int64_t task, runtime::Call& inner) {
      auto worker = make_worker(inner);
      const int64_t end = count * (task + 1) / tasks;
      for (int64_t index = count * task / tasks; index < end; ++index) {
        inner.pass_checkpoint();
        worker(at(index, pieces));
      }
    });
  }

 private:
  [[nodiscard]] Tile at(int64_t index, const Extents& pieces) const {
    Tile tile;
    for (int axis = Rank - 1; axis >= 0; --axis) {
      int64_t first = 0;
      if (pieces[axis] > 1) {
        first = index % pieces[axis] * tile_[axis];
        index /= pieces[axis];
      }
      tile[axis] = {first, std::min(tile_[axis], extents_[axis] - first)};
    }
    return tile;
  }

  Extents extents_, tile_;
};

}  // namespace sylvite::patches
