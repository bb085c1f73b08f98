// What PackedWeights and the XNOR GEMM both check.
#pragma once

#include <cstdint>

#include "sylvite/binary_gemm.h"
#include "wrappers/checks.h"

namespace sylvite {

/// Checks the depth, and that `b` has the words for it.
void check_weights_shape(const Checks& checks, const Weights& b, int64_t depth);

}  // namespace sylvite
