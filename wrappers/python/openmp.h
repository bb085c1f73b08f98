// Runs calls on the threads of another library's OpenMP team. Those threads spin for a while after
// each of that library's operators, and threads of our own would compete with them for the cores.
#pragma once

#include "sylvite/context.h"

namespace sylvite::python {

/// The context of this thread's calls on host arrays.
Context host_context(Checkpoint* checkpoint);

}  // namespace sylvite::python
