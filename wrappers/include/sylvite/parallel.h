// The threads of a context, for work that is made of many small calls.
#pragma once

#include <cstdint>
#include <functional>

#include "sylvite/context.h"

namespace sylvite {

/// Calls `task(index, serial)` for each index below `count`, in any order, on the threads of a CPU
/// context. `serial` is that context with one thread. If a task throws, those that have not started
/// are dropped, and the first exception reaches the caller.
void parallel_for(int64_t count, const std::function<void(int64_t, const Context&)>& task,
                  const Context& context = {});

}  // namespace sylvite
