// Sign-bit encoding and its inverse.
#pragma once

#include <Halide.h>

#include <cstdint>

#include "generators/bit_layout.h"
#include "generators/side_by_side.h"

namespace sylvite {

/// Decides signs on bit patterns, so that one kernel serves every type of a size, and neither fast
/// maths nor flush-to-zero can change the answer for a NaN or a subnormal.
struct SignRule {
  Halide::Expr largest_positive;  ///< The patterns from 1 to this one are the values above zero.
  Halide::Expr negative_zero;     ///< The second pattern of zero; 0 if the type has none.
  Halide::Expr zero_is_positive;

  /// Calls `encode` with the test that the rule selects. The test also accepts vectors.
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

  /// A 64-bit pattern as a 32-bit one, to which the narrowed() rule gives the same sign. Its lower
  /// half matters only in whether it is 0.
  static Halide::Expr narrow(const Halide::Expr& pattern) {
    using namespace Halide;
    const Type half = pattern.type().with_bits(32);
    return cast(half, pattern >> 32) | cast(half, cast(half, pattern) != 0);
  }

  [[nodiscard]] SignRule narrowed() const {
    return {narrow(largest_positive), narrow(negative_zero), zero_is_positive};
  }

  /// The test for one pattern, zero-extended to the type of the rule, with no choice of code. The
  /// pattern 1 is above zero in every type.
  [[nodiscard]] Halide::Expr accepts(const Halide::Expr& v) const {
    using namespace Halide;
    const Expr least = cast(v.type(), !zero_is_positive);
    return v - least <= largest_positive - least ||
           v == select(zero_is_positive, negative_zero, least);
  }

  /// The same for a 32-bit word of patterns of 8 or 16 bits, all at once. Bit i of the result is
  /// that of pattern i.
  [[nodiscard]] Halide::Expr accepts_each(const Halide::Expr& word, int bits) const {
    using namespace Halide;
    const int count = word_bits / bits;
    const Expr ones(UINT32_MAX / ((1U << bits) - 1)), tops = ones << (bits - 1), rest = ~tops;
    const auto tops_if = [&](const Expr& condition) { return select(condition, tops, 0); };
    const Expr is_unsigned = largest_positive >> (bits - 1) != 0;
    const Expr if_zero = tops_if(zero_is_positive);
    const Expr if_top_alone = tops_if(is_unsigned || (zero_is_positive && negative_zero != 0));
    // Each test leaves its answer in a pattern's top bit, to which a sum of sizes carries.
    const Expr size = word & rest;
    const Expr has_size = size + rest, is_nan = size + (~(largest_positive * ones) & rest);
    const Expr answers = (has_size & ~is_nan & ((~word & tops) | tops_if(is_unsigned))) |
                         (~has_size & ((word & if_top_alone) | (~word & if_zero)));
    // The product lines the top bits up at the top of the word.
    uint32_t shifts = 0;
    for (int i = 0; i < count; ++i) {
      shifts |= 1U << (bits - 1) * i;
    }
    return (answers * Expr(shifts)) >> (word_bits - count);
  }

 private:
  /// Flipping the top bit turns an unsigned comparison into a signed one, which x86 has.
  static Halide::Expr ordered(const Halide::Expr& pattern) {
    using namespace Halide;
    const Type type = pattern.type();
    const Expr top_bit = cast(type.element_of(), 1) << (type.bits() - 1);
    return reinterpret(type.with_code(Type::Int), pattern + top_bit);
  }
};

/// Clears those of a group of `width` bits that lie past the `count` of a whole row or column.
inline Halide::Expr without_spare_bits(const Halide::Expr& bits, int width,
                                       const Halide::Expr& group, const Halide::Expr& count) {
  using namespace Halide;
  const Expr spare_bits = cast<uint32_t>(max((group + 1) * width - count, 0));
  return bits & (Expr(UINT32_MAX >> (word_bits - width)) >> spare_bits);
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
  const Expr signs = (narrows ? rule.narrowed() : rule).apply([&](const auto& is_positive) {
    return reinterpret<uint32_t>(is_positive(narrows ? SignRule::narrow(elements) : elements));
  });
  return signs >> cast<uint32_t>(overhang);
}

struct ColumnStages {
  Halide::Var n{"n"}, octet{"octet"}, word{"word"};
  Halide::Func octets{"octets"};  ///< (n, octet): the signs of eight rows.
  Halide::Func words{"words"};    ///< (n, word)
};

/// The signs of x(n, 0) to x(n, count - 1), for each column n.
inline ColumnStages column_words(const Halide::Func& x, const Halide::Expr& count,
                                 const SignRule& rule) {
  using namespace Halide;
  ColumnStages s;
  // Bits are gathered in lanes as wide as the elements, which needs no shuffle.
  const Type type = x.type();
  s.octets(s.n, s.octet) = rule.apply([&](const auto& is_positive) {
    Expr octet = cast(type, 0);
    for (int bit = 0; bit < 8; ++bit) {
      const Expr pattern = x(s.n, min(8 * s.octet + bit, count - 1));
      octet = octet | select(is_positive(pattern), cast(type, 1 << bit), cast(type, 0));
    }
    return octet;
  });

  Expr word = cast<uint32_t>(0);
  for (int i = 0; i < word_bytes; ++i) {
    word = word | (cast<uint32_t>(s.octets(s.n, word_bytes * s.word + i)) << (8 * i));
  }
  s.words(s.n, s.word) = without_spare_bits(word, word_bits, s.word, count);
  return s;
}

/// Byte `byte` of a sequence of words, from the word that holds it.
inline Halide::Expr octet_of(const Halide::Expr& word, const Halide::Expr& byte) {
  return Halide::cast<uint8_t>(word >> Halide::cast<uint32_t>(byte % word_bytes * 8));
}

/// +1 or -1 for bit `bit` of a sequence of bytes, from the byte that holds it.
inline Halide::Expr sign_in_octet(const Halide::Expr& octet, const Halide::Expr& bit) {
  using namespace Halide;
  const Expr mask = cast<uint8_t>(1) << cast<uint8_t>(bit % 8);
  return select((octet & mask) == 0, cast<int8_t>(-1), cast<int8_t>(1));
}

/// The same for bit `y` of column `x`. Eight rows share the narrowing of a vector of words.
inline Halide::Expr column_sign(const Halide::Func& words, const Halide::Var& x,
                                const Halide::Var& y) {
  return sign_in_octet(octet_of(words(x, y / word_bits), y / 8), y);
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

/// The same for the lowest bit of each byte of a word, as four int8 values in one word.
inline Halide::Expr unpacked_signs(const Halide::Expr& bytes) {
  return ~((bytes & 0x0101'0101) * 0xFE);
}

}  // namespace sylvite
