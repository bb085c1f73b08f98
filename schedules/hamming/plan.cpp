// A search has four parts, each in a header of plan/. Teams shares it among threads. A Searcher
// takes one thread's rows a tile at a time: a TileScorer finds their distances, and a Nearest for
// each query keeps the best. A short database has a way of its own.
#include "schedules/hamming/plan.h"

#include "kernels/hamming.h"
#include "runtime/call.h"
#include "schedules/hamming/plan/estimate.h"
#include "schedules/hamming/plan/short_database.h"
#include "schedules/hamming/plan/teams.h"

namespace sylvite::hamming {

void run_search(const Search& search, const std::function<void()>& checkpoint,
                const Context& context) {
  const int64_t queries = search.queries.extent(0);
  const bool is_short = ShortSearch::suits(search) && routes::hamming::short_database.take();
  const double marking =
      static_cast<double>(queries) * static_cast<double>(search.distances.extent(1) - search.k);
  runtime::Call call(context, marking + (is_short ? short_search_nanoseconds(search, queries)
                                                  : search_nanoseconds(search)));
  if (is_short) {
    ShortSearch(search, call).run(call, checkpoint);
  } else if (queries > 0 && search.k > 0) {
    Teams(search, call).run(call, checkpoint);
  } else if (search.distances.extent(1) > 0) {
    for (int64_t query = 0; query < queries; ++query) {
      call.pass_checkpoint();
      write_results(call, search, query, {});
    }
  }
}

}  // namespace sylvite::hamming
