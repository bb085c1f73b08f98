// Two codes that differ in at most d bits are equal in at least one of any d + 1 disjoint parts.
// So only rows that share the value of a part need to be compared.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <vector>

#include "runtime/call.h"
#include "schedules/hamming/plan/scattered.h"
#include "schedules/hamming/plan/search.h"
#include "schedules/plan/rounding.h"

namespace sylvite::hamming {

/// The rows in an order that brings those with equal values of a part together.
struct Buckets {
  std::vector<int32_t> rows;
  std::vector<int32_t> ends;  ///< Of each bucket, in `rows`. It may hold several values, or none.
};

class Parts {
 public:
  /// The bits are dealt out in turn, since neighbours in a hash tend to agree. Those that are the
  /// same in every row, such as padding, tell no rows apart and are left out.
  Parts(const runtime::Call& call, const Rows& database, int64_t count)
      : database_(database),
        count_(count),
        words_(ceil_div(database.extent(1), 8)),
        masks_(count * words_) {
    std::vector<uint64_t> varying(words_);
    for_each_row(call, [&](int32_t row) {
      for (int64_t w = 0; w < words_; ++w) {
        varying[w] |= word(row, w) ^ word(0, w);
      }
    });
    for (int64_t w = 0, dealt = 0; w < words_; ++w) {
      for (uint64_t bits = varying[w]; bits != 0; bits &= bits - 1) {
        masks_[dealt++ % count * words_ + w] |= bits & -bits;
      }
    }
  }

  [[nodiscard]] int64_t count() const { return count_; }

  [[nodiscard]] bool are_equal(int64_t part, int32_t a, int32_t b) const {
    for (int64_t w = 0; w < words_; ++w) {
      if (((word(a, w) ^ word(b, w)) & masks_[part * words_ + w]) != 0) {
        return false;
      }
    }
    return true;
  }

  /// A pair may meet in the buckets of many parts, but belongs to the first in which it is equal.
  [[nodiscard]] bool owns(int64_t part, int32_t a, int32_t b) const {
    for (int64_t earlier = 0; earlier < part; ++earlier) {
      if (are_equal(earlier, a, b)) {
        return false;
      }
    }
    return are_equal(part, a, b);
  }

  [[nodiscard]] int32_t distance(int32_t a, int32_t b) const {
    int32_t distance = 0;
    for (int64_t w = 0; w < words_; ++w) {
      distance += std::popcount(word(a, w) ^ word(b, w));
    }
    return distance;
  }

  /// A counting sort by a hash of the part.
  void sort(const runtime::Call& call, int64_t part, Buckets& buckets) const {
    const int64_t count = ceil_div(database_.extent(0), rows_per_bucket);
    const auto bucket_of = [&](int32_t row) {
      uint64_t hash = 0;
      for (int64_t w = 0; w < words_; ++w) {
        hash = mixed(hash) ^ (word(row, w) & masks_[part * words_ + w]);
      }
      return scattered(hash, count);
    };
    std::vector<int32_t>& next = buckets.ends;
    resize_in_pieces(call, next, count);
    resize_in_pieces(call, buckets.rows, database_.extent(0));
    for_each_row(call, [&](int32_t row) { ++next[bucket_of(row)]; });
    std::exclusive_scan(next.begin(), next.end(), next.begin(), 0);
    for_each_row(call, [&](int32_t row) { buckets.rows[next[bucket_of(row)]++] = row; });
  }

 private:
  /// Far fewer than a group, whose rows cost no more to compare.
  static constexpr int64_t rows_per_bucket = 8;

  [[nodiscard]] uint64_t word(int64_t row, int64_t w) const {
    const uint8_t* bytes = &database_(row, 0) + 8 * w;
    const int64_t left = database_.extent(1) - 8 * w;
    uint64_t word = 0;
    if (left >= 8) [[likely]] {
      std::memcpy(&word, bytes, sizeof word);
      return word;
    }
    for (int64_t i = 0; i < left; ++i) {
      word |= uint64_t{bytes[i]} << 8 * i;
    }
    return word;
  }

  template <class Body>
  void for_each_row(const runtime::Call& call, const Body& body) const {
    call.in_pieces(database_.extent(0), ceil_div(piece_results, words_),
                   [&](int64_t first, int64_t count) {
                     for (int64_t row = first; row < first + count; ++row) {
                       body(static_cast<int32_t>(row));
                     }
                   });
  }

  Rows database_;
  int64_t count_, words_;
  std::vector<uint64_t> masks_;  ///< [part][word]
};

}  // namespace sylvite::hamming
