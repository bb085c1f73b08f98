// All pairs of rows within a distance. The generic route compares each row with every later one.
// Where it costs less, the same is done only within the buckets of each of the Parts.

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <deque>
#include <numeric>
#include <optional>
#include <span>
#include <vector>

#include "kernels/hamming.h"
#include "runtime/call.h"
#include "schedules/hamming/plan.h"
#include "schedules/hamming/plan/estimate.h"
#include "schedules/hamming/plan/parts.h"
#include "schedules/hamming/plan/scattered.h"
#include "schedules/hamming/plan/scorer.h"
#include "schedules/hamming/plan/search.h"
#include "schedules/hamming/plan/sieve.h"

namespace sylvite::hamming {
namespace {

struct Pair {
  int32_t first, second, distance;
};

/// A thread's task: each position from `first` up to `last` meets all later ones before `end`.
struct Strip {
  int32_t first, last, end;
};

/// One pass over the database.
struct Pass {
  std::span<const int32_t> rows;  ///< The row at each position. If empty, that is the position.
  const Parts* parts = nullptr;   ///< If set, only the pairs that `part` owns are kept.
  int64_t part = 0;

  [[nodiscard]] int32_t row_at(int64_t position) const {
    return rows.empty() ? static_cast<int32_t>(position) : rows[position];
  }
};

/// One thread's tiles, and the pairs that it has found.
class PairFinder {
 public:
  PairFinder(const Rows& database, Method method, int32_t max_distance)
      : database_(database),
        scorer_(database, method),
        floors_(max_strip(), scorer_.depth() - 2 * max_distance - 1) {}

  [[nodiscard]] int64_t max_strip() const { return std::max<int64_t>(scorer_.max_rows(), 256); }
  [[nodiscard]] const std::deque<Pair>& pairs() const { return pairs_; }

  void compare(runtime::Call& call, const Pass& pass, const Strip& strip, ResultLimit& limit) {
    scorer_.load_queries(database_, strip.last - strip.first,
                         [&](int64_t i) { return pass.row_at(strip.first + i); });
    for (int64_t tile = strip.first, count = 0; tile < strip.end; tile += count) {
      // Half of a tile that meets its own rows is wasted, so those are small.
      count = std::min({tile < strip.last ? 2 * group_rows : INT64_MAX, scorer_.max_rows(),
                        strip.end - tile});
      pass.rows.empty() ? scorer_.load_range(call, tile, count)
                        : scorer_.load_rows(call, pass.rows.subspan(tile, count));
      const int64_t queries = std::min<int64_t>(tile + count, strip.last) - strip.first;
      sieve_.score(call, scorer_, queries, count, [&](int64_t first, const auto& scores) {
        const int64_t before = std::ssize(pairs_);
        sieve_.sift(call, scores, scorer_.depth(), floors_.data());
        sieve_.for_each_hit([&](int64_t m, int64_t row, uint64_t bits) {
          const int64_t query = strip.first + first + m, group = tile + row;
          for (bits &= ~first_bits(query + 1 - group); bits != 0; bits &= bits - 1) {
            const int i = std::countr_zero(bits);
            keep(pass, query, group + i, distance_of(scores(m, row + i), scorer_.depth()));
          }
        });
        limit.count(std::ssize(pairs_) - before);
      });
    }
  }

 private:
  void keep(const Pass& pass, int64_t one, int64_t other, int32_t distance) {
    const int32_t a = pass.row_at(one), b = pass.row_at(other);
    if (pass.parts == nullptr || pass.parts->owns(pass.part, a, b)) {
      pairs_.push_back({std::min(a, b), std::max(a, b), distance});
    }
  }

