// All pairs of a query and a row within a distance. The generic route compares each with each.
// Where it costs less, the same is done only within the buckets of each of the Parts.
#pragma once

#include "runtime/call.h"
#include "schedules/hamming/plan/parts.h"
#include "schedules/hamming/plan/search.h"
#include "sylvite/hamming.h"

namespace sylvite::hamming {

/// `parts` may be null. Each query's results are in order of row in a self join, and otherwise of
/// distance and then row.
RangeResults run_join(runtime::Call& call, const Join& join, const Parts* parts,
                      ResultLimit& limit);

}  // namespace sylvite::hamming
