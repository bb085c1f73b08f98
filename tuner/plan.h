// From the command line to the searches that it asks for.
#pragma once

#include <cstdint>
#include <vector>

#include "tuner/options.h"
#include "tuner/search.h"

namespace sylvite::tuner {

/// Creates and locks the folder of programs, objects and searches.
Path open_folder(const Options& options);

/// Copies the programs into a bundle.
void fill_bundle(const Path& folder, const Table& table);
/// How many more bytes of candidates a bundle may take.
uintmax_t room_in_bundle(const Path& folder);

/// New or resumed, with those that have had the least time first.
std::vector<Search> plan_searches(const Options& options, const Table& table, const Path& folder);

/// For `measure`, which has no kernel table.
std::vector<Search> built_searches(const Options& options, const Path& folder);

}  // namespace sylvite::tuner
