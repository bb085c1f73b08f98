// Makes the plans of generators/gpu/sweep_layout.h from the axes of an input and an output.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "generators/gpu/sweep_layout.h"
#include "runtime/call.h"
#include "schedules/plan/loop_nest.h"
#include "schedules/plan/rounding.h"
#include "shape_classes.h"
#include "sylvite/view.h"

namespace sylvite::sweeping {

using Axis = Loop;
using Stride = LoopStride;

/// A box of elements of both arrays. Its strides count bytes.
struct Region {
  const std::byte* in;
  std::byte* out;
  std::vector<Axis> axes;

  /// Drops axes of extent 1, puts those with the smallest `stride` first, and joins those that
  /// continue each other in both arrays.
  void simplify(Stride stride) {
    LoopNest<max_walk_rank> loops;
    for (const Axis& axis : axes) {
      if (axis.extent != 1) {
        loops.insert_by(stride, axis);
      }
    }
    loops.join(INT64_MAX);  // for_each_part cuts those that are too long.
    axes.assign(loops.begin(), loops.end());
  }

  /// The largest power of two, up to wide_bytes, that divides an array's address and its strides
  /// from axis `first` on.
  [[nodiscard]] int64_t alignment(Stride stride, size_t first = 0) const {
    auto bits = reinterpret_cast<uintptr_t>(stride == &Axis::in ? in : out) | wide_bytes;
    for (const Axis& axis : std::span(axes).subspan(first)) {
      bits |= static_cast<uintptr_t>(axis.*stride);
    }
    return int64_t{1} << std::countr_zero(bits);
  }

  /// Makes each position of the first axis stand for `count` of them.
  void group_first(int64_t count) {
    Axis& axis = axes.front();
    axis = {axis.extent / count, axis.in * count, axis.out * count};
    if (axis.extent == 1) {
      axes.erase(axes.begin());
    }
  }
};

/// Calls `launch` with parts of a region whose offsets fit 32 bits, and that have at most
/// `max_places` places. Most regions are one such part.
template <class Launch>
// NOLINTNEXTLINE(misc-no-recursion): each level halves an axis.
void for_each_part(Region region, const Launch& launch, int64_t max_places = max_extent) {
  const auto length = [](const Axis& axis) {
    return (axis.extent - 1) * std::max(std::abs(axis.in), std::abs(axis.out));
  };
  int64_t span = 0, places = 1;
  for (const Axis& axis : region.axes) {
    span += length(axis);
    places *= axis.extent;
  }
  if (span < max_extent && places <= max_places) {
    return launch(region);
  }
  Axis& longest = *std::ranges::max_element(region.axes, {}, length);
  // A power of two keeps both parts aligned.
  const int64_t whole = longest.extent;
  const auto half = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(whole - 1)));
  longest.extent = half;
  for_each_part(region, launch, max_places);
  region.in += half * longest.in;
  region.out += half * longest.out;
  longest.extent = whole - half;
  for_each_part(std::move(region), launch, max_places);
}

/// The memory that one array of a region spans, in accesses of `unit` bytes.
template <class Byte>
class Flat {
 public:
  Flat(Byte* first, std::span<const Axis> axes, Stride stride, int64_t unit) : unit_(unit) {
    int64_t below = 0, above = 0;
    for (const Axis& axis : axes) {
      (axis.*stride < 0 ? below : above) += (axis.extent - 1) * std::abs(axis.*stride);
    }
    lowest_ = first - below;
    origin_ = below / unit;
    size_ = (below + above) / unit + 1;
  }

  /// Where the region's first element is.
  [[nodiscard]] int64_t origin() const { return origin_; }
  [[nodiscard]] int64_t unit() const { return unit_; }

  /// For a kernel that also reads this many units after each place.
  void extend(int64_t units) { size_ += units; }

  /// [offset, lane]
  template <class Lane>
  [[nodiscard]] View<Lane, 2> view() const {
    return {reinterpret_cast<Lane*>(lowest_), {size_, lanes<Lane>()}, Memory::cuda};
  }

  /// [outer, offset, lane], with one more axis that a kernel indexes in 64 bits.
  template <class Lane>
  [[nodiscard]] View<Lane, 3> view(int64_t outer_extent, int64_t outer_stride_bytes) const {
    return {reinterpret_cast<Lane*>(lowest_),
            {outer_extent, size_, lanes<Lane>()},
            {outer_stride_bytes / int64_t{sizeof(Lane)}, lanes<Lane>(), 1},
            Memory::cuda};
  }

 private:
  template <class Lane>
  [[nodiscard]] int64_t lanes() const {
    return unit_ / int64_t{sizeof(Lane)};
  }

  Byte* lowest_;
  int64_t unit_, origin_, size_;
};

/// Plans count modulo 2^32.
constexpr uint32_t word(int64_t value) { return static_cast<uint32_t>(value); }

inline Reciprocal<uint32_t> reciprocal_of(int64_t divisor) {
  const auto shift = 31 + static_cast<int>(std::bit_width(static_cast<uint64_t>(divisor - 1)));
  return {word(ceil_div(int64_t{1} << shift, divisor)), word(shift)};
}

/// Both arrays of a region, as a kernel sees them.
struct Arrays {
  Flat<const std::byte> in;
  Flat<std::byte> out;

  Arrays(const Region& region, int64_t in_unit, int64_t out_unit)
      : in(region.in, region.axes, &Axis::in, in_unit),
        out(region.out, region.axes, &Axis::out, out_unit) {}

