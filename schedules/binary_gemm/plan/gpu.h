// The XNOR GEMM on a GPU. All arguments have been checked.
#pragma once

#include <cstdint>
#include <memory>

#include "runtime/call.h"
#include "sylvite/binary_gemm.h"

namespace sylvite {

struct GpuProduct {
  runtime::Call& call;
  const Words& a;
  const Weights& b;
  int64_t depth;

  void into(const View<int32_t, 2>& out) const;
  void into(const View<float, 2>& out, const FloatOutput& options) const;
  void into(const View<int16_t, 2>& out, const View<const float, 1>& row_scale) const;
};

/// Writes `b` as [N, L] rows with zero spare bits.
void copy_rows_on_gpu(runtime::Call& call, const Weights& b, int64_t depth,
                      const View<uint32_t, 2>& out);

/// Whether this build has a tensor-core kernel that the device can run.
bool has_tensor_cores(const runtime::cuda::Device& device);

}  // namespace sylvite
