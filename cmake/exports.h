// Read before each source of the shared library, in which everything else is hidden. So a public
// header needs no export macro, and cannot forget one. The private class of a public one would be
// exported with it, so its definition is marked as hidden.
#pragma once

#pragma GCC visibility push(default)
#include "sylvite/sylvite.h"
#pragma GCC visibility pop
