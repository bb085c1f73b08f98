// The steps that a search adds to the mismatch count, and the byte order of numpy.packbits.
#pragma once

#include <Halide.h>

#include <cstdint>

#include "generators/bit_layout.h"
#include "generators/hamming/layout.h"
#include "generators/side_by_side.h"

namespace sylvite {

/// The scores of query m with the rows that make one word of hits.
inline Halide::Expr scores_of_word(const Halide::Func& scores, const Halide::Expr& word,
                                   const Halide::Expr& m) {
  return side_by_side(word_bits, [&](int i) { return scores(word * word_bits + i, m); });
}

struct PlaceStages {
  Halide::Var query{"query"}, row{"row"};
  Halide::RDom other;
  Halide::Func keys{"keys"}, places{"places"};
};

/// The place of each of at most group_rows rows in a query's result: how many rows are nearer, or
/// as near and earlier.
inline PlaceStages count_places(const Halide::Func& dots, const Halide::Expr& rows) {
  using namespace Halide;
  static_assert(int64_t{max_depth_bits} * group_rows < INT32_MAX);
  PlaceStages s;
  s.keys(s.query, s.row) = dots(s.query, s.row) * group_rows - s.row;
  s.other = RDom(0, rows, "other");
  s.places(s.query, s.row) += select(s.keys(s.query, s.other) > s.keys(s.query, s.row), 1, 0);
  return s;
}

/// The bits of a byte in the opposite order.
inline Halide::Expr reversed_bits(Halide::Expr byte) {
  for (const auto& [shift, mask] : {std::pair{4, 0x0F}, {2, 0x33}, {1, 0x55}}) {
    byte = ((byte & mask) << shift) | ((byte >> shift) & mask);
  }
  return byte;
}

}  // namespace sylvite
