#pragma once

#include "runtime/call.h"
#include "schedules/pool/plan/routes.h"

namespace sylvite::pooling {

/// Pools on a CUDA device. The axes of the job's views are in NHWC order whatever their strides,
/// and its output is not empty.
void pool_on_gpu(runtime::Call& call, const Job& job, const Arithmetic& a);

}  // namespace sylvite::pooling
