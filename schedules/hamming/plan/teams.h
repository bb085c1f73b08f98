// Shares a search among threads, and merges what they find.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <functional>
#include <iterator>
#include <span>
#include <vector>

#include "kernels/hamming.h"
#include "runtime/call.h"
#include "schedules/hamming/plan/estimate.h"
#include "schedules/hamming/plan/scattered.h"
#include "schedules/hamming/plan/searcher.h"

namespace sylvite::hamming {

/// Queries go through the database in blocks. Threads take different blocks while there are enough
/// queries, since that needs no merging; otherwise a team of them shares the rows for one block.
class Teams {
 public:
  Teams(const Search& search, const runtime::Call& call) : search_(search) {
    const int64_t count = search.queries.extent(0), threads = call.threads();
    const bool one_by_one = are_better_alone(search) && routes::hamming::one_by_one.take();
    // As many teams as divide the threads evenly.
    teams_ = std::clamp<int64_t>(one_by_one ? count : count / least_block(search), 1, threads);
    while (threads % teams_ > threads / 8) {
      --teams_;
    }
    members_ = threads / teams_;
    const int64_t query_bytes = Nearest::bytes(search);
    // A block must repay reading the database, which a short one soon does.
    const int64_t wanted = std::min(std::max<int64_t>(search.rows(), 64),
                                    thresholds::hamming::block_queries(call.isa()));
    const int64_t most =
        std::clamp<int64_t>(candidate_bytes / query_bytes, 1, one_by_one ? 1 : wanted);
    block_ = ceil_div(count, round_up(ceil_div(count, most), teams_));
    // A custom kernel for the XNOR GEMM serves a search too.
    const Method method = choose_method(block_, search.row_bytes(), call.isa(),
                                        /*may_count=*/!call.has_custom_kernel());
    searchers_.reserve(teams_ * members_);
    for (int64_t i = 0; i < teams_ * members_; ++i) {
      searchers_.emplace_back(search, method);
    }
  }

  void run(runtime::Call& call, const std::function<void()>& checkpoint) {
    // Threads meet after each round, so that the checkpoint needs no help from any of them.
    const double row_time = nanoseconds_per_row(block_, search_.row_bytes());
    const int64_t claim = round_up(static_cast<int64_t>(claim_nanoseconds / row_time) + 1,
                                   searchers_.front().max_tile_rows());
    const int64_t round =
        claim * members_ *
        (static_cast<int64_t>(round_nanoseconds / (row_time * static_cast<double>(claim))) + 1);
    const int64_t rows = search_.rows(), count = search_.queries.extent(0);
    std::vector<std::atomic<int64_t>> next_rows(teams_);

    for (int64_t query = 0; query < count; query += teams_ * block_) {
      const int64_t teams = std::min(teams_, ceil_div(count - query, block_));
      for (int64_t first = 0; first < rows; first += round) {
        if (checkpoint && (query > 0 || first > 0)) {
          checkpoint();
        }
        const int64_t end = std::min(first + round, rows);
        std::ranges::fill(next_rows, first);
        call.for_each_task(teams * members_, [&](int64_t task, runtime::Call& serial) {
          const int64_t team = task / members_;
          Searcher& searcher = searchers_[task];
          if (first == 0) {
            searcher.start(query + team * block_, block_size(query, team));
          }
          const int64_t step = members_ == 1 ? round : claim;
          for (int64_t row = 0; (row = next_rows[team].fetch_add(step)) < end;) {
            searcher.search(serial, row, std::min(row + step, end));
          }
        });
      }
      // One query alone is finished without waking anyone.
      call.for_each_task(block_ == 1 && teams == 1 ? 1 : teams * members_,
                         [&](int64_t task, runtime::Call& serial) {
                           finish(serial, query, task / members_, task % members_);
                         });
    }
  }

 private:
  /// The most memory for the candidates of a block of several queries.
  static constexpr int64_t candidate_bytes = int64_t{8} << 20;
  /// A member of a team claims rows for about this long at a time.
  static constexpr double claim_nanoseconds = 10'000;

  /// The fewest queries that are worth a team. Another team reads all the rows again, whereas
  /// another member selects k rows for each query again.
  static int64_t least_block(const Search& search) {
    return std::clamp<int64_t>(search.rows() / (32 * search.expected_k), 4, 128);
  }

  /// Whether a sample of the queries' own masks allows so few rows that each query had better skip
  /// the others than share a pass.
  static bool are_better_alone(const Search& search) {
    const int64_t queries = search.queries.extent(0), rows = search.rows();
    if (search.masks.stride(0) == 0 || queries == 1 || rows < 4096) {
      return false;
    }
    const double share = allowed_share(search);
    return static_cast<double>(queries) * masked_nanoseconds_per_row(share, search.row_bytes()) <
           nanoseconds_per_row(queries, search.row_bytes());
  }

  [[nodiscard]] int64_t block_size(int64_t first_query, int64_t team) const {
    return std::min(block_, search_.queries.extent(0) - first_query - team * block_);
  }

  /// Merges and delivers one member's share of its team's queries.
  void finish(const runtime::Call& call, int64_t first_query, int64_t team, int64_t member) {
    std::vector<Neighbour> best, own, merged;
    for (int64_t m = member; m < block_size(first_query, team); m += members_) {
      searchers_[team * members_].nearest(m).finish(call, best);
      for (int64_t other = 1; other < members_; ++other) {
        searchers_[team * members_ + other].nearest(m).finish(call, own);
        merged.resize(best.size() + own.size());
        std::ranges::merge(best, own, merged.begin());
        merged.resize(std::min<size_t>(merged.size(), search_.k));
        best.swap(merged);
      }
      search_.deliver(call, first_query + team * block_ + m, best);
    }
  }

  const Search& search_;
  int64_t teams_, members_, block_;
  std::vector<Searcher> searchers_;
};

}  // namespace sylvite::hamming
