// The comparison with Halide's autoschedulers.
#pragma once

#include <vector>

#include "tuner/builder.h"
#include "tuner/search.h"
#include "tuner/trial_client.h"

namespace sylvite::tuner {

/// Races the incumbent against what Halide's autoschedulers make for each search shape. Returns
/// its speed-up over the better of them, for each shape on which one worked.
std::vector<double> race_baselines(Search& search, Trial& trial, const Builder& builder,
                                   const Path& folder);

}  // namespace sylvite::tuner
