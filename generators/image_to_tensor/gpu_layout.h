// What the GPU's image kernels and their plan must agree on.
#pragma once

namespace sylvite {

inline constexpr int pixels_per_thread = 8;

/// One launch takes at most this many channels, whose statistics are among its arguments.
inline constexpr int channels_per_launch = 8;

/// Images, rows and columns, one of which is split in two.
inline constexpr int pixel_walk_rank = 4;

}  // namespace sylvite
