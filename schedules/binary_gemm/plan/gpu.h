// What the plan of the XNOR GEMM on a GPU shares with PackedWeights and with its tensor-core stage.
#pragma once

#include <cstdint>

#include "runtime/call.h"
#include "sylvite/binary_gemm.h"

namespace sylvite {

/// Writes `b` as [N, L] rows with zero spare bits.
void copy_rows_on_gpu(runtime::Call& call, const Weights& b, int64_t depth,
                      const View<uint32_t, 2>& out);

/// Whether this build has a tensor-core kernel that the device can run.
bool has_tensor_cores(const runtime::cuda::Device& device);

}  // namespace sylvite
