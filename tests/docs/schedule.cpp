// The parameters in docs/adding-an-operator.md.

#include "schedules/tunable.h"

namespace sylvite {
#include "adding-an-operator_9.inc"
}  // namespace sylvite
