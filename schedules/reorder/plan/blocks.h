// A copy between any two sets of strides, as loops around blocks that one kernel takes.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstdlib>

#include "generators/cache_layout.h"
#include "kernels/reorder.h"
#include "runtime/call.h"
#include "schedules/plan/loop_nest.h"
#include "schedules/plan/tiling.h"
#include "sylvite/view.h"

namespace sylvite::reordering {

/// How many rows at this stride have room for a line each in the first cache. Its ways are one page
/// long, so the larger the power of two in a stride, the fewer sets its rows share.
inline int64_t rows_in_cache(int64_t stride, Isa isa) {
  constexpr int64_t way_bytes = 4096;
  const int64_t sets = way_bytes >> std::countr_zero(static_cast<uint64_t>(stride | way_bytes));
  return thresholds::reorder::cache_ways(isa) * std::min(sets, way_bytes / line_bytes);
}

/// A batch of matrices. Each element is a run: `run` bytes that both arrays hold in one piece.
/// Strides count bytes.
struct Block {
  const std::byte* in;
  std::byte* out;
  int64_t run;
  Loop x = {}, y = {}, z = {};

  /// Whether its strides fit a kernel that counts bytes.
  [[nodiscard]] bool fits_as_bytes() const {
    return x.fits_kernel() && y.fits_kernel() && z.fits_kernel();
  }

  /// [z, y, x, byte]
  [[nodiscard]] View<const uint8_t, 4> in_bytes() const {
    return {reinterpret_cast<const uint8_t*>(in),
            {z.extent, y.extent, x.extent, run},
            {z.in, y.in, x.in, 1}};
  }
  [[nodiscard]] View<uint8_t, 4> out_bytes() const {
    return {reinterpret_cast<uint8_t*>(out),
            {z.extent, y.extent, x.extent, run},
            {z.out, y.out, x.out, 1}};
  }
};

/// A whole call. At first its block is one run, and a route moves loops from `outer` into it.
struct Copy {
  Block block;
  LoopNest<> outer;  ///< In the order of their output strides.
  int64_t bytes;

  /// Axis i of `out` is axis axes[i] of `in`.
  Copy(const AnyConstView& in, const AnyView& out, const Shape& axes)
      : block{static_cast<const std::byte*>(in.data()), static_cast<std::byte*>(out.data()),
              out.type().bytes},
        bytes(block.run) {
    for (int axis = 0; axis < out.rank(); ++axis) {
      if (out.extent(axis) > 1) {
        add({out.extent(axis), in.stride(static_cast<int>(axes[axis])) * block.run,
             out.stride(axis) * block.run});
      }
    }
    outer.join();
    while (outer.size() > 0 && outer[0].in == block.run && outer[0].out == block.run) {
      block.run *= outer.remove(0).extent;
    }
  }

  /// Removes the loop with the least `distance(loop)` whose strides a kernel can take in units of
  /// so many bytes. If there is none, returns a loop of one step.
  template <class Distance>
  Loop take_nearest(const Distance& distance, int64_t unit) {
    int best = -1;
    for (int i = 0; i < outer.size(); ++i) {
      if (outer[i].fits_kernel(unit) && (best < 0 || distance(outer[i]) < distance(outer[best]))) {
        best = i;
      }
    }
    return best < 0 ? Loop{} : outer.remove(best);
  }

  Loop take_smallest(LoopStride stride, int64_t unit = 1) {
    return take_nearest([&](const Loop& loop) { return std::abs(loop.*stride); }, unit);
  }

