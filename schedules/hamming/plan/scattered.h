// Hashing, for buckets and for samples that are the same in every run.
#pragma once

#include <cstdint>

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

}  // namespace sylvite::hamming
