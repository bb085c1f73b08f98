// Forms of formula.h that encode or decode several neighbouring elements at once.
#pragma once

#include <Halide.h>

#include <cstdint>

#include "generators/bit_layout.h"
#include "generators/pack_bits/formula.h"
#include "generators/side_by_side.h"

namespace sylvite {

/// A 64-bit pattern as a 32-bit one, to which the narrowed rule gives the same sign. Its lower half
/// matters only in whether it is 0.
inline Halide::Expr narrowed(const Halide::Expr& pattern) {
  using namespace Halide;
  const Type half = pattern.type().with_bits(32);
  return cast(half, pattern >> 32) | cast(half, cast(half, pattern) != 0);
}

inline SignRule narrowed(const SignRule& rule) {
  return {narrowed(rule.largest_positive), narrowed(rule.negative_zero), rule.zero_is_positive};
}

/// Applies the rule to a 32-bit word of patterns of 8 or 16 bits, all at once. Bit i of the result
/// is that of pattern i.
inline Halide::Expr signs_of_each(const SignRule& rule, const Halide::Expr& word, int bits) {
  using namespace Halide;
  const int count = word_bits / bits;
  const Expr ones(UINT32_MAX / ((1U << bits) - 1)), tops = ones << (bits - 1), rest = ~tops;
  const auto tops_if = [&](const Expr& condition) { return select(condition, tops, 0); };
  const Expr is_unsigned = rule.largest_positive >> (bits - 1) != 0;
  const Expr if_zero = tops_if(rule.zero_is_positive);
  const Expr if_top_alone =
      tops_if(is_unsigned || (rule.zero_is_positive && rule.negative_zero != 0));
  // Each test leaves its answer in a pattern's top bit, to which a sum of sizes carries.
  const Expr size = word & rest;
  const Expr has_size = size + rest, is_nan = size + (~(rule.largest_positive * ones) & rest);
  const Expr answers = (has_size & ~is_nan & ((~word & tops) | tops_if(is_unsigned))) |
                       (~has_size & ((word & if_top_alone) | (~word & if_zero)));
  // The product lines the top bits up at the top of the word.
  uint32_t shifts = 0;
  for (int i = 0; i < count; ++i) {
    shifts |= 1U << (bits - 1) * i;
  }
  return (answers * Expr(shifts)) >> (word_bits - count);
}

/// Word `word` of the signs of x(0, row) to x(count - 1, row). If it `narrows`, 64-bit patterns are
/// tested as 32-bit ones.
inline Halide::Expr row_word(const Halide::Func& x, const Halide::Expr& count,
                             const Halide::Expr& word, const Halide::Expr& row,
                             const SignRule& rule, bool narrows) {
  using namespace Halide;
  // A partial word reads the last 32 elements and shifts out those that the previous word holds.
  // A row below 32 elements repeats its first element in front.
  const Expr overhang = max(likely(0), (word + 1) * word_bits - count);
  const Expr first = min(likely(word * word_bits), count - word_bits);
  const Expr elements = side_by_side(word_bits, [&](int i) {
    const Expr position = select(count >= word_bits, first + i, max(first + i, 0));
    return x(unsafe_promise_clamped(position, 0, count - 1), row);
  });
  const Expr signs = (narrows ? narrowed(rule) : rule).apply([&](const auto& is_positive) {
    return reinterpret<uint32_t>(is_positive(narrows ? narrowed(elements) : elements));
  });
  return signs >> cast<uint32_t>(overhang);
}

struct RowSigns {
  Halide::Var x{"x"}, y{"y"}, byte{"byte"};
  Halide::Func octets{"octets"};  ///< (byte, y): the bytes of the words.
  Halide::Func signs{"signs"};    ///< (x, y)
};

/// +1 or -1 for each bit of each row. Going through bytes keeps a vector's lanes as narrow as the
/// result.
inline RowSigns row_signs(const Halide::Func& words, const Halide::Expr& count) {
  using namespace Halide;
  RowSigns s;
  // Halide's bounds on the words of a rounded-up row are twice too wide.
  const Expr word = words(clamp(s.byte / word_bytes, 0, (count - 1) / word_bits), s.y);
  s.octets(s.byte, s.y) = octet_of(word, s.byte);
  s.signs(s.x, s.y) = sign_in_octet(s.octets(s.x / 8, s.y), s.x);
  return s;
}

/// +1 or -1 for the lowest bit of each byte of a word, as four int8 values in one word.
inline Halide::Expr unpacked_signs(const Halide::Expr& bytes) {
  return ~((bytes & 0x0101'0101) * 0xFE);
}

}  // namespace sylvite
