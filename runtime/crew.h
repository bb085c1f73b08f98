// Keeps some of the pool's threads awake through a run of short loops, such as a network's layers.
// Otherwise they fall asleep in each serial stretch, and wake too late for the next loop.
#pragma once

#include <functional>

namespace sylvite::runtime {

/// Calls `body` on this thread, while up to `threads` - 1 others stand by for its loops.
void with_crew(int threads, const std::function<void()>& body);

/// As run_on_pool, if this thread has an idle crew of that size. Returns whether it ran.
bool run_on_crew(int count, const std::function<void(int)>& task);

}  // namespace sylvite::runtime
