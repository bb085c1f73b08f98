// What the pooling kernels and their plans agree on.
#pragma once

#include <algorithm>
#include <cstdint>

#include "generators/window_axis.h"

namespace sylvite {

/// An average can count the padding but never the overhang of ceil mode, so it must know where the
/// padding ends.
template <class Int>
struct PaddedAxis : WindowAxis<Int> {
  Int after = 0;  ///< The padding after the image.

  /// The same windows over an image that includes the padding.
  [[nodiscard]] constexpr WindowAxis<Int> padded() const {
    WindowAxis<Int> whole = *this;
    whole.cells = this->before + this->cells + after;
    whole.before = 0;
    return whole;
  }

  /// The most cells of the image that this many windows in a row can cover.
  [[nodiscard]] constexpr Int covered(const Int& windows) const {
    using std::min;
    return min(this->span(windows), this->cells);
  }
};

/// This many bytes can be added in 16 bits.
inline constexpr int max_16_bit_terms = 256;
static_assert(max_16_bit_terms * UINT8_MAX <= UINT16_MAX);

/// The kernels that put the taps of one window in the lanes need this many adjacent ones.
inline constexpr int long_run_taps = 32;

}  // namespace sylvite