 private:
  void add(Loop loop) {
    bytes *= loop.extent;
    // Walked from its other end, a reversed axis of the input may be dense.
    if (loop.in < 0 && loop.out != block.run) {
      block.in += (loop.extent - 1) * loop.in;
      block.out += (loop.extent - 1) * loop.out;
      loop = {loop.extent, -loop.in, -loop.out};
    }
    outer.insert_by(&Loop::out, loop);
  }
};

/// Whether `outer` returns to cache lines that `inner` has used only in part. If so, `inner` must
/// be short enough that they are still there.
inline bool comes_back(const Loop& inner, const Loop& outer) {
  const auto is_near = [&](LoopStride stride) {
    return std::abs(outer.*stride) < std::min<int64_t>(std::abs(inner.*stride), 4 * line_bytes);
  };
  return outer.extent > 1 && (is_near(&Loop::in) || is_near(&Loop::out));
}

/// Cuts a copy, whose block has its loops, into runs of a kernel.
class Blocks {
 public:
  enum Axis : uint8_t { outer, z, y, x };

  explicit Blocks(const Copy& copy)
      : copy_(copy),
        tiles_(
            {copy.outer.steps(), copy.block.z.extent, copy.block.y.extent, copy.block.x.extent}) {
    tiles_.cut(outer, 1);
  }

  void limit(Axis axis, int64_t most) {
    if (most < tiles_.tile()[axis]) {
      tiles_.cut(axis, most);
    }
  }

  /// Cuts further, until the threads can finish together and checkpoints come often. Kernels that
  /// have vectors along y need multiples of `y_unit`.
  void share(const runtime::Call& call, int64_t y_unit = line_bytes) {
    constexpr int64_t most_bytes = 1 << 25;
    const int64_t for_threads = thresholds::reorder::blocks_per_thread(call.isa()) * call.threads();
    const int64_t wanted = std::max(call.threads() > 1 ? for_threads : 1, copy_.bytes / most_bytes);
    const auto divide = [&](Axis axis, int64_t unit) {
      if (const int64_t count = tiles_.count(); count < wanted) {
        const int64_t pieces = ceil_div(wanted * tiles_.pieces()[axis], count);
        limit(axis, std::max<int64_t>(tiles_.extents()[axis] / pieces / unit, 1) * unit);
      }
    };
    if (wanted > 1) {
      divide(z, 1);
      divide(y, y_unit);
      divide(x, line_bytes);
    }
  }

  /// No block is longer than this along that axis.
  [[nodiscard]] int64_t longest(Axis axis) const { return tiles_.tile()[axis]; }

  /// Calls `body(block, call)` for each block, on the threads.
  template <class Body>
  void for_each(runtime::Call& call, const Body& body) const {
    const int64_t count = tiles_.count();
    call.for_each_task(count, [&](int64_t index, runtime::Call& task) {
      body(count == 1 ? copy_.block : block_at(tiles_.at(index)), task);
    });
  }

 private:
  [[nodiscard]] Block block_at(const Tiling<4>::Tile& tile) const {
    Block block = copy_.block;
    LoopOffsets offsets = copy_.outer.offsets_at(tile[outer].first);
    const auto narrow = [&](Loop& loop, Axis axis) {
      // A last piece that would be too thin for vectors takes half of the one before it.
      const auto moved = [&](int64_t edge) {
        const int64_t left = loop.extent - edge, half = longest(axis) / 2;
        return left > 0 && left < half ? edge - half : edge;
      };
      const int64_t first = moved(tile[axis].first);
      loop.extent = moved(tile[axis].end()) - first;
      offsets = {offsets.in + first * loop.in, offsets.out + first * loop.out};
    };
    narrow(block.x, x);
    narrow(block.y, y);
    narrow(block.z, z);
    block.in += offsets.in;
    block.out += offsets.out;
    return block;
  }

  const Copy& copy_;
  Tiling<4> tiles_;
};

/// Calls `body` with a value of the unsigned type of 1, 2, 4 or 8 bytes, and the kernel for it.
template <class Body, class Kernel>
void with_word(int64_t bytes, const std::array<Kernel, 4>& by_size, const Body& body) {
  switch (bytes) {
    case 1:
      return body(uint8_t{}, by_size[0]);
    case 2:
      return body(uint16_t{}, by_size[1]);
    case 4:
      return body(uint32_t{}, by_size[2]);
    default:
      return body(uint64_t{}, by_size[3]);
  }
}

}  // namespace sylvite::reordering
