// What the GPU's packing kernels and their plan must agree on.
#pragma once

#include <cstdint>

namespace sylvite {

/// A thread that packs a row stores this many parts of a word, of 8 or 16 bits each.
inline constexpr int packed_parts_per_thread = 4;

/// What one store of an unpacking kernel holds.
enum class Unpacked : uint8_t {
  one,            ///< One value, with any strides.
  sixteen_along,  ///< Sixteen values of a row.
  four_across,    ///< A value of each of four columns. A thread's positions follow each other.
};

constexpr int unpacked_per_thread(Unpacked form) {
  if (form == Unpacked::one) {
    return 16;
  }
  return form == Unpacked::sixteen_along ? 4 : 8;
}

}  // namespace sylvite