  Rows database_;
  TileScorer scorer_;
  Sieve sieve_;
  std::vector<int32_t> floors_;
  std::deque<Pair> pairs_;
};

/// Strips that compare all the rows within each bucket. Small buckets are joined to fill a group.
std::vector<Strip> strips_of(std::span<const int32_t> ends, int64_t max_strip) {
  std::vector<Strip> strips;
  int32_t first = 0;
  for (size_t i = 0; i < ends.size(); ++i) {
    if (i + 1 < ends.size() && ends[i + 1] - first <= group_rows) {
      continue;
    }
    while (first < ends[i]) {
      const auto last = static_cast<int32_t>(std::min<int64_t>(first + max_strip, ends[i]));
      strips.push_back({first, last, ends[i]});
      first = last;
    }
  }
  return strips;
}

/// The parts, if they save time. That depends on how evenly the rows spread over their values, and
/// on how many pairs are near and so meet many times, both of which a sample shows.
std::optional<Parts> parts_that_pay(const runtime::Call& call, const Rows& database,
                                    int32_t max_distance) {
  // Costs are for one row, in units of comparing 64 bits.
  const int64_t rows = database.extent(0), count = max_distance + 1;
  const int64_t words = ceil_div(database.extent(1), 8);
  const auto per_part = static_cast<double>(thresholds::hamming::part_cost(call.isa()));
  const double sorting = static_cast<double>(count * (words + 3)) * per_part / 4;
  const double hit = per_part / 4, others = static_cast<double>(rows) / 2;
  const auto comparison = static_cast<double>(words + 1);
  if (count > 4 * database.extent(1) || sorting >= others * comparison ||
      !routes::hamming::equal_parts.is_on()) {
    return std::nullopt;
  }
  Parts parts(call, database, count);
  const int64_t samples = std::min<int64_t>(rows, 16'384);
  double saved = 0;
  for (int64_t sample = 0; sample < samples; ++sample) {
    call.pass_checkpoint();
    const auto a = static_cast<int32_t>(sample * rows / samples);
    const auto b = static_cast<int32_t>((a + 1 + scattered(sample, rows - 1)) % rows);
    double meetings = 0;
    for (int64_t part = 0; part < count; ++part) {
      meetings += parts.are_equal(part, a, b) ? 1 : 0;
    }
    saved += (1 - meetings) * (comparison + (parts.distance(a, b) <= max_distance ? hit : 0));
  }
  if (sorting >= others * saved / static_cast<double>(samples)) {
    return std::nullopt;
  }
  routes::hamming::equal_parts.note();
  return parts;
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

/// A counting sort by the first row. The runs that it leaves are short, or nearly in order.
PairResults sorted(const runtime::Call& call, std::span<const PairFinder> finders, int64_t rows,
                   int64_t count) {
  PairResults results;
  std::vector<int64_t> next;
  resize_in_pieces(call, next, count > 0 ? rows : 0);
  resize_in_pieces(call, results.first, count);
  resize_in_pieces(call, results.second, count);
  resize_in_pieces(call, results.distances, count);
  for_each_pair(call, finders, [&](const Pair& pair) { ++next[pair.first]; });
  std::exclusive_scan(next.begin(), next.end(), next.begin(), int64_t{0});
  // Until the runs are sorted, each distance rides in the low half of its second row.
  for_each_pair(call, finders, [&](const Pair& pair) {
    results.second[next[pair.first]++] = int64_t{pair.second} << 32 | pair.distance;
  });
  for (int64_t row = 0, at = 0; at < count; ++row) {
    const std::span run(results.second.begin() + at, results.second.begin() + next[row]);
    if (!run.empty()) {
      call.pass_checkpoint();
    }
    if (!std::ranges::is_sorted(run)) {
      std::ranges::stable_sort(run);
    }
    for (; at < next[row]; ++at) {
      results.first[at] = row;
      results.distances[at] = static_cast<int32_t>(results.second[at]);
      results.second[at] >>= 32;
    }
  }
  return results;
}

}  // namespace

PairResults run_pairs(const Rows& database, int32_t max_distance, int64_t max_results,
                      const Context& context) {
  const auto [rows, row_bytes] = database.extents();
  // Parts leave each row at least a group to meet.
  const int64_t least_met = std::min(rows / 2, int64_t{16} * group_rows * (max_distance + 1));
  runtime::Call call(context, static_cast<double>(rows) * nanoseconds_per_row(least_met, row_bytes));
  if (rows < 2) {
    return {};
  }
  const Method method =
      choose_method(rows, row_bytes, call.isa(), /*may_count=*/!call.has_custom_kernel());
  ResultLimit limit("hamming_pairs", max_distance, max_results);
  std::vector<PairFinder> finders;
  finders.reserve(call.threads());
  for (int thread = 0; thread < call.threads(); ++thread) {
    finders.emplace_back(database, method, max_distance);
  }
  const auto run_pass = [&](const Pass& pass, std::span<const int32_t> bucket_ends) {
    const std::vector<Strip> strips = strips_of(bucket_ends, finders.front().max_strip());
    std::atomic<size_t> next{0};
    call.for_each_task(std::ssize(finders), [&](int64_t thread, runtime::Call& serial) {
      for (size_t i = 0; (i = next++) < strips.size();) {
        finders[thread].compare(serial, pass, strips[i], limit);
      }
    });
  };

  if (const std::optional<Parts> parts = parts_that_pay(call, database, max_distance)) {
    Buckets buckets;
    for (int64_t part = 0; part < parts->count(); ++part) {
      parts->sort(call, part, buckets);
      run_pass({buckets.rows, &*parts, part}, buckets.ends);
    }
  } else {
    run_pass({}, std::array{static_cast<int32_t>(rows)});
  }
  return sorted(call, finders, rows, limit.found());
}

}  // namespace sylvite::hamming
