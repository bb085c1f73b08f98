// A checked call of avg_pool2d or max_pool2d, and the plans that run it.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "generators/pool/layout.h"
#include "runtime/call.h"
#include "schedules/pool/plan/requantizer.h"
#include "sylvite/view.h"

namespace sylvite::pooling {

/// [image, row, column, channel], whatever their order in memory.
template <class T>
using Images = View<T, 4>;

inline constexpr int image_axis = 0, row_axis = 1, column_axis = 2, channel_axis = 3;

/// The other extents of an empty array can overflow, so this product wraps.
inline int64_t volume(const std::array<int64_t, 4>& extents) {
  const auto [images, rows, columns, channels] = extents;
  return static_cast<int64_t>(static_cast<uint64_t>(images) * rows * columns * channels);
}

using Axis = PaddedAxis<int64_t>;

/// A whole call, or one tile of it. The channels or the columns of both arrays are adjacent.
struct Job {
  Images<const uint8_t> x;
  Images<uint8_t> out;
  Axis down, across;

  /// The most taps that a window has in the image.
  [[nodiscard]] int64_t taps() const { return down.covered(1) * across.covered(1); }

  /// Only the generic route skips the cells between taps.
  [[nodiscard]] bool is_dilated() const { return down.dilation != 1 || across.dilation != 1; }
};

/// What to compute. Codes are unsigned: those of int8 have 128 added.
struct Arithmetic {
  bool is_max = true;
  bool counts_padding = false;
  uint8_t flip = 0;  ///< 0x80 for int8.
  uint8_t zero = 0, out_zero = 0, lowest = 0, highest = UINT8_MAX;
  Fraction ratio = {};  ///< scale / out_scale

  [[nodiscard]] bool requantizes() const {
    return ratio.numerator != ratio.denominator || zero != out_zero;
  }
};

/// Whether windows of one channel, with `run` adjacent taps, are best reduced one at a time.
inline bool suits_long_runs(int64_t run, int64_t columns, int64_t stride) {
  return run >= long_run_taps && (columns == 1 || stride >= 4);
}

/// The time on one thread at best. A row of windows reads each of its columns at least once.
inline double least_nanoseconds(const Job& job) {
  constexpr double nanoseconds_per_byte = 0.02;
  const int64_t bytes = job.down.covered(1) * std::min(job.across.covered(1), job.across.stride);
  return nanoseconds_per_byte * static_cast<double>(bytes * volume(job.out.extents()));
}

/// Both need an output that is not empty.
void pool_on_cpu(runtime::Call& call, const Job& job, const Arithmetic& a);
void pool_on_gpu(runtime::Call& call, const Job& job, const Arithmetic& a);

}  // namespace sylvite::pooling
