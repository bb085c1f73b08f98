// What schedules and wrappers assume of a CPU's caches.
#pragma once

namespace sylvite {

inline constexpr int line_bytes = 64;

}  // namespace sylvite
