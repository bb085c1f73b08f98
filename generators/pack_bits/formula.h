// Sign-bit encoding and its inverse. Element j along the packed axis is bit j % 32, counted from
// the least significant, of word j / 32. Bit 1 stands for +1, and the spare bits of a last word are
// 0.
#pragma once

#include <Halide.h>

#include <cstdint>

#include "generators/bit_layout.h"

namespace sylvite {

/// x > 0, or x >= 0. It is decided on bit patterns, so that one kernel serves every type of a size,
/// and neither fast maths nor flush-to-zero can change the answer for a NaN or a subnormal.
struct SignRule {
  Halide::Expr largest_positive;  ///< The patterns from 1 to this one are the values above zero.
  Halide::Expr negative_zero;     ///< The second pattern of zero; 0 if the type has none.
  Halide::Expr zero_is_positive;

  /// Whether a pattern, zero-extended to the type of the rule, stands for +1. If zero is not
  /// positive, the second test only repeats that the pattern 1 is.
  [[nodiscard]] Halide::Expr accepts(const Halide::Expr& v) const {
    using namespace Halide;
    const Expr least = cast(v.type(), !zero_is_positive);
    return v - least <= largest_positive - least ||
           v == select(zero_is_positive, negative_zero, least);
  }

  /// The same, with one choice of test for many patterns. Returns `encode(test)`.
  template <class Encode>
  [[nodiscard]] Halide::Expr apply(const Encode& encode) const {
    using Halide::Expr;
    const auto above_zero = [&](const Expr& v) {
      return ordered(v - 1) < ordered(largest_positive);
    };
    const auto zero_or_above = [&](const Expr& v) {
      return ordered(v) <= ordered(largest_positive) || v == negative_zero;
    };
    return Halide::select(zero_is_positive, encode(zero_or_above), encode(above_zero));
  }

 private:
  /// Signed integers in the order of the unsigned patterns, which not every CPU can compare.
  static Halide::Expr ordered(const Halide::Expr& pattern) {
    using namespace Halide;
    const Type type = pattern.type();
    const Expr top_bit = cast(type.element_of(), 1) << (type.bits() - 1);
    return reinterpret(type.with_code(Type::Int), pattern + top_bit);
  }
};

/// The number whose bit i is is_set(i), for each i below `width`.
template <class IsSet>
Halide::Expr from_bits(Halide::Type type, int width, const IsSet& is_set) {
  using namespace Halide;
  Expr bits = cast(type, 0);
  for (int i = 0; i < width; ++i) {
    bits = bits | select(is_set(i), cast(type, Expr(1U << i)), cast(type, 0));
  }
  return bits;
}

/// Clears those of a group of `width` bits that lie past the `count` of a whole row or column.
inline Halide::Expr without_spare_bits(const Halide::Expr& bits, int width,
                                       const Halide::Expr& group, const Halide::Expr& count) {
  using namespace Halide;
  const Expr spare_bits = cast<uint32_t>(max((group + 1) * width - count, 0));
  return bits & (Expr(UINT32_MAX >> (word_bits - width)) >> spare_bits);
}

struct ColumnStages {
  Halide::Var n{"n"}, octet{"octet"}, word{"word"};
  Halide::Func octets{"octets"};  ///< (n, octet): eight signs, in the type of the patterns.
  Halide::Func words{"words"};    ///< (n, word)
};

/// Encodes x(n, 0) to x(n, count - 1), for each n. Eight signs make an octet, and four octets a
/// word.
inline ColumnStages column_words(const Halide::Func& x, const Halide::Expr& count,
                                 const SignRule& rule) {
  using namespace Halide;
  ColumnStages s;
  s.octets(s.n, s.octet) = rule.apply([&](const auto& is_positive) {
    return from_bits(x.type(), 8,
                     [&](int i) { return is_positive(x(s.n, min(8 * s.octet + i, count - 1))); });
  });
  Expr word = cast<uint32_t>(0);
  for (int i = 0; i < word_bytes; ++i) {
    word = word | (cast<uint32_t>(s.octets(s.n, word_bytes * s.word + i)) << (8 * i));
  }
  s.words(s.n, s.word) = without_spare_bits(word, word_bits, s.word, count);
  return s;
}

/// Octet `index` of a sequence of words, from the word that holds it.
inline Halide::Expr octet_of(const Halide::Expr& word, const Halide::Expr& index) {
  return Halide::cast<uint8_t>(word >> Halide::cast<uint32_t>(index % word_bytes * 8));
}

/// Decodes element `j` as +1 or -1, from the octet that holds it.
inline Halide::Expr sign_in_octet(const Halide::Expr& octet, const Halide::Expr& j) {
  using namespace Halide;
  const Expr mask = cast<uint8_t>(1) << cast<uint8_t>(j % 8);
  return select((octet & mask) == 0, cast<int8_t>(-1), cast<int8_t>(1));
}

/// The same from the word that holds it.
inline Halide::Expr sign_in_word(const Halide::Expr& word, const Halide::Expr& j) {
  return sign_in_octet(octet_of(word, j / 8), j);
}

}  // namespace sylvite
