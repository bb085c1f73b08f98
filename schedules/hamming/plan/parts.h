// Two codes that differ in at most d bits are equal in at least one of any d + 1 disjoint parts.
// So only rows that share the value of a part need to be compared.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <optional>
#include <vector>

#include "kernels/hamming.h"
#include "runtime/call.h"
#include "schedules/hamming/plan/scattered.h"
#include "schedules/hamming/plan/search.h"
#include "schedules/plan/rounding.h"

namespace sylvite::hamming {

/// Asks for every pair of a query and a row within a distance.
struct Join : Operands {
  int32_t max_distance;
  bool is_self;  ///< The queries are the rows, and each meets only the later ones.
};

/// Rows in an order that brings those with equal values of a part together.
struct Buckets {
  std::vector<int32_t> rows;  ///< Ascending within a bucket. If empty, all are in their own order.
  std::vector<int32_t> ends;  ///< Of each bucket, in `rows`. It may hold several values, or none.

  [[nodiscard]] int32_t row_at(int64_t position) const {
    return rows.empty() ? static_cast<int32_t>(position) : rows[position];
  }
};

class Parts {
 public:
  /// The parts, if they save time. That depends on how evenly the rows spread over their values,
  /// and on how many pairs are near and so meet many times, both of which a sample shows.
  static std::optional<Parts> if_they_pay(const runtime::Call& call, const Join& join) {
    const int64_t queries = join.queries.extent(0), rows = join.rows();
    const int64_t count = join.max_distance + 1, words = ceil_div(join.row_bytes(), 8);
    // Costs are in units of comparing 64 bits. A self join has half the pairs, and half the sorts.
    const auto per_part = static_cast<double>(thresholds::hamming::part_cost(call.isa()));
    const double sorting = static_cast<double>(queries + rows) *
                           static_cast<double>(count * (words + 3)) * per_part / 4;
    double pairs = static_cast<double>(queries) * static_cast<double>(rows);
    const double comparison = static_cast<double>(words + 1), hit = per_part / 4;
    if (count > 4 * join.row_bytes() || sorting >= pairs * comparison ||
        !routes::hamming::equal_parts.is_on()) {
      return std::nullopt;
    }
    // Sorting reads every row, where a scan under a sparse mask picks out those that it allows.
    constexpr double picking_cost = 8;
    pairs *= std::min(picking_cost * allowed_share(join), 1.0);
    if (sorting >= pairs * comparison) {
      return std::nullopt;
    }
    Parts parts(call, join);
    const int64_t samples = std::min<int64_t>(ceil_div(queries + rows, 8), 16'384);
    double saved = 0;
    for (int64_t sample = 0; sample < samples; ++sample) {
      call.pass_checkpoint();
      const int64_t query = sample * queries / samples, row = scattered(sample + 1, rows);
      double meetings = 0;
      for (int64_t part = 0; part < count; ++part) {
        meetings += parts.are_equal(part, query, row) ? 1 : 0;
      }
      saved += (1 - meetings) * (comparison + (parts.are_near(query, row) ? hit : 0));
    }
    if (sorting >= pairs * saved / static_cast<double>(samples)) {
      return std::nullopt;
    }
    routes::hamming::equal_parts.note();
    return parts;
  }

  [[nodiscard]] int64_t count() const { return join_.max_distance + 1; }

  /// A pair may meet in the buckets of many parts, but belongs to the first in which it is equal.
  [[nodiscard]] bool owns(int64_t part, int64_t query, int64_t row) const {
    for (int64_t earlier = 0; earlier < part; ++earlier) {
      if (are_equal(earlier, query, row)) {
        return false;
      }
    }
    return are_equal(part, query, row);
  }

  /// A counting sort of the queries or of the rows, by a hash of the part.
  void sort(const runtime::Call& call, int64_t part, const Rows& codes, Buckets& buckets) const {
    const int64_t count = ceil_div(join_.rows(), rows_per_bucket);
    const auto bucket_of = [codes, count, words = words_,
                            mask = &masks_[part * words_]](int32_t row) {
      uint64_t hash = word(codes, row, 0) & mask[0];
      for (int64_t w = 1; w < words; ++w) {
        hash = mixed(hash) ^ (word(codes, row, w) & mask[w]);
      }
      return scattered(hash, count);
    };
    std::vector<int32_t>& next = buckets.ends;
    resize_in_pieces(call, next, count);
    resize_in_pieces(call, buckets.rows, codes.extent(0));
    // Each row is read once, since another thread or process may be changing it.
    std::vector<int32_t> homes;
    resize_in_pieces(call, homes, codes.extent(0));
    for_each_row(call, codes,
                 [&](int32_t row) { ++next[homes[row] = static_cast<int32_t>(bucket_of(row))]; });
    std::exclusive_scan(next.begin(), next.end(), next.begin(), 0);
    for_each_row(call, codes, [&](int32_t row) { buckets.rows[next[homes[row]]++] = row; });
  }

 private:
  /// Far fewer than a group, whose rows cost no more to compare.
  static constexpr int64_t rows_per_bucket = 8;

  /// The bits are dealt out in turn, since neighbours in a hash tend to agree. Those that are the
  /// same in every row, such as padding, tell no rows apart and are left out.
  Parts(const runtime::Call& call, const Join& join)
      : join_(join), words_(ceil_div(join.row_bytes(), 8)), masks_(count() * words_) {
    std::vector<uint64_t> varying(words_);
    for_each_row(call, join.database, [&](int32_t row) {
      for (int64_t w = 0; w < words_; ++w) {
        varying[w] |= word(join.database, row, w) ^ word(join.database, 0, w);
      }
    });
    for (int64_t w = 0, dealt = 0; w < words_; ++w) {
      for (uint64_t bits = varying[w]; bits != 0; bits &= bits - 1) {
        masks_[dealt++ % count() * words_ + w] |= bits & -bits;
      }
    }
  }

  static uint64_t word(const Rows& codes, int64_t row, int64_t w) {
    const uint8_t* bytes = &codes(row, 0) + 8 * w;
    const int64_t left = codes.extent(1) - 8 * w;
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

  [[nodiscard]] uint64_t differing(int64_t query, int64_t row, int64_t w) const {
    return word(join_.queries, query, w) ^ word(join_.database, row, w);
  }

  [[nodiscard]] bool are_equal(int64_t part, int64_t query, int64_t row) const {
    for (int64_t w = 0; w < words_; ++w) {
      if ((differing(query, row, w) & masks_[part * words_ + w]) != 0) {
        return false;
      }
    }
    return true;
  }

  [[nodiscard]] bool are_near(int64_t query, int64_t row) const {
    int32_t distance = 0;
    for (int64_t w = 0; w < words_; ++w) {
      distance += std::popcount(differing(query, row, w));
    }
    return distance <= join_.max_distance;
  }

  template <class Body>
  void for_each_row(const runtime::Call& call, const Rows& codes, const Body& body) const {
    call.in_pieces(codes.extent(0), ceil_div(piece_results, words_),
                   [&](int64_t first, int64_t count) {
                     for (int64_t row = first; row < first + count; ++row) {
                       body(static_cast<int32_t>(row));
                     }
                   });
  }

  Join join_;
  int64_t words_;
  std::vector<uint64_t> masks_;  ///< [part][word]
};

}  // namespace sylvite::hamming
