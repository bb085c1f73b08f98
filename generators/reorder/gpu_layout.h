// What the GPU's reorder kernels and their plan must agree on.
#pragma once

#include <algorithm>

#include "generators/gpu/sweep_layout.h"

namespace sylvite {

/// The axes of the generic kernel, whose elements are bytes.
inline constexpr int generic_rank = 8;

/// How many accesses of this size each thread of a strided copy makes.
constexpr int copies_per_thread(int bytes) { return std::clamp(32 / bytes, 4, 16); }

/// A tile is loaded and stored by this many slots, each of which takes one word from this many
/// rows that follow each other. Its width and height are any powers of two that give this area.
inline constexpr int tile_slots = 256, slot_rows = 16;

/// The tiles of a matrix count as one axis, and take the place of at least two of a view.
inline constexpr int max_tiles_rank = 8;

/// The rows or columns of a matrix: two axes, of which the outer continues the inner in one array.
template <class Word>
struct Side {
  Word last;    ///< The largest index.
  Word stride;  ///< In the array in which the two axes are one.
  /// In the other array, the offset of index i is i * step + (i / inner extent) * outer_step.
  Word step, outer_step;
  Reciprocal<Word> inner_extent;
  Word tile_bits;  ///< The base 2 logarithm of a tile's extent.
};

/// A batch of transposed matrices, in tiles. The output runs along x and the input along y.
template <class Word>
struct Transposition {
  Side<Word> x, y;
  /// The position is the tile's number in its matrix, which counts along x first.
  Walk<Word> tiles;
  Word tiles_along_x;
  Reciprocal<Word> per_tiles_along_x;
};

}  // namespace sylvite
