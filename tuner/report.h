// What the tuner prints.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tuner/search.h"

namespace sylvite::tuner {

/// For example "1.25x".
std::string format_ratio(double ratio);
/// Microseconds, or "-" for none.
std::string format_time(std::optional<double> seconds);

/// The first column is aligned left, and the others right.
void print_table(const std::vector<Words>& rows);
void print_progress(Search& search, const Budget& budget);

}  // namespace sylvite::tuner
