// What the search's kernels and its wrapper must agree on.
#pragma once

namespace sylvite {

/// The search's kernels take whole groups of this many rows, so that none has an edge case. The
/// rows of a group that may be among the nearest are the bits of one 64-bit word.
inline constexpr int group_rows = 64;

/// A scan asks for one line of each page this far beyond its prefetches. The CPU then finds the
/// page early, which takes long enough to hold up memory unless pages are huge. Where tiles do not
/// divide a page this loses more than it gains, on a Zen 5, and is left out.
inline constexpr int scan_page_bytes = 4096, page_lead_bytes = 8 * scan_page_bytes;

/// The places of rows in the results are found for this many queries at a time.
inline constexpr int placed_queries = 16;

/// An inner product is this many interleaved sums on every target, so that all round alike. Its
/// operands are padded to a multiple.
inline constexpr int product_lanes = 8;

/// The kernels of inner products take a multiple of this many rows.
inline constexpr int product_rows = 4;

}  // namespace sylvite
