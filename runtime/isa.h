// Which instruction sets this build, this CPU and the environment allow.
#pragma once

#include <string_view>

#include "sylvite/context.h"

namespace sylvite::runtime {

/// Whether this CPU and its operating system can run the kernels of `isa`.
bool cpu_supports(Isa isa);

/// The best set that is built, supported and allowed by SYLVITE_MAX_ISA.
Isa default_isa();

/// The best built set that both `isa` and `limit` include.
Isa lower_isa(Isa isa, Isa limit);

/// Reads a value of SYLVITE_MAX_ISA.
Isa parse_max_isa(std::string_view text);

}  // namespace sylvite::runtime
