#pragma once

#include <functional>

namespace sylvite::runtime {

/// Calls `task` with each number below `count` on Halide's pool, which grows to `count` threads.
/// Unlike the bare pool, this may be used across a fork, and while the process exits.
void run_on_pool(int count, const std::function<void(int)>& task);

}  // namespace sylvite::runtime
