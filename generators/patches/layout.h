// What the kernels of the patch operators and their plan agree on.
#pragma once

namespace sylvite {

/// A block of patches is a run of adjacent elements inside this many loops of any stride.
inline constexpr int block_loops = 4;
inline constexpr int block_rank = block_loops + 1;

/// The kernels that finish sums take rows of at least this many elements.
inline constexpr int sum_lanes = 8;

/// The length at which a short run is added in whole vectors.
constexpr int lengthened_run(int run) {
  const int lanes = run <= sum_lanes / 2 ? sum_lanes / 2 : sum_lanes;
  return run <= 2 ? run : (run + lanes - 1) / lanes * lanes;
}

}  // namespace sylvite
