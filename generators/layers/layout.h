// What the layers' kernels and their wrappers agree on.
#pragma once

#include "generators/window_axis.h"

namespace sylvite {

/// The windows of a float pool along one axis, and the cells that an average's divisor counts,
/// which include the padding or not.
template <class Int>
struct CountedAxis : WindowAxis<Int> {
  RangeOf<Int> counted;
};

/// Float filters lie side by side in panels: a cache line of them for each step along the depth.
inline constexpr int filter_panel_bytes = 64;

/// Filters and thresholds are padded to a multiple of this, which every tile divides.
inline constexpr int filter_multiple = 32;

/// A convolution of planes takes a multiple of this many windows, and usually this many filters at
/// a time.
inline constexpr int planar_windows = 64, planar_filters = 4;

/// Pixels are multiplied two at a time. Each pair is stored twice, as 32 bits, because x86
/// broadcasts those in the load unit and 16 only with a shuffle.
inline constexpr int pixel_pair_bytes = 4;

/// A sum of more terms would drift in floats, so it is finished in double.
inline constexpr int longest_float_sum = 256;

/// Softmax takes rows that fill no vector side by side, and wider ones a block at a time.
inline constexpr int narrow_softmax_columns = 7, softmax_block_rows = 64;

/// A float pool takes this many windows of one shape at a time.
inline constexpr int pooled_together = 8;

}  // namespace sylvite
