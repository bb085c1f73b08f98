// One thread's part of a search: a block of queries against some ranges of the database.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>
#include <vector>

#include "kernels/hamming.h"
#include "runtime/call.h"
#include "schedules/hamming/plan/nearest.h"
#include "schedules/hamming/plan/scorer.h"
#include "schedules/plan/aligned_bytes.h"

namespace sylvite::hamming {

/// For each tile, one kernel scores the rows. A second compares the scores with each query's floor,
/// the dot product of its k-th best row so far. Only the few rows above it, the hits, are looked at
/// one by one.
class Searcher {
 public:
  Searcher(const Search& search, Method method)
      : search_(search), scorer_(search.database, method) {}

  /// Forgets the previous queries, but keeps their memory.
  void start(const Rows& queries) {
    const int64_t count = queries.extent(0);
    scorer_.load_queries(queries);
    nearest_.reserve(count);
    floors_.resize(count);
    for (int64_t m = 0; m < count; ++m) {
      if (m == std::ssize(nearest_)) {
        nearest_.emplace_back(search_.k, search_.rows(), search_.depth());
      }
      nearest_[m].clear();
      floors_[m] = nearest_[m].floor();
    }
    const int64_t tile = std::min(count, tile_queries) * scorer_.max_rows();
    if (tile > std::ssize(hits_) * word_bits) {
      scores_ = AlignedBytes(tile * int64_t{sizeof(int32_t)});
      hits_.resize(tile / word_bits);
    }
    allowed_.resize(search_.mask != nullptr ? scorer_.max_rows() / word_bits : 0);
    scored_ = 0;
  }

  /// Searches the rows from `first` up to `end`, which must lie after all the earlier ones.
  void search(runtime::Call& call, int64_t first, int64_t end) {
    for (int64_t count = 0; first < end; first += count) {
      count = std::min(next_tile_rows(), end - first);
      if (count > group_rows) {
        count -= count % group_rows;  // So that only a last part of a group is copied.
      }
      if (search_.mask != nullptr && list_if_few(call, first, count)) {
        continue;
      }
      search_listed(call, std::ssize(listed_));
      scorer_.load_range(call, first, count);
      select(call, count, allowed_, [first](int64_t i) { return static_cast<int32_t>(first + i); });
    }
    search_listed(call, std::ssize(listed_));
  }

  [[nodiscard]] int64_t max_tile_rows() const { return scorer_.max_rows(); }
  Nearest& nearest(int64_t query) { return nearest_[query]; }

 private:
  /// The products of this many queries are stored at a time.
  static constexpr int64_t tile_queries = 128;

  /// Floors rise only between tiles, and at first let most rows pass. So tiles start small.
  [[nodiscard]] int64_t next_tile_rows() const {
    return std::min(round_up(std::max<int64_t>(scored_, 1), 2 * group_rows), scorer_.max_rows());
  }

  /// Reads the mask into `allowed_`. If copying the allowed rows costs less than multiplying the
  /// others, lists them for a later tile and returns true.
  bool list_if_few(runtime::Call& call, int64_t first, int64_t count) {
    const std::span<uint32_t> words(allowed_.data(), packed_words(count));
    call.run(kernels::pack_rows_8, runtime::ShapeClass::general,
             Rows(search_.mask + first, {1, count}), uint64_t{UINT8_MAX}, uint64_t{0}, false,
             View<uint32_t, 2>(words.data(), {1, std::ssize(words)}));
    int64_t allowed = 0;
    for (const uint32_t word : words) {
      allowed += word != 0 ? std::popcount(word) : 0;
    }
    // Copying a row costs about as much as scanning three, or multiplying eight in panels.
    const int64_t queries = std::ssize(floors_);
    if (allowed * (queries + (scorer_.method() == Method::scan ? 3 : 8)) >= count * queries ||
        !routes::hamming::sparse_mask.take()) {
      return false;
    }
    for (int64_t word = 0; word < std::ssize(words); ++word) {
      for (uint32_t bits = words[word]; bits != 0; bits &= bits - 1) {
        listed_.push_back(static_cast<int32_t>(first + word * word_bits + std::countr_zero(bits)));
      }
    }
    while (std::ssize(listed_) >= next_tile_rows()) {
      search_listed(call, next_tile_rows());
    }
    return true;
  }

  void search_listed(runtime::Call& call, int64_t count) {
    if (count > 0) {
      scorer_.load_rows(call, std::span(listed_).first(count));
      select(call, count, {}, [rows = listed_.data()](int64_t i) { return rows[i]; });
      listed_.erase(listed_.begin(), listed_.begin() + count);
    }
  }

