// The parameters in docs/adding-an-operator.md.

#include "schedules/tunable.h"

namespace sylvite {
#include "adding-an-operator_4.inc"
}  // namespace sylvite
