// Moves a sign towards the input, over the layers before it, without changing any bit.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include "network/graph.h"

namespace sylvite::network {

/// The bit (value > level) != flip.
struct Comparison {
  float level = 0;
  bool flip = false;

  [[nodiscard]] bool operator()(float value) const { return (value > level) != flip; }
  friend bool operator==(const Comparison&, const Comparison&) = default;
};

/// One for each channel.
using Comparisons = std::vector<Comparison>;

/// A sign has one plane of bits. One of three values is the mean of two, which differ at its zeros.
using Planes = std::vector<Comparisons>;

/// A sign, as comparisons of an earlier value followed by layers that only move bits.
struct FoldedSign {
  struct Move {
    int layer;
    Planes planes;  ///< Where these flip, a max pool takes the AND of the bits.
  };

  int source;
  Planes planes;
  std::vector<Move> moves;    ///< In the order in which they apply.
  std::vector<int> absorbed;  ///< The layers that need no longer run, in the same order.
};

namespace folding {

inline bool is_monotone(const Layer& layer) {
  return layer.kind == Kind::prelu ? std::ranges::min(layer.values) >= 0 : layer.has_constants();
}

/// What the kernel computes. It is a single operation, so no compiler can fuse it.
inline float apply(const Layer& layer, size_t channel, float x) {
  switch (layer.kind) {
    case Kind::scale:
      return x * layer.value(channel);
    case Kind::divide:
      return x / layer.value(channel);
    case Kind::offset:
      return x + layer.value(channel);
    case Kind::prelu:
      return x > 0 ? x : x * layer.value(channel);
    default:
      return std::clamp(x, layer.values[0], layer.values[1]);
  }
}

/// The floats in order, infinities included: 0 is zero, and 1 the next above it.
inline float float_at(int64_t rank) {
  const auto size = std::bit_cast<float>(static_cast<uint32_t>(std::abs(rank)));
  return rank < 0 ? -size : size;
}

/// The comparison that equals `bit` on every float but NaN, given that `bit` changes at most once.
template <class Bit>
Comparison comparison_like(const Bit& bit) {
  int64_t high = std::bit_cast<uint32_t>(std::numeric_limits<float>::infinity()), low = -high;
  const bool at_lowest = bit(float_at(low));
  if (at_lowest == bit(float_at(high))) {
    return {std::numeric_limits<float>::infinity(), at_lowest};
  }
  while (high - low > 1) {
    const int64_t middle = low + (high - low) / 2;
    (bit(float_at(middle)) == at_lowest ? low : high) = middle;
  }
  return {float_at(low), at_lowest};
}

/// The comparisons of an image's channels, if its flattened elements have one for each channel.
inline std::optional<Comparisons> before_flatten(const Comparisons& after, const Image& image,
                                                 bool channels_first) {
  Comparisons before;
  for (int64_t pixel = 0; pixel < image.pixels(); ++pixel) {
    for (int64_t c = 0; c < image.channels; ++c) {
      const Comparison& comparison =
          after[channels_first ? c * image.pixels() + pixel : pixel * image.channels + c];
      if (pixel == 0) {
        before.push_back(comparison);
      } else if (comparison != before[c]) {
        return std::nullopt;
      }
    }
  }
  return before;
}

/// The comparisons of a monotone layer's input that give the same bits as those of its result.
inline void move_before(const Layer& layer, Comparisons& comparisons) {
  for (size_t c = 0; c < comparisons.size(); ++c) {
    comparisons[c] = comparison_like([&](float x) {
      // Only an infinity times 0 is a NaN, which must not hide what finite values give.
      const float result = apply(layer, c, x);
      return comparisons[c](std::isnan(result) ? 0 : result);
    });
  }
}

inline Planes planes_of(const Layer& sign) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  Planes planes(sign.kind == Kind::ternary_sign ? 2 : 1);
  for (int64_t c = 0; c < Image(sign.shape).channels; ++c) {
    const float level = sign.value(c);
    planes[0].push_back({level, false});
    if (planes.size() > 1) {
      // No float is below -infinity, so there "at least" holds for all.
      planes[1].push_back(level == -infinity ? Comparison{infinity, true}
                                             : Comparison{std::nextafter(level, -infinity), false});
    }
  }
  return planes;
}

}  // namespace folding

/// Passes only layers that have no other user.
inline FoldedSign fold_sign(const std::vector<Layer>& graph, const Layer& sign,
                            const std::vector<int>& users) {
  using namespace folding;
  const auto is_passable = [&](int index) {
    const Layer& layer = graph[index];
    const bool flattens = layer.is_vector() && (layer.kind == Kind::reshape ||
                                                layer.kind == Kind::flatten_channels_first);
    return users[index] == 1 && (is_monotone(layer) || layer.kind == Kind::max_pool || flattens);
  };
  int furthest = sign.input;
  while (is_passable(furthest)) {
    furthest = graph[furthest].input;
  }

  FoldedSign folded{sign.input, planes_of(sign), {}, {}};
  for (; folded.source != furthest; folded.source = graph[folded.source].input) {
    const Layer& layer = graph[folded.source];
    if (layer.has_constants()) {
      for (Comparisons& comparisons : folded.planes) {
        move_before(layer, comparisons);
      }
    } else if (layer.kind == Kind::max_pool) {
      folded.moves.push_back({folded.source, folded.planes});
    } else {
      Planes before;
      for (const Comparisons& comparisons : folded.planes) {
        if (auto plane = before_flatten(comparisons, Image(graph[layer.input].shape),
                                        layer.kind == Kind::flatten_channels_first)) {
          before.push_back(std::move(*plane));
        }
      }
      // A long vector packs faster than short pixels do, unless a convolution packs them itself.
      if (before.size() < folded.planes.size() || !graph[furthest].is_conv()) {
        break;
      }
      folded.planes = std::move(before);
      folded.moves.push_back({folded.source, {}});
    }
    folded.absorbed.push_back(folded.source);
  }
  std::ranges::reverse(folded.moves);
  std::ranges::reverse(folded.absorbed);
  return folded;
}

}  // namespace sylvite::network
