#include "schedules/hamming/plan/join.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <deque>
#include <numeric>
#include <span>
#include <vector>

#include "schedules/hamming/plan/pair_finder.h"

namespace sylvite::hamming {
namespace {

/// Threads sort by different parts, but only this many, since each order takes memory.
constexpr int64_t max_orders = 4;

/// Small buckets share a strip, to fill a group.
std::vector<Strip> strips_of(const Pass& pass, bool is_self) {
  std::vector<Strip> strips;
  const std::span<const int32_t> query_ends = pass.queries.ends, row_ends = pass.rows.ends;
  int32_t query = 0, row = 0;
  for (size_t i = 0; i < row_ends.size(); ++i) {
    if (query < query_ends[i] && i + 1 < row_ends.size() && row_ends[i + 1] - row <= group_rows) {
      continue;
    }
    while (query < query_ends[i]) {
      const auto end = static_cast<int32_t>(
          std::min<int64_t>(query + PairFinder::max_strip_queries, query_ends[i]));
      strips.push_back({query, end, is_self ? query : row, row_ends[i]});
      query = end;
    }
    row = row_ends[i];
  }
  return strips;
}

void run_pass(runtime::Call& call, std::span<PairFinder> finders, const Pass& pass, bool is_self,
              ResultLimit& limit) {
  const std::vector<Strip> strips = strips_of(pass, is_self);
  // Many strips are too short for threads to take turns at one counter.
  const size_t claim = 1 + strips.size() / (256 * finders.size());
  std::atomic<size_t> next{0};
  call.for_each_task(std::ssize(finders), [&](int64_t thread, runtime::Call& serial) {
    for (size_t first = 0; (first = next.fetch_add(claim)) < strips.size();) {
      for (size_t i = first; i < std::min(first + claim, strips.size()); ++i) {
        finders[thread].compare(serial, pass, strips[i], limit);
      }
    }
  });
}

void run_parts(runtime::Call& call, std::span<PairFinder> finders, const Join& join,
               const Parts& parts, ResultLimit& limit) {
  const int64_t orders = std::min(std::ssize(finders), max_orders);
  std::vector<Buckets> queries(orders), rows(orders);
  for (int64_t first = 0; first < parts.count(); first += orders) {
    const int64_t count = std::min(orders, parts.count() - first);
    call.for_each_task(count, [&](int64_t i, const runtime::Call& serial) {
      parts.sort(serial, first + i, join.database, rows[i]);
      if (!join.is_self) {
        parts.sort(serial, first + i, join.queries, queries[i]);
      }
    });
    for (int64_t i = 0; i < count; ++i) {
      run_pass(call, finders, {join.is_self ? rows[i] : queries[i], rows[i], &parts, first + i},
               join.is_self, limit);
    }
  }
}

template <class Body>
void for_each_pair(const runtime::Call& call, std::span<const PairFinder> finders,
                   const Body& body) {
  for (const PairFinder& finder : finders) {
    const std::deque<Pair>& pairs = finder.pairs();
    call.in_pieces(std::ssize(pairs), piece_results, [&](int64_t first, int64_t count) {
      std::for_each_n(pairs.begin() + first, count, body);
    });
  }
}

/// A counting sort by query. The runs that it leaves are mostly short, or in order.
RangeResults sorted(const runtime::Call& call, std::span<const PairFinder> finders,
                    const Join& join, int64_t count) {
  RangeResults results;
  auto& [offsets, distances, indices] = results;
  resize_in_pieces(call, offsets, join.queries.extent(0) + 1);
  resize_in_pieces(call, distances, count);
  resize_in_pieces(call, indices, count);
  const std::span next = std::span(offsets).subspan(1);  // Each ends at the next query's start.
  for_each_pair(call, finders, [&](const Pair& pair) { ++next[pair.query]; });
  std::exclusive_scan(next.begin(), next.end(), next.begin(), int64_t{0});
  // Until the runs are sorted, an index holds both row and distance, with the leading one on top.
  const int row_shift = join.is_self ? 32 : 0, distance_shift = 32 - row_shift;
  for_each_pair(call, finders, [&](const Pair& pair) {
    results.indices[next[pair.query]++] = int64_t{pair.row} << row_shift | int64_t{pair.distance}
                                                                               << distance_shift;
  });
  for (int64_t query = 0, at = 0; at < count; ++query) {
    const std::span run(indices.begin() + at, indices.begin() + next[query]);
    if (run.size() > group_rows) {
      call.pass_checkpoint();
    }
    if (!std::ranges::is_sorted(run)) {
      std::ranges::sort(run);
    }
    for (; at < next[query]; ++at) {
      distances[at] = static_cast<int32_t>(indices[at] >> distance_shift);
      indices[at] = static_cast<int32_t>(indices[at] >> row_shift);
    }
  }
  return results;
}

}  // namespace

RangeResults run_join(runtime::Call& call, const Join& join, const Parts* parts,
                      ResultLimit& limit) {
  const auto queries = static_cast<int32_t>(join.queries.extent(0));
  const Method method =
      choose_method(queries, join.row_bytes(), call.isa(), /*may_count=*/!call.has_custom_kernel());
  std::vector<PairFinder> finders;
  finders.reserve(call.threads());
  for (int thread = 0; thread < call.threads(); ++thread) {
    finders.emplace_back(join, method);
  }
  if (parts != nullptr) {
    run_parts(call, finders, join, *parts, limit);
  } else {
    const Buckets all_queries{{}, {queries}}, all_rows{{}, {static_cast<int32_t>(join.rows())}};
    run_pass(call, finders, {all_queries, all_rows}, join.is_self, limit);
  }
  return sorted(call, finders, join, limit.found());
}

}  // namespace sylvite::hamming
