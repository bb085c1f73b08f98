// The shapes that the reorder kernels have vector code for, which their wrapper must know too.
#pragma once

namespace sylvite {

/// The smallest tile of a transposed matrix has this many rows and columns.
inline constexpr int min_transpose_side = 4;

/// Pixels of up to this many channels have paths of their own.
inline constexpr int max_pixel_channels = 4;

/// Those paths need this many bytes in a row of each channel.
inline constexpr int min_pixel_bytes = 16;

/// Where the output bypasses the caches, input rows up to this length are taken many at a time.
inline constexpr int max_short_row_bytes = 1024;

}  // namespace sylvite
