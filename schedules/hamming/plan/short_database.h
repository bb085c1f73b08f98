// Many queries against a short database, such as the codes of a few classes. Selecting for each
// query in turn would cost far more than the distances. So the two swap roles: the queries fill the
// vectors, and a kernel sorts all the rows for them.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <span>

#include "kernels/hamming.h"
#include "runtime/call.h"
#include "schedules/hamming/plan/estimate.h"
#include "schedules/hamming/plan/scorer.h"
#include "schedules/hamming/plan/search.h"
#include "schedules/plan/scratch.h"

namespace sylvite::hamming {

class ShortSearch {
 public:
  static bool suits(const Search& search) {
    return !search.is_masked() && search.k > 0 && search.rows() <= group_rows &&
           search.queries.extent(0) >= std::clamp<int64_t>(search.rows(), 3, placed_queries);
  }

  ShortSearch(const Search& search, const runtime::Call& call)
      : search_(search),
        method_(choose_method(search.rows(), search.row_bytes(), call.isa(), /*may_count=*/false)) {
  }

  void run(runtime::Call& call, const std::function<void()>& checkpoint) const {
    const int64_t count = search_.queries.extent(0), tasks = ceil_div(count, task_queries);
    const double task_time = short_search_nanoseconds(search_, task_queries);
    const int64_t round =
        call.threads() * (static_cast<int64_t>(round_nanoseconds / task_time) + 1);
    for (int64_t done = 0; done < tasks; done += round) {
      if (checkpoint && done > 0) {
        checkpoint();
      }
      call.for_each_task(std::min(round, tasks - done), [&](int64_t task, runtime::Call& serial) {
        const int64_t first = (done + task) * task_queries;
        answer(serial, first, std::min(first + task_queries, count));
      });
    }
  }

 private:
  static constexpr int64_t task_queries = 256, tile_queries = 2 * group_rows;
  /// A query reads down a column, which a power of two would keep to a few sets of the cache.
  static constexpr int64_t pitch = tile_queries + placed_queries;

  void answer(runtime::Call& call, int64_t first, int64_t end) const {
    const int64_t rows = search_.rows();
    const int32_t depth = search_.depth();
    TileScorer scorer(search_.queries, method_);
    scorer.load_queries(search_.database);
    Scratch<int32_t> memory(2 * rows * pitch);
    int32_t* const dot_memory = memory.data();
    int32_t* const place_memory = dot_memory + rows * pitch;
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): only what is written is read.
    std::array<Neighbour, group_rows> sorted;

    for (int64_t count = 0; first < end; first += count) {
      count = std::min({tile_queries, scorer.max_rows(), end - first});
      const View<int32_t, 2> dots(dot_memory, {rows, round_up(count, group_rows)}, {pitch, 1});
      const View<int32_t, 2> places(place_memory, {rows, round_up(count, placed_queries)},
                                    {pitch, 1});
      scorer.load_range(call, first, count);
      scorer.multiply(call, 0, dots);
      call.run(kernels::hamming_places, runtime::ShapeClass::general, dots, places);
      int64_t delivered = 0;
      for (int64_t query = 0; query < count; ++query) {
        for (int32_t row = 0; row < rows; ++row) {
          sorted[places(row, query)] = {(depth - dots(row, query)) >> 1, row};
        }
        int64_t found = search_.k;
        while (found > 0 && sorted[found - 1].distance > search_.max_distance) {
          --found;
        }
        search_.deliver(call, first + query, std::span(sorted).first(found));
        delivered += found;
      }
      search_.count(delivered);
    }
  }

  const Search& search_;
  Method method_;
};

}  // namespace sylvite::hamming
