#pragma once

#include <functional>

#include "schedules/quaternion/plan.h"

namespace sylvite::quaternion {

using DirectRoutes = std::function<void(Call&, const Problem&)>;

/// Does a call on the CPU with double sums, if minimal filtering would be quicker, and says whether
/// it did. Results that this could get wrong are computed `directly`. No array is empty.
bool try_winograd(Call& call, const Problem& problem, const DirectRoutes& directly);

}  // namespace sylvite::quaternion
