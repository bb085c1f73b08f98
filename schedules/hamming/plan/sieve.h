// Picks out the hits of a tile: the few rows whose dot product with a query is above its floor.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>
#include <vector>

#include "generators/bit_layout.h"
#include "generators/hamming/layout.h"
#include "kernels/hamming.h"
#include "runtime/call.h"
#include "schedules/hamming/plan/scorer.h"
#include "schedules/plan/aligned_bytes.h"

namespace sylvite::hamming {

/// A row's score is a dot product in 32 bits, or a distance in 16.
inline int32_t distance_of(int32_t dot, int32_t depth) { return (depth - dot) >> 1; }
inline int32_t distance_of(uint16_t distance, int32_t /*depth*/) { return distance; }

/// The bits of one group of rows, from words of 32.
inline uint64_t group_bits(const uint32_t* words, int64_t group) {
  uint64_t bits = 0;
  std::memcpy(&bits, words + group * (group_rows / word_bits), sizeof bits);
  return bits;
}

/// The first `count` bits of a group. Any count will do.
inline uint64_t first_bits(int64_t count) {
  return count >= group_rows ? UINT64_MAX : (uint64_t{1} << std::max<int64_t>(count, 0)) - 1;
}

/// The bits of the first `count` flags, or of a whole group if that is fewer.
inline uint64_t flag_bits(const bool* flags, int64_t count) {
  std::array<uint64_t, group_rows / 8> words{};
  count >= group_rows ? std::memcpy(words.data(), flags, group_rows)
                      : std::memcpy(words.data(), flags, count);
  uint64_t bits = 0;
  for (const uint64_t word : words) {
    // The top bit of each byte that is not 0. The product then moves those eight to the top byte.
    constexpr uint64_t low = 0x7F7F'7F7F'7F7F'7F7F;
    const uint64_t tops = (((word & low) + low) | word) & ~low;
    bits = bits >> 8 | (tops * 0x0002'0408'1020'4081 & uint64_t{0xFF} << 56);
  }
  return bits;
}

/// One kernel scores the rows, and a second compares the scores with the floors. Only the groups
/// that have a hit are looked at one by one.
class Sieve {
 public:
  /// Scores the first `rows` of the scorer's tile for a few of its first `queries` at a time, and
  /// calls `body(first_query, scores)`. The scores are [query][row], in whole groups.
  template <class Body>
  void score(runtime::Call& call, const TileScorer& scorer, int64_t queries, int64_t rows,
             const Body& body) {
    const int64_t tile = std::min(queries, tile_queries) * scorer.max_rows();
    if (tile > std::ssize(hits_) * word_bits) {
      scores_ = AlignedBytes(tile * int64_t{sizeof(int32_t)});
      hits_.resize(tile / word_bits);
    }
    rows_ = rows;
    for (int64_t first = 0; first < queries; first += tile_queries) {
      const std::array extents = {std::min(tile_queries, queries - first),
                                  round_up(rows, group_rows)};
      if (scorer.method() == Method::counts) {
        const View<uint16_t, 2> distances(scores_.data<uint16_t>(), extents);
        scorer.count(call, first, distances);
        body(first, distances);
      } else {
        const View<int32_t, 2> dots(scores_.data<int32_t>(), extents);
        scorer.multiply(call, first, dots);
        body(first, dots);
      }
    }
  }

  /// Finds the hits among those scores. `floors` has one for each of their queries.
  template <class Score>
  void sift(runtime::Call& call, const View<Score, 2>& scores, int32_t depth,
            const int32_t* floors) {
    const View<const int32_t, 1> view(floors, {scores.extent(0)});
    const View<uint32_t, 2> hits(hits_.data(), {scores.extent(0), scores.extent(1) / word_bits});
    if constexpr (std::is_same_v<Score, int32_t>) {
      call.run(kernels::hamming_hits, runtime::ShapeClass::general, scores, view, hits);
    } else {
      call.run(kernels::hamming_count_hits, runtime::ShapeClass::general, scores, depth, view,
               hits);
    }
    queries_ = scores.extent(0);
  }

  /// Drops the hits whose flag is false in `masks`, which is [query][row]. Only the flags of groups
  /// with hits are read. No step branches on them, so that the waits for memory overlap.
  void keep_allowed(const View<const bool, 2>& masks) {
    const int64_t groups = ceil_div(rows_, group_rows);
    flagged_.resize(std::max<size_t>(flagged_.size(), queries_ * groups));
    size_t count = 0;
    for (int32_t query = 0; query < queries_; ++query) {
      for (int32_t group = 0; group < groups; ++group) {
        flagged_[count] = {query, group};
        count += group_bits(hits_.data(), query * groups + group) != 0 ? 1 : 0;
      }
    }
    const std::span flagged(flagged_.data(), count);
    for (const auto [query, group] : flagged) {
      const int64_t row = int64_t{group} * group_rows;
      __builtin_prefetch(&masks(query, row));
      __builtin_prefetch(&masks(query, std::min(row + group_rows, rows_) - 1));
    }
    for (const auto [query, group] : flagged) {
      const int64_t row = int64_t{group} * group_rows, at = query * groups + group;
      const uint64_t bits =
          group_bits(hits_.data(), at) & flag_bits(&masks(query, row), rows_ - row);
      std::memcpy(&hits_[at * (group_rows / word_bits)], &bits, sizeof bits);
    }
  }

  /// Calls `visit(query, row, bits)` in order for each group with hits. It starts at `row`, and its
  /// hits are the `bits`.
  template <class Visit>
  void for_each_hit(const Visit& visit) const {
    const int64_t rows = rows_, groups = ceil_div(rows, group_rows), all = queries_ * groups;
    const uint32_t* hits = hits_.data();
    for (int64_t at = 0; at < all; ++at) {
      if (const uint64_t bits = group_bits(hits, at); bits != 0) [[unlikely]] {
        const int64_t row = at % groups * group_rows;
        visit(at / groups, row, bits & first_bits(rows - row));
      }
    }
  }

 private:
  /// The scores of this many queries are stored at a time.
  static constexpr int64_t tile_queries = 128;

  /// Sized for dot products. Distances fill half, which leaves room for the spare row of count().
  AlignedBytes scores_;
  std::vector<uint32_t> hits_;
  std::vector<std::array<int32_t, 2>> flagged_;  ///< The query and number of groups with hits.
  int64_t queries_ = 0, rows_ = 0;
};

}  // namespace sylvite::hamming
