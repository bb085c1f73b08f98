// The rules of the layers that choose among a pixel's channels, or reorder an image's.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "network/rule.h"

namespace sylvite::network {

/// For an operator of layers.h that keeps the shape of its matrix.
Rule by_row(std::string text, void (*run)(const FloatRows&, const View<float, 2>&, const Context&));

/// The listed channels, and `fill` for each -1.
Rule gathering(std::vector<int64_t> channels, float fill);

/// The vector of an image's elements in the order [C, H, W].
const Rule& channels_first();

}  // namespace sylvite::network
