// What the GPU kernels that slide a window and their plans agree on.
//
// Such a kernel numbers its threads through a nest of axes, so that warps are full and neighbours
// touch neighbouring memory however short each axis is. It takes its numbers as one struct, a job.
// A job travels as the structs of sweep_layout.h do, but has two kinds of number. The plan gives
// both as int64_t. The kernel reads 32 bits of a Size, which counts, and 64 of a Step, which is a
// distance in memory. Negative numbers wrap.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "generators/gpu/sweep_layout.h"

namespace sylvite {

/// A number, and the means to divide by it.
template <class Size>
struct Divisor {
  Size value;
  Reciprocal<Size> reciprocal;
};

/// The part of a nest that one launch covers. The innermost axis is first.
template <class Size, size_t Rank>
struct Grid {
  std::array<Size, Rank> first;
  std::array<Divisor<Size>, Rank> count;
};

/// The most threads of a launch.
inline constexpr int64_t max_grid_size = int64_t{1} << 30;

/// One window can span any distance, but Halide's indices have 32 bits. So the kernels that reduce
/// windows see memory as a buffer (lane, word, page), with pages of 2^page_bits words.
inline constexpr int page_bits = 28;

template <template <class, class> class Job>
inline constexpr int job_size = sizeof(Job<int64_t, int64_t>) / sizeof(int64_t);

}  // namespace sylvite
