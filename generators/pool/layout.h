// The limits that the pooling kernels and their wrapper agree on.
#pragma once

#include <cstdint>

namespace sylvite {

/// This many bytes can be added in 16 bits.
inline constexpr int max_16_bit_terms = 256;
static_assert(max_16_bit_terms * UINT8_MAX <= UINT16_MAX);

/// The kernels that put the taps of one window in the lanes need this many adjacent ones.
inline constexpr int long_run_taps = 32;

}  // namespace sylvite
