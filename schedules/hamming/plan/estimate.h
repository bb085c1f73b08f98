// Low estimates of a search's time on one thread.
#pragma once

#include <cstdint>

#include "schedules/hamming/plan/search.h"

namespace sylvite::hamming {

/// About how long threads work between calls of SearchOptions::checkpoint.
inline constexpr double round_nanoseconds = 5'000'000;

/// At best, one thread reads 32 bytes in a nanosecond, or compares 128 with a query.
inline double nanoseconds_per_row(int64_t queries, int64_t row_bytes) {
  return static_cast<double>(row_bytes + 8) * (static_cast<double>(queries) / 128 + 1.0 / 32);
}

/// For one query, whose mask allows this share of the rows. Each of those is a wait for memory.
inline double masked_nanoseconds_per_row(double share, int64_t row_bytes) {
  return 1.0 / 16 + share * (20 + static_cast<double>(row_bytes) / 5);
}

inline double search_nanoseconds(const Search& search) {
  const int64_t queries = search.queries.extent(0);
  // Each result is chosen from several candidates. Threads cannot share that for one query.
  return static_cast<double>(search.rows()) * nanoseconds_per_row(queries, search.row_bytes()) +
         8 * static_cast<double>((queries - 1) * search.expected_k);
}

/// For some of the queries, where they and the rows swap roles.
inline double short_search_nanoseconds(const Search& search, int64_t queries) {
  return static_cast<double>(queries) * (nanoseconds_per_row(search.rows(), search.row_bytes()) +
                                         static_cast<double>(search.rows()));
}

}  // namespace sylvite::hamming
