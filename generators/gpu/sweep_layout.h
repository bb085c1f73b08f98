// How a GPU kernel learns which elements each thread moves, in arrays of any rank and strides.
// Each struct is filled with numbers by schedules/plan/gpu_sweep.h, reaches the kernel as scalar
// arguments, and is read there as expressions. `Word` is uint32_t or Halide::Expr accordingly.
#pragma once

#include <array>
#include <cstdint>

namespace sylvite {

/// n / d is (n * multiplier) >> shift for every n below 2^31. GPUs have no integer division.
template <class Word>
struct Reciprocal {
  Word multiplier, shift;
};

/// Offsets in the input and the output, and an index along the one axis that a kernel steps itself.
template <class Word>
struct Place {
  Word in, out, position;
};

/// The 8 axes of a view, one for the parts of an element, and one more for an axis that is split.
inline constexpr int max_walk_rank = 10;

/// Finds the place of an index that counts through several axes. With q[i] the index divided by the
/// extents inside axis i, the place is origin + sum of q[i] * steps[i], modulo 2^32. Each step is
/// its axis's stride less the whole length of the axis inside it, so no remainder is needed.
template <class Word>
struct Walk {
  Word last;  ///< The largest index.
  Place<Word> origin;
  std::array<Place<Word>, max_walk_rank> steps;
  std::array<Reciprocal<Word>, max_walk_rank - 1> inner_counts;  ///< Zero past the last axis.
};

/// Each thread walks to a place, and from there takes a fixed number of positions of one axis,
/// `spacing` apart. Any past the end repeat the last, so that no thread needs a branch.
template <class Word>
struct Sweep {
  Walk<Word> threads;
  Word spacing;
  Word last_position;
  Word in_stride, out_stride;
};

/// A plan reaches its kernel as this many scalar arguments.
template <template <class> class Plan>
inline constexpr int plan_words = sizeof(Plan<uint32_t>) / sizeof(uint32_t);

/// The widest access of a thread is this many 32-bit words.
inline constexpr int wide_lanes = 4, wide_bytes = 16;

}  // namespace sylvite
