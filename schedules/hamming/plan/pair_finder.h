// One thread's part of a join: some queries against some rows, both in the order of their buckets.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "runtime/call.h"
#include "schedules/hamming/plan/parts.h"
#include "schedules/hamming/plan/scorer.h"
#include "schedules/hamming/plan/search.h"
#include "schedules/hamming/plan/sieve.h"

namespace sylvite::hamming {

struct Pair {
  int32_t query, row, distance;
};

/// One pass over a join, in which the queries and the rows of equal buckets meet.
struct Pass {
  const Buckets &queries, &rows;
  const Parts* parts = nullptr;  ///< If set, only the pairs that `part` owns are kept.
  int64_t part = 0;
};

/// A thread's task: the queries at one range of positions meet the rows at another.
struct Strip {
  int32_t first_query, query_end, first_row, row_end;
};

class PairFinder {
 public:
  static constexpr int64_t max_strip_queries = 512;

  PairFinder(const Join& join, Method method)
      : join_(join),
        scorer_(join.database, method),
        floors_(max_strip_queries, join.depth() - 2 * join.max_distance - 1) {}

  [[nodiscard]] const std::deque<Pair>& pairs() const { return pairs_; }

  void compare(runtime::Call& call, const Pass& pass, const Strip& strip, ResultLimit& limit) {
    scorer_.load_queries(join_.queries, strip.query_end - strip.first_query,
                         [&](int64_t i) { return pass.queries.row_at(strip.first_query + i); });
    for (int64_t tile = strip.first_row, count = 0; tile < strip.row_end; tile += count) {
      int64_t query_end = strip.query_end;
      count = std::min(scorer_.max_rows(), strip.row_end - tile);
      if (join_.is_self && tile < query_end) {
        // Half of a tile that meets its own rows is wasted, so those are small.
        count = std::min<int64_t>(count, 2 * group_rows);
        query_end = std::min(query_end, tile + count);
      }
      pass.rows.rows.empty()
          ? scorer_.load_range(call, tile, count)
          : scorer_.load_rows(call, std::span(pass.rows.rows).subspan(tile, count));
      const auto keep_hits = [&](int64_t first, const auto& scores) {
        const int64_t before = std::ssize(pairs_);
        sieve_.sift(call, scores, join_.depth(), floors_.data());
        for (auto [m, row, bits] : sieve_.hits()) {
          const int64_t query = strip.first_query + first + m, group = tile + row;
          bits &= join_.is_self ? ~first_bits(query + 1 - group) : UINT64_MAX;
          for (; bits != 0; bits &= bits - 1) {
            const int i = std::countr_zero(bits);
            keep(pass, {pass.queries.row_at(query), pass.rows.row_at(group + i),
                        distance_of(scores(m, row + i), join_.depth())});
          }
        }
        limit.count(std::ssize(pairs_) - before);
      };
      sieve_.score(call, scorer_, query_end - strip.first_query, count, keep_hits);
    }
  }

 private:
  void keep(const Pass& pass, const Pair& pair) {
    if ((pass.parts == nullptr || pass.parts->owns(pass.part, pair.query, pair.row)) &&
        (!join_.is_masked() || join_.allows(pair.query, pair.row))) {
      pairs_.push_back(pair);
    }
  }

  const Join& join_;
  TileScorer scorer_;
  Sieve sieve_;
  std::vector<int32_t> floors_;
  std::deque<Pair> pairs_;  ///< Unlike a vector, it grows without a copy.
};

}  // namespace sylvite::hamming