  /// The bits of one group, from words of 32.
  static uint64_t group_bits(const uint32_t* words, int64_t group) {
    uint64_t bits = 0;
    std::memcpy(&bits, words + group * (group_rows / word_bits), sizeof bits);
    return bits;
  }

  /// A floor for the first tile, which has no earlier rows to give one. It lies just below the best
  /// row of each of k parts of the tile, so at least k rows are above it.
  template <class Score>
  [[nodiscard]] int32_t first_floor(const Score* scores, int64_t count) const {
    const int64_t length = count / search_.k;
    const int32_t depth = search_.depth();
    int32_t farthest = 0;
    for (int64_t part = 0; part < search_.k; ++part, scores += length) {
      int32_t nearest = depth;
      for (int64_t i = 0; i < length; ++i) {
        nearest = std::min(nearest, distance_of(scores[i], depth));
      }
      farthest = std::max(farthest, nearest);
    }
    return depth - 2 * farthest - 1;
  }

  /// Offers the first `count` rows of the tile to each query: those in `allowed`, or all if that is
  /// empty. Row i of the tile is row_of(i) of the database.
  template <class RowOf>
  void select(runtime::Call& call, int64_t count, std::span<const uint32_t> allowed,
              const RowOf& row_of) {
    for (int64_t first = 0; first < std::ssize(floors_); first += tile_queries) {
      if (scorer_.method() == Method::counts) {
        offer(find_hits<uint16_t>(call, first, count, allowed.empty()), first, count, allowed,
              row_of);
      } else {
        offer(find_hits<int32_t>(call, first, count, allowed.empty()), first, count, allowed,
              row_of);
      }
    }
    scored_ += count;
  }

  /// Scores `count` rows for the queries from `first` on, and fills `hits_`.
  template <class Score>
  View<Score, 2> find_hits(runtime::Call& call, int64_t first, int64_t count, bool all_allowed) {
    constexpr bool are_dots = std::is_same_v<Score, int32_t>;
    const int64_t queries = std::min(tile_queries, std::ssize(floors_) - first);
    const View<Score, 2> scores(scores_.data<Score>(), {queries, round_up(count, group_rows)});
    if constexpr (are_dots) {
      scorer_.multiply(call, first, scores);
    } else {
      scorer_.count(call, first, scores);
    }
    if (scored_ == 0 && all_allowed && count >= 4 * search_.k &&
        routes::hamming::first_floor.take()) {
      for (int64_t query = 0; query < queries; ++query) {
        floors_[first + query] = first_floor(&scores(query, 0), count);
      }
    }
    const View<const int32_t, 1> floors(&floors_[first], {queries});
    const View<uint32_t, 2> hits(hits_.data(), {queries, scores.extent(1) / word_bits});
    if constexpr (are_dots) {
      call.run(kernels::hamming_hits, runtime::ShapeClass::general, scores, floors, hits);
    } else {
      call.run(kernels::hamming_count_hits, runtime::ShapeClass::general, scores, search_.depth(),
               floors, hits);
    }
    return scores;
  }

  template <class Score, class RowOf>
  void offer(const View<Score, 2>& scores, int64_t first, int64_t count,
             std::span<const uint32_t> allowed, const RowOf& row_of) {
    const int64_t groups = scores.extent(1) / group_rows, all = scores.extent(0) * groups;
    const uint32_t* hits = hits_.data();
    for (int64_t at = 0; at < all; ++at) {
      uint64_t bits = group_bits(hits, at);
      if (bits == 0) [[likely]] {
        continue;
      }
      const int64_t query = first + at / groups, group = at % groups, row = group * group_rows;
      bits &= UINT64_MAX >> std::max<int64_t>(row + group_rows - count, 0);
      bits &= allowed.empty() ? UINT64_MAX : group_bits(allowed.data(), group);
      nearest_[query].offer(bits, scores.data() + at * group_rows,
                            [row, row_of](int i) { return row_of(row + i); });
      floors_[query] = nearest_[query].floor();
    }
  }

  const Search& search_;
  TileScorer scorer_;
  std::vector<Nearest> nearest_;
  std::vector<int32_t> floors_;  ///< One for each query.
  /// Sized for dot products. Distances fill half, which leaves room for the spare row of count().
  AlignedBytes scores_;
  std::vector<uint32_t> hits_, allowed_;
  std::vector<int32_t> listed_;  ///< Allowed rows that wait for a tile to fill.
  int64_t scored_ = 0;           ///< The rows since start().
};

}  // namespace sylvite::hamming
