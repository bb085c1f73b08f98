// Measures what each route gains over the one that its plan would take without it.
#pragma once

#include <ostream>
#include <string>

#include "tests/cases/case.h"

namespace sylvite::benchmarks {

/// For each route that the case takes on one thread, other than a generic one, prints
///     route NAME SECONDS SECONDS_WITHOUT SHAPE
void print_route_gains(const std::string& shape, cases::Case& operands, std::ostream& out);

}  // namespace sylvite::benchmarks
