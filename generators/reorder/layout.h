// The shapes that the reorder kernels have vector code for, which their plan must know too.
#pragma once

#include <cstdint>

namespace sylvite {

/// The smallest tile of a transposed matrix has this many rows and columns.
inline constexpr int min_transpose_side = 4;

/// Pixels of up to this many channels have kernels of their own.
inline constexpr int max_pixel_channels = 4;

/// Those kernels need this many bytes in a row of each channel.
inline constexpr int min_pixel_bytes = 16;

/// Where the output bypasses the caches, input rows up to this length are taken many at a time.
inline constexpr int max_short_row_bytes = 1024;

/// The lists of generators/reorder/kernels.h, in the order of their buffer.
enum class OffsetList : uint8_t { in_rows, out_rows, in_matrices, out_matrices };
inline constexpr int offset_lists = 4;

/// Where one side of a listed matrix is too short for a square tile, the other needs this length.
inline constexpr int thin_tile_length = 8;

/// Each list has room for this many offsets.
inline constexpr int max_listed = 256;

}  // namespace sylvite
