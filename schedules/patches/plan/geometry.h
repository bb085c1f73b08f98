// Where each element of an image lies among its patches, for every order of the patches, and how
// a call falls into blocks that the padding does not cut.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "schedules/patches/plan/loops.h"

namespace sylvite::patches {

/// Along one axis, some taps of some windows.
struct Block {
  Range windows, taps;

  [[nodiscard]] bool empty() const { return windows.count == 0 || taps.count == 0; }
};

/// The two ways to cut an axis into blocks: every tap, or every window, is in exactly one.
enum class Group : uint8_t { taps, windows };

/// An axis that the window slides along.
struct SlidingAxis {
  int64_t size;    ///< Of the image.
  int64_t origin;  ///< The position in the image of the first tap of the first window.
  int64_t windows, stride, taps, dilation;
  int64_t image_step;
  int64_t window_step = 0, tap_step = 0;  ///< Among the patches.

  /// A tile may be stored with position p at p / phases along plane p % phases, where `phases` is
  /// the stride. One tap of consecutive windows is then a run.
  int64_t phases = 1, phase_step = 0;

  /// The cells from the first tap to the last, of this many windows.
  [[nodiscard]] int64_t span(int64_t count) const {
    return (count - 1) * stride + (taps - 1) * dilation + 1;
  }
  [[nodiscard]] bool overlaps() const { return windows > 1 && span(1) > stride; }
  [[nodiscard]] bool meets_padding() const { return origin < 0 || origin + span(windows) > size; }
  [[nodiscard]] Block whole() const { return {{0, windows}, {0, taps}}; }

  [[nodiscard]] int64_t position(int64_t window, int64_t tap) const {
    return origin + window * stride + tap * dilation;
  }

  /// Keeps only `block`, and returns its offset among the patches.
  int64_t crop_patches(const Block& block) {
    origin = position(block.windows.first, block.taps.first);
    windows = block.windows.count;
    taps = block.taps.count;
    return block.windows.first * window_step + block.taps.first * tap_step;
  }

  /// Widens the image by `margin` on each side, and keeps only the windows that then lie inside
  /// it. Returns their offset among the patches.
  int64_t frame(int64_t margin) {
    origin += margin;
    size += 2 * margin;
    const auto before = [&](int64_t edge) {
      return std::clamp<int64_t>(ceil_div(edge - origin, stride), 0, windows);
    };
    const int64_t first = before(0), end = before(size - span(1) + 1);
    return crop_patches({{first, end - first}, {0, taps}});
  }

  /// Calls `visit` with each group, and the part of it that lies in the image, which may be empty.
  /// There is one large block in the middle, and small ones at the edges.
  template <class Visit>
  void for_each_block(Group group, const Visit& visit) const {
    const bool by_taps = group == Group::taps;
    const int64_t count = by_taps ? taps : windows, step = by_taps ? dilation : stride;
    const int64_t others = by_taps ? windows : taps, other_step = by_taps ? stride : dilation;
    for (int64_t first = 0; first < count;) {
      const int64_t start = origin + first * step;
      int64_t length = count - first;
      // How many of the others lie before `edge`, which holds until the last of them crosses it.
      const auto before = [&](int64_t edge) {
        const int64_t n = std::clamp<int64_t>(ceil_div(edge - start, other_step), 0, others);
        if (n > 0) {
          length = std::min(length, ceil_div(edge - start - (n - 1) * other_step, step));
        }
        return n;
      };
      const int64_t low = before(0), high = before(size);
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
    mirrored.origin = size - origin - span(windows);
    mirrored.for_each_block(Group::windows, [&](const Block& block) {
      visit(Block{{windows - block.windows.end(), block.windows.count},
                  {taps - block.taps.end(), block.taps.count}});
    });
  }

  /// The parts of a block's group that lie in the padding, before the image and after it.
  [[nodiscard]] std::array<Block, 2> padding_of(Group group, const Block& block) const {
    const auto [w, t] = block;
    if (group == Group::taps) {
      return {{{{0, w.first}, t}, {{w.end(), windows - w.end()}, t}}};
    }
    return {{{w, {0, t.first}}, {w, {t.end(), taps - t.end()}}}};
  }
};

/// The loops over the windows and the taps of a block, with the image as a and the patches as b.
struct BlockLoops {
  /// A block in the image.
  BlockLoops(const SlidingAxis& axis, const Block& block) : BlockLoops(in_patches(axis, block)) {
    const int64_t position = axis.position(block.windows.first, block.taps.first);
    const bool split = axis.phases > 1;
    image_offset =
        split ? position / axis.phases * axis.image_step + position % axis.phases * axis.phase_step
              : position * axis.image_step;
    // A step that is never taken may be too large to compute.
    windows.a_step = (windows.extent == 1 || split ? 1 : axis.stride) * axis.image_step;
    taps.a_step =
        (taps.extent == 1 ? 0 : axis.dilation) * (split ? axis.phase_step : axis.image_step);
  }

  /// Any block, with the patches as both a and b.
  static BlockLoops in_patches(const SlidingAxis& axis, const Block& block) {
    const int64_t offset =
        block.windows.first * axis.window_step + block.taps.first * axis.tap_step;
    return {{block.windows.count, axis.window_step, axis.window_step},
            {block.taps.count, axis.tap_step, axis.tap_step},
            offset};
  }

  void reverse_windows() {
    image_offset += (windows.extent - 1) * windows.a_step;
    patches_offset += (windows.extent - 1) * windows.b_step;
    windows = {windows.extent, -windows.a_step, -windows.b_step};
  }

  Loop windows, taps;
  int64_t image_offset, patches_offset;

 private:
  BlockLoops(const Loop& window_loop, const Loop& tap_loop, int64_t offset)
      : windows(window_loop), taps(tap_loop), image_offset(offset), patches_offset(offset) {}
};

/// One call, or one tile of it. Steps and `cell` count the units that the kernel works in.
struct Geometry {
  Loop images, planes;  ///< The image is a, and the patches are b.
  SlidingAxis y, x;
  int64_t cell;  ///< One element, or all the channels of a pixel if they come last.
  bool planar;   ///< Whether the patches have the windows inside the taps.

  [[nodiscard]] bool meets_padding() const { return y.meets_padding() || x.meets_padding(); }
};

}  // namespace sylvite::patches
