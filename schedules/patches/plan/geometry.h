// Where each element of an image lies among its patches, for every order of the patches, and how
// a call falls into blocks that the padding does not cut.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "generators/window_axis.h"
#include "schedules/plan/loop_nest.h"
#include "schedules/plan/rounding.h"
#include "sylvite/type.h"

namespace sylvite::patches {

/// Along one axis, some taps of some windows.
struct Block {
  Range windows, taps;

  [[nodiscard]] bool empty() const { return windows.count == 0 || taps.count == 0; }
};

/// The two ways to cut an axis into blocks: every tap, or every window, is in exactly one.
enum class Group : uint8_t { taps, windows };

/// An axis that the window slides along, with its strides in both arrays.
struct SlidingAxis : WindowAxis<int64_t> {
  int64_t image_step;
  int64_t window_step, tap_step;  ///< Among the patches.

  /// A tile may be stored with cell i at i / phases along plane i % phases, where `phases` is the
  /// stride. One tap of consecutive windows is then a run.
  int64_t phases = 1, phase_step = 0;

  [[nodiscard]] WindowAxis<int64_t> window() const { return *this; }
  [[nodiscard]] bool overlaps() const { return positions > 1 && span(1) > stride; }
  [[nodiscard]] bool meets_padding() const {
    return before > 0 || span(positions) - before > cells;
  }
  [[nodiscard]] Block whole() const { return {{0, positions}, {0, taps}}; }

  /// Keeps only `block`, and returns its offset among the patches.
  int64_t crop_patches(const Block& block) {
    before = -cell(block.windows.first, block.taps.first);
    positions = block.windows.count;
    taps = block.taps.count;
    return block.windows.first * window_step + block.taps.first * tap_step;
  }

  /// Keeps only these cells of the image. All others then count as padding.
  void crop_image(Range kept) {
    before += kept.first;
    cells = kept.count;
  }

  /// Widens the image by `margin` on each side, and keeps only the windows that then lie inside
  /// it. Returns their offset among the patches.
  int64_t widen(int64_t margin) {
    crop_image({-margin, cells + 2 * margin});
    return crop_patches({inner_positions(), {0, taps}});
  }

  /// Calls `visit` with each group, and the part of it that lies in the image, which may be empty.
  /// There is one large block in the middle, and small ones at the edges.
  template <class Visit>
  void for_each_block(Group group, const Visit& visit) const {
    const bool by_taps = group == Group::taps;
    const int64_t count = by_taps ? taps : positions, step = by_taps ? dilation : stride;
    const int64_t others = by_taps ? positions : taps, other_step = by_taps ? stride : dilation;
    for (int64_t first = 0; first < count;) {
      const int64_t start = first * step - before;
      int64_t length = count - first;
      // How many of the others lie below `edge`. The group ends where that number changes.
      const auto below = [&](int64_t edge) {
        const int64_t n = std::clamp<int64_t>(ceil_div(edge - start, other_step), 0, others);
        if (n > 0) {
          length = std::min(length, ceil_div(edge - start - (n - 1) * other_step, step));
        }
        return n;
      };
      const int64_t low = below(0), high = below(cells);
      if (phases > 1 && high > low) {
        length = std::min(length, ceil_div(round_up(start + 1, phases) - start, step));
      }
      const Range members{first, length}, inside{low, high - low};
      visit(by_taps ? Block{inside, members} : Block{members, inside});
      first += length;
    }
  }

  /// The same by windows, from the last to the first.
  template <class Visit>
  void for_each_block_backwards(const Visit& visit) const {
    SlidingAxis mirrored = *this;
    mirrored.before = span(positions) - before - cells;
    mirrored.for_each_block(Group::windows, [&](const Block& block) {
      visit(Block{{positions - block.windows.end(), block.windows.count},
                  {taps - block.taps.end(), block.taps.count}});
    });
  }

  /// The parts of a block's group that lie in the padding, before the image and after it.
  [[nodiscard]] std::array<Block, 2> padding_of(Group group, const Block& block) const {
    const auto [w, t] = block;
    if (group == Group::taps) {
      return {{{{0, w.first}, t}, {{w.end(), positions - w.end()}, t}}};
    }
    return {{{w, {0, t.first}}, {w, {t.end(), taps - t.end()}}}};
  }
};

/// The loops over the windows and the taps of a block, from the image to the patches.
struct BlockLoops {
  /// A block in the image.
  BlockLoops(const SlidingAxis& axis, const Block& block) : BlockLoops(in_patches(axis, block)) {
    const int64_t position = axis.cell(block.windows.first, block.taps.first);
    const bool split = axis.phases > 1;
    image_offset =
        split ? position / axis.phases * axis.image_step + position % axis.phases * axis.phase_step
              : position * axis.image_step;
    // A step that is never taken may be too large to compute.
    windows.in = (windows.extent == 1 || split ? 1 : axis.stride) * axis.image_step;
    taps.in = (taps.extent == 1 ? 0 : axis.dilation) * (split ? axis.phase_step : axis.image_step);
  }

  /// Any block, from the patches to themselves.
  static BlockLoops in_patches(const SlidingAxis& axis, const Block& block) {
    const int64_t offset =
        block.windows.first * axis.window_step + block.taps.first * axis.tap_step;
    return {{block.windows.count, axis.window_step, axis.window_step},
            {block.taps.count, axis.tap_step, axis.tap_step},
            offset};
  }

  void reverse_windows() {
    image_offset += (windows.extent - 1) * windows.in;
    patches_offset += (windows.extent - 1) * windows.out;
    windows = {windows.extent, -windows.in, -windows.out};
  }

  Loop windows, taps;
  int64_t image_offset, patches_offset;

 private:
  BlockLoops(const Loop& window_loop, const Loop& tap_loop, int64_t offset)
      : windows(window_loop), taps(tap_loop), image_offset(offset), patches_offset(offset) {}
};

/// One call, or one tile of it. Steps and `cell` count the units that the kernel works in.
struct Geometry {
  Loop images, planes;  ///< `in` is the image and `out` the patches, even for a fold.
  SlidingAxis y, x;
  int64_t cell;  ///< One element, or all the channels of a pixel if they come last.
  bool planar;   ///< Whether the patches have the windows inside the taps.

  [[nodiscard]] bool meets_padding() const { return y.meets_padding() || x.meets_padding(); }
};

/// A call of unfold or unwrap whose output is not empty. The geometry counts bytes.
struct Unfolding {
  Geometry geometry;
  Type type;
  const uint8_t* image;
  uint8_t* patches;
  std::array<uint8_t, 16> fill;  ///< Whole elements.
};

/// The same for fold or wrap. The geometry counts parts: elements, or the halves of complex ones.
struct Folding {
  Geometry geometry;
  Type part;  ///< A float or unsigned type.
  const void* patches;
  void* image;
  size_t result_bytes;  ///< Of a part in the image.
  bool average;
  uint64_t flip;  ///< See IntegerTerm in generators/patches/arithmetic.h.
  /// How many arrays of patches are added up, and the step between them. See formula.h.
  int64_t layers = 1, layer_step = 0;
};

}  // namespace sylvite::patches
