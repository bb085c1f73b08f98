// What the arithmetic kernels and their plan agree on.
#pragma once

namespace sylvite {

/// The kernels that work element by element take no shorter rows. So each has just one loop, which
/// keeps the long formulas small.
inline constexpr int shortest_float_row = 16;

/// A run of at least this many elements is reduced in as many interleaved parts, on every target.
inline constexpr int reduction_parts = 8;

}  // namespace sylvite
