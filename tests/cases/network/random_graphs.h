// Graphs of random layers, with branches and dead ends.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "tests/cases/network/case.h"

namespace sylvite::cases {

/// Which layers are the most frequent.
enum class Emphasis : uint8_t {
  none,
  signs,           ///< Of two and three values, with the layers that read bits.
  output_steps,    ///< Constants, sums and products.
  concatenations,  ///< Nested, shared and repeated.
  windows,         ///< Chains that can run in bands.
};

inline constexpr std::array emphases = {Emphasis::none, Emphasis::signs, Emphasis::output_steps,
                                        Emphasis::concatenations, Emphasis::windows};

/// Takes `count` turns, each of which adds a layer or a block of them after `values`. Returns those
/// and the new ones, of which the last is the furthest on.
std::vector<Value> add_random_layers(MirrorBuilder& b, std::vector<Value> values, int64_t count,
                                     Emphasis emphasis = Emphasis::none);

/// A builder with one or several inputs and outputs, which is ready to build().
std::unique_ptr<MirrorBuilder> random_network(uint64_t seed, Emphasis emphasis, FreeSizes free = {},
                                              bool has_extremes = false);

}  // namespace sylvite::cases
