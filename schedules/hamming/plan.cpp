// A search has five parts, each in a header of plan/. Teams shares it among threads. A Searcher
// takes one thread's rows a tile at a time: a TileScorer finds their distances, a Sieve picks out
// the few that may matter, and a Nearest for each query keeps the best. A short database has a way
// of its own. Pairs, and a radius search of many queries that
// can skip most rows, are a Join. That and rescoring are in plan/ too.
#include "schedules/hamming/plan.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "kernels/hamming.h"
#include "runtime/call.h"
#include "schedules/hamming/plan/estimate.h"
#include "schedules/hamming/plan/join.h"
#include "schedules/hamming/plan/search.h"
#include "schedules/hamming/plan/short_database.h"
#include "schedules/hamming/plan/teams.h"

namespace sylvite::hamming {
namespace {

bool is_short(const Search& search) {
  return ShortSearch::suits(search) && routes::hamming::short_database.is_on();
}

double nanoseconds(const Search& search) {
  return is_short(search) ? short_search_nanoseconds(search, search.queries.extent(0))
                          : search_nanoseconds(search);
}

void run_search(runtime::Call& call, const Search& search,
                const std::function<void()>& checkpoint) {
  if (is_short(search)) {
    routes::hamming::short_database.note();
    ShortSearch(search, call).run(call, checkpoint);
  } else if (search.queries.extent(0) > 0 && search.k > 0) {
    Teams(search, call).run(call, checkpoint);
  }
}

/// Whether many queries each meet few rows, within a distance that few random ones are. A Nearest
/// for each would then cost more than its distances. It sorts long results faster than a Join does.
bool has_little_for_each_query(const Join& join) {
  // The distances of random codes lie around half the depth, with half its root as deviation.
  const double depth = join.depth(), rare = depth / 2 - std::sqrt(depth);
  return !join.is_masked() && join.queries.extent(0) >= 16 && join.rows() > 0 &&
         join.rows() * join.row_bytes() <= (int64_t{1} << 15) && join.max_distance <= rare;
}

void write(const runtime::Call& call, std::span<const Neighbour> found, int32_t* distance,
           int64_t* index) {
  call.in_pieces(std::ssize(found), piece_results, [&](int64_t first, int64_t count) {
    for (const Neighbour& neighbour : found.subspan(first, count)) {
      *distance++ = neighbour.distance;
      *index++ = neighbour.row;
    }
  });
}

/// The outputs of a top k.
struct Places {
  const View<int32_t, 2>& distances;
  const View<int64_t, 2>& indices;

  /// Writes one query's neighbours, and marks the places that are left.
  void operator()(const runtime::Call& call, int64_t query,
                  std::span<const Neighbour> found) const {
    write(call, found, &distances(query, 0), &indices(query, 0));
    const int64_t filled = std::ssize(found);
    call.in_pieces(distances.extent(1) - filled, piece_results, [&](int64_t first, int64_t count) {
      std::fill_n(&distances(query, filled + first), count, no_distance);
      std::fill_n(&indices(query, filled + first), count, no_index);
    });
  }
};

}  // namespace

void run_topk(const Operands& operands, const View<int32_t, 2>& distances,
              const View<int64_t, 2>& indices, const std::function<void()>& checkpoint,
              const Context& context) {
  const auto [queries, places] = distances.extents();
  const int64_t k = std::min(places, operands.rows());
  const Places deliver{distances, indices};
  const Search search{operands, k, k, operands.depth(), nullptr, deliver};
  const double marking = static_cast<double>(queries) * static_cast<double>(places - k);
  runtime::Call call(context, marking + nanoseconds(search));
  run_search(call, search, checkpoint);
  for (int64_t query = 0; k == 0 && places > 0 && query < queries; ++query) {
    call.pass_checkpoint();
    deliver(call, query, {});
  }
}

RangeResults run_range(const Operands& operands, int32_t max_distance, int64_t max_results,
                       const Context& context) {
  const int64_t queries = operands.queries.extent(0);
  ResultLimit limit("hamming_range", max_distance, max_results);
  std::vector<std::vector<Neighbour>> lists;
  const auto keep = [&](const runtime::Call&, int64_t query, std::span<const Neighbour> found) {
    lists[query].assign(found.begin(), found.end());
  };
  const Search search{operands, operands.rows(), 1, max_distance, &limit, keep};
  runtime::Call call(context, nanoseconds(search));
  const Join join{operands, max_distance, /*is_self=*/false};
  if (const std::optional<Parts> parts = Parts::if_they_pay(call, join)) {
    return run_join(call, join, &*parts, limit);
  }
  if (has_little_for_each_query(join) && routes::hamming::joined.take()) {
    return run_join(call, join, nullptr, limit);
  }
  resize_in_pieces(call, lists, queries);
  run_search(call, search, nullptr);

  RangeResults results;
  resize_in_pieces(call, results.offsets, queries + 1);
  resize_in_pieces(call, results.distances, limit.found());
  resize_in_pieces(call, results.indices, limit.found());
  for (int64_t query = 0; query < queries; ++query) {
    call.pass_checkpoint();
    const int64_t at = results.offsets[query];
    write(call, lists[query], results.distances.data() + at, results.indices.data() + at);
    results.offsets[query + 1] = at + std::ssize(lists[query]);
  }
  return results;
}

PairResults run_pairs(const Rows& database, int32_t max_distance, int64_t max_results,
                      const Context& context) {
  const auto [rows, row_bytes] = database.extents();
  // Sorting a row by a part takes about as long as meeting this many others.
  const int64_t least_met = std::min(rows / 2, int64_t{256} * (max_distance + 1));
  runtime::Call call(context,
                     static_cast<double>(rows) * nanoseconds_per_row(least_met, row_bytes));
  if (rows < 2) {
    return {};
  }
  const Join join{{database, database}, max_distance, /*is_self=*/true};
  const std::optional<Parts> parts = Parts::if_they_pay(call, join);
  ResultLimit limit("hamming_pairs", max_distance, max_results);
  RangeResults later = run_join(call, join, parts.has_value() ? &*parts : nullptr, limit);

  PairResults results{{}, std::move(later.indices), std::move(later.distances)};
  results.first.reserve(results.second.size());
  call.in_pieces(rows, group_rows, [&](int64_t first, int64_t count) {
    for (int64_t row = first; row < first + count; ++row) {
      results.first.resize(later.offsets[row + 1], row);
    }
  });
  return results;
}

}  // namespace sylvite::hamming
