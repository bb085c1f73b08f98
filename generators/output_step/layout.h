// What the output step's kernels and their plan agree on.
#pragma once

#include <array>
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

constexpr bool takes_constants(Arithmetic step) { return step <= Arithmetic::at_most; }

/// The steps that can follow a layer, in their order. Each is a slot, which a layer may leave
/// empty. They cover the blocks of the usual binary networks; a longer run takes a second pass.
inline constexpr auto output_slots = [] {
  using enum Arithmetic;
  return std::array{
      offset,   divide,   scale, offset,             // The scale of the weights, and a bias.
      add_first, multiply, multiply_by_pixel,        // A correction, a gate or an input scale.
      at_least, at_most,  prelu,                     // An activation before a batch norm.
      scale,    offset,   add_second,                // A batch norm and a residual.
      offset,   prelu,    offset, at_least, at_most  // An activation between shifts.
  };
}();

/// The kernels take this many channels together, and constants are padded to a multiple of it.
inline constexpr int output_step_channels = 32;

}  // namespace sylvite
