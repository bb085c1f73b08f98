// A checked call of avg_pool2d or max_pool2d, and the plans that run it.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>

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
template <class Code>
struct JobOf {
  Images<const Code> x;
  Images<Code> out;
  Axis down, across;

  /// The most taps that a window has in the image.
  [[nodiscard]] int64_t taps() const {
    return std::min(down.taps, down.cells) * std::min(across.taps, across.cells);
  }

  [[nodiscard]] bool has_huge_window() const { return down.taps * across.taps > max_tuned_cells; }
  [[nodiscard]] bool is_dilated() const { return down.dilation != 1 || across.dilation != 1; }
};

using Job = JobOf<uint8_t>;

/// What to compute. Codes are unsigned: those of a signed type have `flip` added.
template <class Code>
struct ArithmeticOf {
  bool is_max = true;
  bool counts_padding = false;
  Code flip = 0;  ///< The sign bit, for a signed type.
  Code zero = 0, out_zero = 0, lowest = 0, highest = std::numeric_limits<Code>::max();
  Fraction ratio = {};        ///< scale / out_scale, as the tuned kernels take it.
  ExactRatio exact = {};      ///< The same for the formula, with the sign of a given divisor.
  int32_t given_divisor = 0;  ///< Its size, or 0 to count the taps.

  [[nodiscard]] bool requantizes() const {
    return ratio.numerator != ratio.denominator || zero != out_zero || exact.numerator < 0;
  }
};

using Arithmetic = ArithmeticOf<uint8_t>;

/// Whether windows of one channel, with `run` adjacent taps, are best reduced one at a time.
inline bool suits_long_runs(int64_t run, int64_t columns, int64_t stride) {
  return run >= long_run_taps && (columns == 1 || stride >= 4);
}

/// The time on one thread at best. A row of windows reads each of its columns at least once.
template <class Code>
double least_nanoseconds(const JobOf<Code>& job) {
  constexpr double nanoseconds_per_byte = 0.02;
  const int64_t bytes = std::min(job.down.taps, job.down.cells) *
                        std::min({job.across.taps, job.across.cells, job.across.stride});
  return nanoseconds_per_byte * static_cast<double>(bytes * volume(job.out.extents()));
}

/// All need an output that is not empty.
void pool_on_cpu(runtime::Call& call, const Job& job, const Arithmetic& a);
void pool_on_gpu(runtime::Call& call, const Job& job, const Arithmetic& a);
void pool_on_cpu(runtime::Call& call, const JobOf<uint16_t>& job, const ArithmeticOf<uint16_t>& a);
void pool_on_gpu(runtime::Call& call, const JobOf<uint16_t>& job, const ArithmeticOf<uint16_t>& a);

}  // namespace sylvite::pooling
