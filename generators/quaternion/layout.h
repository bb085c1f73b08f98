// What the quaternion kernels share with their plans: chiefly how the CPU lays out terms.
#pragma once

#include <cstdint>

namespace sylvite {

namespace quaternion {

/// The array that an operator computes from the other two.
enum class Result : uint8_t { y, x, w };

/// What padding holds, as the kernels take a PaddingMode.
enum class Edges : uint8_t { reflect = 1, replicate, circular };

// On the winograd route:

/// The results along each side of a tile.
inline constexpr int tile_side = 4;
/// The channels whose components lie side by side.
inline constexpr int bundle_lanes = 8;
/// The products that one run of a kernel sums at each point.
inline constexpr int max_point_depth = 32;

}  // namespace quaternion

inline constexpr int quaternion_bytes = 4 * sizeof(float);

/// The eight terms of a quaternion are the lanes of the vectors, so that no channel count wastes
/// any. They are stored in units of this size. Floats fill one unit. Doubles fill two, which lie in
/// separate arrays.
inline constexpr int unit_bytes = 32;

/// The rows of the dense factor of a matrix product are readable up to a multiple of this.
inline constexpr int column_multiple = 4;

/// A tile overhangs the last row of a product by fewer rows than this.
inline constexpr int max_tile_rows = 16;

// The kernels that read quaternions in place keep some columns of the factor on the stack, as
// blocks of 16 numbers or as 8 terms. That limits their depth.

/// In double precision, 16 products also keep the manual's error bound only up to a depth of 20.
constexpr int max_shallow_depth(int sum_bytes) { return 128 / sum_bytes; }

constexpr int max_deep_run(int sum_bytes) { return 512 / sum_bytes; }

/// A kernel prefetches this much from each address that it is given.
inline constexpr int prefetch_bytes = 256;

}  // namespace sylvite
