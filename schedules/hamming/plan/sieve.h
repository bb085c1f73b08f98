// Picks out the hits of a tile: the few rows whose dot product with a query is above its floor.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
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

/// Plans are built for the baseline, where std::popcount is a call of a library.
inline int64_t count_bits(uint64_t bits) {
  bits -= bits >> 1 & 0x5555'5555'5555'5555;
  bits = (bits & 0x3333'3333'3333'3333) + (bits >> 2 & 0x3333'3333'3333'3333);
  return static_cast<int64_t>(
      ((bits + (bits >> 4)) & 0x0F0F'0F0F'0F0F'0F0F) * 0x0101'0101'0101'0101 >> 56);
}

/// The first `count` bits of a group. Any count will do.
inline uint64_t first_bits(int64_t count) {
  return count >= group_rows ? UINT64_MAX : (uint64_t{1} << std::max<int64_t>(count, 0)) - 1;
}

/// The bits of the first `count` flags, or of a whole group if that is fewer.
inline uint64_t flag_bits(const uint8_t* flags, int64_t count) {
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

/// One query's hits in the group that starts at `row`. There is at least one.
struct Hits {
  int32_t query, row;
  uint64_t bits;
};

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
    if (tile > std::ssize(words_) * word_bits) {
      scores_ = AlignedBytes(tile * int64_t{sizeof(int32_t)});
      words_.resize(tile / word_bits);
      list_.resize(tile / group_rows);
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
    const View<uint32_t, 2> hits(words_.data(), {scores.extent(0), scores.extent(1) / word_bits});
    if constexpr (std::is_same_v<Score, int32_t>) {
      call.run(kernels::hamming_hits, runtime::ShapeClass::general, scores, view, hits);
    } else {
      call.run(kernels::hamming_count_hits, runtime::ShapeClass::general, scores, depth, view,
               hits);
    }
    list_hits(scores.extent(0), scores.extent(1) / group_rows);
  }

  /// Drops the hits whose flag is false in `masks`, which is [query][row]. Only the flags of hits
  /// are read, and no step branches on them, so that the waits for memory overlap.
  void keep_allowed(const View<const bool, 2>& masks) {
    const auto flags_of = [&](const Hits& hits) {
      return reinterpret_cast<const uint8_t*>(&masks(hits.query, hits.row));
    };
    size_t count = 0;
    for (const Hits& hits : this->hits()) {
      __builtin_prefetch(flags_of(hits) + std::countr_zero(hits.bits));
    }
    for (Hits hits : this->hits()) {
      // Most groups have one hit or two.
      const int first = std::countr_zero(hits.bits), last = 63 - std::countl_zero(hits.bits);
      const uint64_t low = uint64_t{1} << first, high = uint64_t{1} << last;
      const uint8_t* flags = flags_of(hits);
      hits.bits &= hits.bits == (low | high)
                       ? uint64_t{flags[first] != 0} << first | uint64_t{flags[last] != 0} << last
                       : flag_bits(flags, rows_ - hits.row);
      list_[count] = hits;
      count += hits.bits != 0 ? 1 : 0;
    }
    listed_ = count;
  }

  /// In order of query, and then of row.
  [[nodiscard]] std::span<const Hits> hits() const { return {list_.data(), listed_}; }

 private:
  /// The scores of this many queries are stored at a time.
  static constexpr int64_t tile_queries = 128;

  /// Which groups have hits cannot be predicted, so no step branches on that.
  void list_hits(int64_t queries, int64_t groups) {
    const uint32_t* const words = words_.data();
    const auto all = static_cast<uint32_t>(queries * groups), width = static_cast<uint32_t>(groups);
    Hits* const list = list_.data();
    size_t count = 0;
    for (uint32_t at = 0; at < all; ++at) {
      list[count].row = static_cast<int32_t>(at);
      count += group_bits(words, at) != 0 ? 1 : 0;
    }
    size_t kept = 0;
    for (size_t i = 0; i < count; ++i) {
      const auto at = static_cast<uint32_t>(list[i].row);
      const auto row = static_cast<int32_t>(at % width * group_rows);
      const uint64_t bits = group_bits(words, at) & first_bits(rows_ - row);
      list[kept] = {static_cast<int32_t>(at / width), row, bits};
      kept += bits != 0 ? 1 : 0;
    }
    listed_ = kept;
  }

  /// Sized for dot products. Distances fill half, which leaves room for the spare row of count().
  AlignedBytes scores_;
  std::vector<uint32_t> words_;  ///< A bit for each score.
  std::vector<Hits> list_;
  size_t listed_ = 0;
  int64_t rows_ = 0;
};

}  // namespace sylvite::hamming
