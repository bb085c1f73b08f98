// Lets the readers of a pass of constants do without it.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <vector>

#include "network/lowering.h"

namespace sylvite::network {

/// The rows that arithmetic::sum_terms takes, if it can do these steps.
inline std::optional<std::vector<float>> terms_of(std::span<const output_step::Step> steps,
                                                  int64_t channels) {
  std::vector<float> rows;
  // Only a bias of -0 leaves both zeros as they are.
  for (const auto& [arithmetic, neutral] : {std::pair{Arithmetic::scale, 1.0F},
                                            {Arithmetic::offset, -0.0F},
                                            {Arithmetic::prelu, 1.0F}}) {
    const bool is_taken = !steps.empty() && steps[0].arithmetic == arithmetic;
    for (int64_t c = 0; c < channels; ++c) {
      rows.push_back(is_taken ? steps[0].constants[c % steps[0].constants.size()] : neutral);
    }
    steps = steps.subspan(is_taken ? 1 : 0);
  }
  return steps.empty() ? std::optional(rows) : std::nullopt;
}

/// The comparisons before the steps that give the same bits as `planes` after them, if any do.
inline std::optional<Planes> planes_before(std::span<const output_step::Step> steps,
                                           Planes planes) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  // In the order of Arithmetic.
  constexpr std::array kinds = {Kind::offset, Kind::scale, Kind::divide,
                                Kind::prelu,  Kind::clip,  Kind::clip};
  for (size_t index = steps.size(); index-- > 0;) {
    const Arithmetic step = steps[index].arithmetic;
    if (!takes_constants(step)) {
      return std::nullopt;
    }
    Layer layer{.kind = kinds.at(static_cast<size_t>(step)), .values = steps[index].constants};
    if (layer.kind == Kind::clip) {
      const float bound = layer.values[0];
      layer.values = step == Arithmetic::at_least ? std::vector{bound, infinity}
                                                  : std::vector{-infinity, bound};
    }
    if (!folding::is_monotone(layer)) {
      return std::nullopt;
    }
    for (Comparisons& comparisons : planes) {
      folding::move_before(layer, comparisons);
    }
  }
  return planes;
}

}  // namespace sylvite::network
