// How sign bits lie in memory. Generators, extern tiles and wrappers all depend on these numbers.
#pragma once

namespace sylvite {

inline constexpr int word_bits = 32;
inline constexpr int word_bytes = 4;

/// Packed weights are [panel][word][column]: one word of this many columns lies side by side, so
/// that vector lanes are output columns and a product needs no horizontal sum.
inline constexpr int panel_columns = 64;

/// The kernels that read B by rows take up to this many words at a step, and need at least so many.
inline constexpr int max_step_words = 8;

/// Every dot product of at most this many bits is exact in float32.
inline constexpr int max_depth_bits = 1 << 24;

}  // namespace sylvite
