// The rule of the layers that combine two values, element by element.
#pragma once

#include "network/rule.h"
#include "schedules/arithmetic/plan.h"

namespace sylvite::network {

using arithmetic::Combination;

/// For two images or two vectors. An extent of 1 is repeated to fit the other's.
Rule combining(Combination combination);

}  // namespace sylvite::network
