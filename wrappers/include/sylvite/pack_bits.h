// Sign-bit encoding. Bit 1 stands for +1 and bit 0 for -1. Element j along the packed axis is bit
// j % 32, counted from the least significant, of word j / 32.
#pragma once

#include <cstdint>

#include "sylvite/context.h"
#include "sylvite/view.h"

namespace sylvite {

/// The number of 32-bit words that hold `count` bits.
constexpr int64_t packed_words(int64_t count) { return count / 32 + (count % 32 > 0 ? 1 : 0); }

struct PackOptions {
  /// The axis to pack, negative from the end. For a matrix, -1 encodes rows and 0 columns.
  int axis = -1;
  /// The bit is x >= 0 if set, else x > 0. Either way -0 counts as 0, and NaN gives 0.
  bool zero_is_positive = false;
};

/// The shape of the output of pack_bits.
Shape pack_bits_shape(const Shape& x, int axis = -1);

/// Encodes the signs of `x`, whose type is any real one. `out` holds uint32 or int32 words; the
/// spare bits of a last word are 0.
void pack_bits(const AnyConstView& x, const AnyView& out, const PackOptions& options = {},
               const Context& context = {});

/// The shape of the output of unpack_bits. Throws unless `count` bits need exactly those words.
Shape unpack_bits_shape(const Shape& bits, int64_t count, int axis = -1);

/// Decodes uint32 or int32 words to int8 values of +1 and -1, as many along `axis` as `out` has.
void unpack_bits(const AnyConstView& bits, const AnyView& out, int axis = -1,
                 const Context& context = {});

}  // namespace sylvite
