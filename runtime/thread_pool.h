#pragma once

#include <functional>

namespace sylvite::runtime {

/// Calls `task` with each number below `count` on Halide's pool, which grows to `count` threads.
/// Unlike the bare pool, this may be used across a fork, and while the process exits.
void run_on_pool(int count, const std::function<void(int)>& task);

/// Notes a call that could use the pool. Returns whether the pool has threads and the calling thread
/// made another such call just before, as it does between the layers of a network. In such a run of
/// calls the threads have no time to fall asleep, so they take on work sooner.
bool note_call_for_pool();

}  // namespace sylvite::runtime
