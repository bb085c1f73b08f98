// Hashing, for buckets and for samples that are the same in every run.
#pragma once

#include <algorithm>
#include <cstdint>

#include "schedules/hamming/plan.h"

namespace sylvite::hamming {

/// Each of the high 32 bits depends on every bit of `value`.
inline uint64_t mixed(uint64_t value) {
  value *= 0x9E37'79B9'7F4A'7C15;
  return (value ^ value >> 32) * 0xBF58'476D'1CE4'E5B9;
}

/// A number below `count`, which is at most 2^32, that looks random.
inline int64_t scattered(uint64_t value, int64_t count) {
  return static_cast<int64_t>((mixed(value) >> 32) * count >> 32);
}

/// The share of all pairs of a query and a row that the masks allow, from a sample.
inline double allowed_share(const Operands& operands) {
  const int64_t queries = operands.queries.extent(0), rows = operands.rows();
  const int64_t samples = operands.is_masked() ? std::min<int64_t>(queries * rows / 64, 2048) : 0;
  double allowed = 0;
  for (int64_t i = 0; i < samples; ++i) {
    allowed += operands.allows(i * queries / samples, scattered(i, rows)) ? 1 : 0;
  }
  return samples > 0 ? allowed / static_cast<double>(samples) : 1;
}

}  // namespace sylvite::hamming
