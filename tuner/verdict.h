// The race that decides whether a search has found better parameters.
#pragma once

#include "tuner/search.h"
#include "tuner/trial_client.h"

namespace sylvite::tuner {

/// Races the leaders against the incumbent afresh, also on shapes that the search never saw.
/// Prints the times, and writes a winner into the tuning file.
void run_final(Search& search, Trial& trial, const Path& folder, const Budget& budget);

}  // namespace sylvite::tuner
