// One thread's part of a search: a block of queries against some ranges of the database.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/hamming.h"
#include "runtime/call.h"
#include "schedules/hamming/plan/nearest.h"
#include "schedules/hamming/plan/scorer.h"
#include "schedules/hamming/plan/sieve.h"

namespace sylvite::hamming {

/// A query's floor is the dot product of its k-th best row so far, so that few rows are hits.
///
/// A mask that all the queries share is read ahead, to skip rows. A query's own is read only where
/// it has hits.
class Searcher {
 public:
  Searcher(const Search& search, Method method)
      : search_(search), scorer_(search.database, method) {}

  /// Forgets the previous queries, but keeps their memory.
  void start(int64_t first, int64_t count) {
    scorer_.load_queries(search_.queries.slice(0, first, count));
    nearest_.reserve(count);
    floors_.resize(count);
    for (int64_t m = 0; m < count; ++m) {
      if (m == std::ssize(nearest_)) {
        nearest_.emplace_back(search_);
      }
      nearest_[m].clear();
      floors_[m] = nearest_[m].floor();
    }
    if (search_.is_masked()) {
      masks_ = search_.masks.slice(0, first, count);
      has_own_masks_ = count > 1 && masks_.stride(0) != 0;
      allowed_.resize(has_own_masks_ ? 0 : scorer_.max_rows() / word_bits);
    }
    seen_ = scored_ = 0;
  }

  /// Searches the rows from `first` up to `end`, which must lie after all the earlier ones.
  void search(runtime::Call& call, int64_t first, int64_t end) {
    for (int64_t count = 0; first < end; first += count) {
      count = std::min(tile_rows_after(seen_), end - first);
      if (count > group_rows) {
        count -= count % group_rows;  // So that only a last part of a group is copied.
      }
      seen_ += count;
      if (!allowed_.empty() && list_if_few(call, first, count)) {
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
  /// Floors rise only between tiles, and at first let most rows pass. So tiles start small.
  [[nodiscard]] int64_t tile_rows_after(int64_t rows) const {
    return std::min(round_up(std::max<int64_t>(rows, 1), 2 * group_rows), scorer_.max_rows());
  }

  /// Reads the mask into `allowed_`. If copying the allowed rows costs less than multiplying the
  /// others, lists them for a later tile and returns true.
  bool list_if_few(runtime::Call& call, int64_t first, int64_t count) {
    const std::span<uint32_t> words(allowed_.data(), packed_words(count));
    call.run(kernels::pack_rows_8, runtime::ShapeClass::general,
             Rows(reinterpret_cast<const uint8_t*>(masks_.data()) + first, {1, count}),
             uint64_t{UINT8_MAX}, uint64_t{0}, false,
             View<uint32_t, 2>(words.data(), {1, std::ssize(words)}));
    if (words.size() % 2 != 0) {
      allowed_[words.size()] = 0;
    }
    const int64_t groups = ceil_div(count, group_rows);
    int64_t allowed = 0;
    for (int64_t group = 0; group < groups; ++group) {
      allowed += count_bits(group_bits(words.data(), group));
    }
    // Copying a row costs about as much as scanning three, or multiplying eight in panels.
    const int64_t queries = std::ssize(floors_);
    if (allowed * (queries + (scorer_.method() == Method::scan ? 3 : 8)) >= count * queries ||
        !routes::hamming::sparse_mask.take()) {
      return false;
    }
    list_allowed(first, groups, allowed);
    while (std::ssize(listed_) >= tile_rows_after(scored_)) {
      search_listed(call, tile_rows_after(scored_));
    }
    return true;
  }

  /// Lists the `count` rows of `allowed_`, and starts to fetch them.
  void list_allowed(int64_t first, int64_t groups, int64_t count) {
    const int64_t before = std::ssize(listed_);
    listed_.resize(before + count + 1);
    int32_t* next = &listed_[before];
    for (int64_t group = 0; group < groups; ++group, first += group_rows) {
      // A branch for each row would often be mispredicted, so they are taken three at a time.
      uint64_t bits = group_bits(allowed_.data(), group);
      do {
#pragma GCC unroll 3
        for (int i = 0; i < 3; ++i, bits &= bits - 1) {
          *next = static_cast<int32_t>(first + std::countr_zero(bits | uint64_t{1} << 63));
          next += bits != 0 ? 1 : 0;
        }
      } while (bits != 0);
    }
    listed_.pop_back();
    for (const int32_t row : std::span(listed_).subspan(before)) {
      __builtin_prefetch(search_.database.data() + row * search_.database.stride(0));
    }
  }

  void search_listed(runtime::Call& call, int64_t count) {
    if (count > 0) {
      scorer_.load_rows(call, std::span(listed_).first(count));
      select(call, count, {}, [rows = listed_.data()](int64_t i) { return rows[i]; });
      listed_.erase(listed_.begin(), listed_.begin() + count);
    }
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
    const bool may_guess =
        scored_ == 0 && allowed.empty() && !has_own_masks_ && count >= 4 * search_.k;
    const auto offer = [&](int64_t first, const auto& scores) {
      if (may_guess && routes::hamming::first_floor.take()) {
        for (int64_t m = 0; m < scores.extent(0); ++m) {
          floors_[first + m] = first_floor(&scores(m, 0), count);
        }
      }
      sieve_.sift(call, scores, search_.depth(), &floors_[first]);
      if (has_own_masks_) {
        sieve_.keep_allowed(masks_.slice(0, first, scores.extent(0)).slice(1, row_of(0), count));
      }
      int64_t kept = 0;
      for (const Hits& hits : sieve_.hits()) {
        const int64_t query = first + hits.query, row = hits.row;
        const uint64_t bits =
            allowed.empty() ? hits.bits : hits.bits & group_bits(allowed.data(), row / group_rows);
        kept += nearest_[query].offer(bits, &scores(hits.query, row),
                                      [row, row_of](int i) { return row_of(row + i); });
        floors_[query] = nearest_[query].floor();
      }
      search_.count(kept);
    };
    sieve_.score(call, scorer_, std::ssize(floors_), count, offer);
    scored_ += count;
  }

  const Search& search_;
  TileScorer scorer_;
  Sieve sieve_;
  std::vector<Nearest> nearest_;
  std::vector<int32_t> floors_;  ///< One for each query.
  View<const bool, 2> masks_;
  bool has_own_masks_ = false;
  std::vector<uint32_t> allowed_;  ///< A shared mask's bits for one tile, or empty.
  std::vector<int32_t> listed_;    ///< Allowed rows that wait for a tile to fill.
  int64_t seen_ = 0, scored_ = 0;  ///< The rows since start(), with and without those skipped.
};

}  // namespace sylvite::hamming