  /// The first axis is the innermost. A step along axis i moves Place::position by
  /// position_strides[i].
  [[nodiscard]] Walk<uint32_t> walk(
      std::span<const Axis> axes,
      const std::array<int64_t, max_walk_rank>& position_strides) const {
    Walk<uint32_t> walk{0, {word(in.origin()), word(out.origin()), 0}, {}, {}};
    int64_t count = 1;
    Axis inner{0};
    for (size_t i = 0; i < axes.size(); inner = axes[i++]) {
      const auto step = [&](Stride stride, int64_t unit) {
        return word((axes[i].*stride - inner.extent * inner.*stride) / unit);
      };
      const int64_t inner_positions = i > 0 ? inner.extent * position_strides[i - 1] : 0;
      walk.steps.at(i) = {step(&Axis::in, in.unit()), step(&Axis::out, out.unit()),
                          word(position_strides.at(i) - inner_positions)};
      if (i > 0) {
        walk.inner_counts[i - 1] = reciprocal_of(count);
      }
      count *= axes[i].extent;
    }
    walk.last = word(count - 1);
    return walk;
  }
};

/// How the threads of a Sweep share one axis, each taking `positions` of it.
struct Split {
  int axis;
  int64_t extent, positions;
  int64_t spacing;  ///< Also how many neighbouring threads take neighbouring positions.
  int64_t chunks;

  /// A short axis is shared evenly, at less than the `wanted` spacing.
  Split(int index, int64_t axis_extent, int64_t per_thread, int64_t wanted)
      : axis(index),
        extent(axis_extent),
        positions(per_thread),
        spacing(wanted),
        chunks(ceil_div(extent, wanted * positions)) {
    if (chunks < 8) {
      spacing = ceil_div(extent, chunks * positions);
    }
  }

  /// The share of positions that do not merely repeat the last.
  [[nodiscard]] double efficiency() const {
    return static_cast<double>(extent) / static_cast<double>(spacing * positions * chunks);
  }
};

/// Whether `outer` moves through the input more slowly than `inner`, so that the cache lines that
/// the threads of `inner` load are wanted by their neighbours along `outer`.
inline bool is_nearer(const Axis& outer, const Axis& inner) {
  return outer.in != 0 && std::abs(outer.in) < std::abs(inner.in);
}

/// For axes in the order of the output. Chooses the innermost that keeps threads busy and stores
/// coalesced. Where the input runs across it, few threads take it, so that a block covers a tile.
inline Split best_split(std::span<const Axis> axes, int64_t positions, int64_t element_bytes) {
  constexpr int64_t sector_bytes = 32, warp = 32, block = 128, tile_rows = 8;
  Split best(0, 1, positions, 1);
  double best_score = 0;
  int64_t inner = 1;
  for (int i = 0; i < std::ssize(axes) && best_score < 0.85; inner *= axes[i++].extent) {
    int64_t across = 1;
    for (const Axis& outer : axes.subspan(i + 1)) {
      across *= is_nearer(outer, axes[i]) ? outer.extent : 1;
    }
    const int64_t side_by_side = across == 1 ? block
                                             : std::max(across <= tile_rows ? warp : tile_rows,
                                                        sector_bytes / element_bytes);
    const auto wanted = std::bit_ceil(static_cast<uint64_t>(ceil_div(side_by_side, inner)));
    const Split split(i, axes[i].extent, positions, static_cast<int64_t>(wanted));
    const double score = split.efficiency() *
                         static_cast<double>(std::min(inner * split.spacing, side_by_side)) /
                         static_cast<double>(side_by_side);
    if (score > best_score) {
      best = split;
      best_score = score;
    }
  }
  return best;
}

/// Threads count through the axes inside the split one, then its neighbouring positions, the axes
/// that are nearer in the input, its chunks, and the rest.
inline Sweep<uint32_t> sweep_of(const Arrays& arrays, std::span<const Axis> axes,
                                const Split& split) {
  const Axis& swept = axes[split.axis];
  const auto outer = axes.subspan(split.axis + 1);
  const auto nearer = [&](const Axis& axis) { return is_nearer(axis, swept); };
  std::array<Axis, max_walk_rank> order;
  std::array<int64_t, max_walk_rank> position_strides{};
  auto* end = std::ranges::copy(axes.first(split.axis), order.data()).out;
  position_strides.at(end - order.data()) = 1;
  *end++ = {split.spacing};
  const std::span near(end, std::ranges::copy_if(outer, end, nearer).out);
  std::ranges::sort(near, {}, [](const Axis& axis) { return std::abs(axis.in); });
  end += near.size();
  position_strides.at(end - order.data()) = split.spacing * split.positions;
  *end++ = {split.chunks};
  end = std::ranges::remove_copy_if(outer, end, nearer).out;
  return {arrays.walk({order.data(), end}, position_strides), word(split.spacing),
          word(swept.extent - 1), word(swept.in / arrays.in.unit()),
          word(swept.out / arrays.out.unit())};
}

/// Launches a kernel whose arguments are some inputs, the words of a plan and the output.
template <class Word = uint32_t, class Kernel, class Plan, class Output, class... Inputs>
void run_plan(runtime::Call& call, Kernel kernel, const Plan& plan, const Output& out,
              const Inputs&... inputs) {
  using Words = std::array<Word, sizeof(Plan) / sizeof(Word)>;
  std::apply(
      [&](auto... words) {
        call.run(kernel, runtime::ShapeClass::general, inputs..., words..., out);
      },
      std::bit_cast<Words>(plan));
}

}  // namespace sylvite::sweeping
