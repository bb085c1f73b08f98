// What the output step's kernels and their plan agree on.
#pragma once

#include <cstdint>

namespace sylvite {

/// One rounded step on each element.
enum class Arithmetic : uint8_t {
  // With a constant for each channel.
  offset,
  scale,
  divide,
  prelu,
  at_least,
  at_most,
  // With an element of an array that the network has computed.
  add_first,
  add_second,
  multiply,
  multiply_by_pixel,  ///< The array has one channel.
};

inline constexpr int arithmetic_kinds = static_cast<int>(Arithmetic::multiply_by_pixel) + 1;

constexpr bool takes_constants(Arithmetic step) { return step <= Arithmetic::at_most; }

/// The kernels take this many channels together, and constants are padded to a multiple of it.
inline constexpr int output_step_channels = 32;
/// Float convolutions can end in a tile of half as many.
inline constexpr int narrow_step_channels = 16;

}  // namespace sylvite
