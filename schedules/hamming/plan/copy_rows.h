// Brings rows near.
#pragma once

#include <cstdint>
#include <cstring>

#include "generators/cache_layout.h"
#include "schedules/hamming/plan.h"

namespace sylvite::hamming {

/// Brings at least one byte into the cache. Nothing depends on these loads, so many wait for memory
/// at once. Of as many prefetches in a row, a Zen 5 drops most.
inline void touch(const void* data, int64_t bytes) {
  const auto* first = static_cast<const volatile uint8_t*>(data);
  for (int64_t at = 0; at < bytes; at += line_bytes) {
    [[maybe_unused]] const uint8_t byte = first[at];
  }
  [[maybe_unused]] const uint8_t last = first[bytes - 1];
}

/// Copies the rows row_of(0) to row_of(count - 1). A call of memcpy would take longer than
/// searching a short row, so that is moved as two pieces of a fixed size, which may overlap.
template <int64_t Piece = 32, class RowOf>
void copy_rows(Rows from, int64_t count, RowOf row_of, uint8_t* to, int64_t to_stride) {
  const int64_t bytes = from.extent(1);
  if (bytes < Piece) {
    if constexpr (Piece > 1) {
      copy_rows<Piece / 2>(from, count, row_of, to, to_stride);
    }
    return;
  }
  for (int64_t i = 0; i < count; ++i, to += to_stride) {
    const uint8_t* row = &from(row_of(i), 0);
    if (bytes > 2 * Piece) {
      std::memcpy(to, row, bytes);
    } else {
      std::memcpy(to, row, Piece);
      std::memcpy(to + bytes - Piece, row + bytes - Piece, Piece);
    }
  }
}

}  // namespace sylvite::hamming
