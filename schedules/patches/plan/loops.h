// The loop nests that the tuned kernels run.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <initializer_list>

#include "generators/patches/layout.h"
#include "generators/window_axis.h"
#include "kernels/patches.h"
#include "runtime/call.h"
#include "schedules/plan/loop_nest.h"
#include "schedules/plan/tiling.h"
#include "schedules/reorder/plan.h"
#include "schedules/reorder/plan/runs.h"
#include "sylvite/view.h"

namespace sylvite::patches {

/// A run of elements that are adjacent in both arrays, inside some loops. The run is loop 0.
class RunNest {
 public:
  explicit RunNest(int64_t run, int64_t in_offset = 0, int64_t out_offset = 0)
      : start_{in_offset, out_offset} {
    loops_.push_back({run, 1, 1});
  }

  [[nodiscard]] int64_t run() const { return loops_[0].extent; }
  [[nodiscard]] int64_t runs() const { return loops_.steps(1); }
  void set_run(int64_t run) { loops_[0].extent = run; }

  RunNest& add(const Loop& outer) {
    loops_.add(outer);
    return *this;
  }

  /// If loop 1 is shorter than `enough`, the longest of the first `among` takes its place. Starting
  /// a loop costs more than a few short runs.
  void lengthen_first_loop(int64_t enough, int among) {
    if (loops_.size() > 2 && loops_[1].extent < enough) {
      Loop* const first = &loops_[1];
      Loop* const longest = std::ranges::max_element(
          first, first + std::min(among, loops_.size() - 1), {}, &Loop::extent);
      std::rotate(first, longest, longest + 1);
    }
  }

  /// Makes sure that the runs of loop 1 do not overlap in `in`.
  void separate_first_loop() {
    if (loops_.size() > 1 && std::abs(loops_[1].in) < run()) {
      loops_.push_back({});
      std::shift_right(&loops_[1], loops_.end(), 1);
      loops_[1] = {};
    }
  }

  /// The same loops over `part` of each run of `out`, while `in` stays at its start.
  [[nodiscard]] RunNest with_fixed_input(Range part) const {
    RunNest result(part.count, 0, start_.out + part.first);
    for (int i = 1; i < loops_.size(); ++i) {
      result.loops_.push_back({loops_[i].extent, 0, loops_[i].out});
    }
    return result;
  }

  /// Calls `visit` with nests that together do the same copy, most of them with runs of `longer`.
  /// Each of those spills into the next run of `out`, which is written later. Runs of `longer` must
  /// be readable in `in`.
  template <class Visit>
  void for_each_lengthened(int64_t longer, const Visit& visit) const {
    int dense = 1;
    while (dense < loops_.size() &&
           loops_[dense].out == loops_[dense - 1].extent * loops_[dense - 1].out) {
      ++dense;
    }
    // Only the last step of a dense loop has nothing after it to spill into. So each nest leaves
    // that step to the next, which does the same one loop further in.
    LoopOffsets start = start_;
    for (int cut = dense - 1; cut >= 0; --cut) {
      RunNest part(cut > 0 ? longer : run(), start.in, start.out);
      for (int i = 1; i < loops_.size(); ++i) {
        const auto [extent, in, out] = loops_[i];
        if (i <= cut || i >= dense) {
          part.add({i == cut ? extent - 1 : extent, in, out});
        }
      }
      visit(part);
      start.in += (loops_[cut].extent - 1) * loops_[cut].in;
      start.out += (loops_[cut].extent - 1) * loops_[cut].out;
    }
  }

  /// Calls `kernel` with views of both arrays until all the loops have run, in order.
  template <class In, class Out, class Kernel>
  void for_each_block(In* in, Out* out, const Kernel& kernel) const {
    std::array<int64_t, block_rank> extents{}, in_steps{}, out_steps{};
    extents.fill(1);
    int inner = 0;
    for (; inner < std::min(loops_.size(), block_rank) && loops_[inner].fits_kernel(); ++inner) {
      const int axis = block_rank - 1 - inner;
      extents[axis] = loops_[inner].extent;
      in_steps[axis] = loops_[inner].in;
      out_steps[axis] = loops_[inner].out;
    }
    for (int64_t block = 0, blocks = loops_.steps(inner); block < blocks; ++block) {
      const LoopOffsets at = loops_.offsets_at(block, inner);
      kernel(View<In, block_rank>(in + (start_.in + at.in), extents, in_steps),
             View<Out, block_rank>(out + (start_.out + at.out), extents, out_steps));
    }
  }

 private:
  LoopNest<8> loops_;
  LoopOffsets start_;
};

/// Copies bytes from `in` to `out`.
inline void copy(runtime::Call& call, const RunNest& loops, const void* in, void* out) {
  loops.for_each_block(static_cast<const uint8_t*>(in), static_cast<uint8_t*>(out),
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

/// Copies elements from `in` to `out` in the order that suits them. The loops count bytes.
inline void permute(runtime::Call& call, Type type, std::initializer_list<Loop> loops,
                    const void* in, void* out) {
  const int shift = std::countr_zero(type.bytes);
  Shape extents, in_strides, out_strides, axes;
  for (const Loop& loop : loops) {
    axes.push_back(extents.size());
    extents.push_back(loop.extent);
    in_strides.push_back(loop.in >> shift);
    out_strides.push_back(loop.out >> shift);
  }
  permute_unchecked(call, {in, type, extents, in_strides}, {out, type, extents, out_strides}, axes);
}

/// Each share of the tiles gets a `make_worker(call)`, which keeps its scratch memory between them.
template <int Rank, class MakeWorker>
void for_each_tile(runtime::Call& call, const Tiling<Rank>& tiling, const MakeWorker& make_worker) {
  const auto work = [&](Range share, runtime::Call& inner) {
    auto worker = make_worker(inner);
    for (int64_t index = share.first; index < share.end(); ++index) {
      inner.pass_checkpoint();
      worker(tiling.at(index));
    }
  };
  for_each_share(call, tiling.count(), work, /*shares_per_thread=*/8);
}

}  // namespace sylvite::patches
