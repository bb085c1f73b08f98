// How the tiles of a binary convolution lie in memory.
#pragma once

#include "generators/bit_layout.h"

namespace sylvite {

/// Filters are [panel][word][column], as in the GEMM. A panel's thresholded outputs make one word.
inline constexpr int panel_filters = word_bits;

/// A panel that is mostly empty is counted this many filters at a time.
inline constexpr int narrow_filters = 8;

/// A tile's counts have 16 bits, so a longer patch is counted in chunks of this many words.
inline constexpr int max_counted_words = 0xFFFF / word_bits;

/// A depthwise tap adds at most 2 to a byte, so a longer filter is counted in chunks of this many.
inline constexpr int max_depthwise_taps = 0xFF / 2;

/// The depthwise kernel counts this many windows together, and takes a multiple of it.
inline constexpr int depthwise_windows = 8;

/// The output steps write a row in vectors of this many filters or of the largest power of two that
/// fits, and shift the last one inwards.
inline constexpr int widest_store = panel_filters;

/// A rectangle of taps is given by the four entries of a summed-area table at its corners: below on
/// the right, below on the left, above on the right and above on the left.
inline constexpr int rectangle_corners = 4;

/// The first corner of a window that needs no correction for padding.
inline constexpr int no_corner = -1;

/// On a GPU, filters are [panel][word][entry][filter]. Their bits lie where their channels do in
/// the words of a pixel. There is an entry for each tap, and a last that marks those channels.
/// Each thread takes thread_filters filters of a panel, which make one byte of thresholded output.
inline constexpr int thread_filters = 8;
inline constexpr int panel_threads = 8;
inline constexpr int gpu_panel_filters = thread_filters * panel_threads;
/// A thread can load this many filters at once, which Halide sees only if they are an axis.
inline constexpr int quad_words = 4;

}  // namespace sylvite
