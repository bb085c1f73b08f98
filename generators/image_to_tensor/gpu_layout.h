// What the GPU's image kernels and their plan must agree on.
#pragma once

namespace sylvite {

inline constexpr int pixels_per_thread = 8;

/// One launch takes at most this many channels, whose statistics are among its arguments.
inline constexpr int channels_per_launch = 8;

/// A resize has a block for each row and each plane, and a grid holds this many of either.
inline constexpr int max_resized_blocks = 65'535;

/// Images, rows and columns, one of which is split in two.
inline constexpr int pixel_walk_rank = 4;

}  // namespace sylvite
