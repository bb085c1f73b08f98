// What the GPU kernels of pooling and their plan agree on.
#pragma once

#include <cstdint>

#include "generators/gpu/grid_layout.h"

namespace sylvite {

/// How a thread reads its codes.
enum class PoolForm : uint8_t {
  words,   ///< 4 or 16 aligned channels at a time, which it also writes together.
  pixels,  ///< pool_adjacent_bytes channels of a pixel from one address.
  planes,  ///< pool_adjacent_bytes taps of a row from one address, in several channels.
  runs,    ///< 16 aligned bytes at a time, from the long rows of one channel.
  bytes,   ///< One at a time, in several channels. This takes any array.
};

/// The bytes that a thread loads for each address that it computes, as addresses cost more than
/// loads. Loads that would pass the end of the pixel or the row are moved back.
inline constexpr int pool_adjacent_bytes = 3;

/// The channels of a thread, or its words of them.
constexpr int pool_group(PoolForm form) {
  switch (form) {
    case PoolForm::pixels:
      return pool_adjacent_bytes;
    case PoolForm::planes:
      return 8;
    case PoolForm::bytes:
      return 4;
    default:
      return 1;
  }
}

/// The threads of a block, where teams share windows.
inline constexpr int pool_block_size = 256;

/// A thread, or a team of them, reduces one window of one group of channels. Steps and channels
/// count words in that form, and bytes in the others.
template <class Size, class Step>
struct PoolJob {
  struct Axis {
    Size size, window, stride, before, after;
    Size team_shift;  ///< 2^team_shift members of a team take turns along this axis.
    Size turns;       ///< The most taps, or words of runs, that a member takes.
  };
  struct Steps {
    Step origin, channel, column, row, image;
  };

  /// The group if channels come last, the column, the row, the group otherwise, and the image.
  Grid<Size, 5> grid;
  Axis y, x;
  /// The bits at which a thread's number holds that of its window, and its place in the team.
  Size window_shift, member_shift;
  Size channels;
  Steps in, out;

  /// Codes are unsigned between the flips. The ratio of the scales is numerator / denominator.
  Size flip, zero, out_zero, lowest, highest, counts_padding;
  Step numerator, denominator;
  Size remainder_bits;  ///< 32 or 64, whichever rounding needs, or 0 if a max needs none.
};

}  // namespace sylvite
