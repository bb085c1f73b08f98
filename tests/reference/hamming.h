#pragma once

#include <algorithm>
#include <cstdint>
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

}  // namespace reference
