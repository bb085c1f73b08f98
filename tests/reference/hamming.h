#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <tuple>
#include <utility>
#include <vector>

namespace reference {

inline int32_t hamming_distance(const uint8_t* a, const uint8_t* b, int64_t bytes) {
  int32_t distance = 0;
  for (int64_t i = 0; i < bytes; ++i) {
    for (int bit = 0; bit < 8; ++bit) {
      distance += ((a[i] ^ b[i]) >> bit) & 1;
    }
  }
  return distance;
}

/// A distance and an index.
using Neighbour = std::pair<int32_t, int64_t>;

/// The k least, filled up as faiss does.
inline std::vector<Neighbour> least(std::vector<Neighbour> all, int64_t k) {
  all.resize(all.size() + k, {INT32_MAX, -1});
  std::partial_sort(all.begin(), all.begin() + k, all.end());
  all.resize(k);
  return all;
}

/// Those within a distance, in order.
inline std::vector<Neighbour> within(std::vector<Neighbour> all, int64_t max_distance) {
  std::erase_if(all, [&](const Neighbour& neighbour) { return neighbour.first > max_distance; });
  std::ranges::sort(all);
  return all;
}

/// A score and an index.
using Scored = std::pair<float, int64_t>;

/// The k highest, with NaN last, and the lowest index first among equals.
inline std::vector<Scored> highest(std::vector<Scored> all, int64_t k) {
  std::ranges::sort(all, {}, [](const Scored& scored) {
    const bool is_nan = std::isnan(scored.first);
    return std::tuple(is_nan, is_nan ? 0 : -scored.first, scored.second);
  });
  all.resize(k, {-INFINITY, -1});
  return all;
}

}  // namespace reference
