// What the kernels of the patch operators and their wrapper agree on.
#pragma once

namespace sylvite {

/// A block of patches is a run of adjacent elements inside this many loops of any stride.
inline constexpr int block_loops = 4;
inline constexpr int block_rank = block_loops + 1;

/// The planes of a tile of sums are padded to a multiple of this many elements.
inline constexpr int sum_lanes = 8;

}  // namespace sylvite
