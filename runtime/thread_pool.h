#pragma once

#include <functional>

namespace sylvite::runtime {

/// Calls `task` with each number below `count` on Halide's pool, which grows to `count` threads.
/// Unlike the bare pool, this may be used across a fork, and while the process exits.
void run_on_pool(int count, const std::function<void(int)>& task);

/// Whether this is one of the pool's threads, and has no loop of its own to go back to. A thread
/// that waits for its own loop may be given a task of any other.
bool is_spare_thread();

/// Notes a call that could use the pool. Returns whether the pool has started, and the last such
/// call was recent and came from this thread too, as between the layers of a network. In such a run
/// of calls the pool's threads have no time to fall asleep, and no other caller needs their cores.
bool note_call_for_pool();

}  // namespace sylvite::runtime
