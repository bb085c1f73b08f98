// The patch operators on a CUDA device, for checked arguments and an output that is not empty.
#pragma once

#include <array>
#include <cstdint>

#include "runtime/call.h"
#include "schedules/patches/plan/geometry.h"
#include "sylvite/type.h"

namespace sylvite::patches {

/// The geometry counts bytes.
void gather_on_gpu(runtime::Call& call, const Geometry& g, const void* image, void* patches,
                   const std::array<uint8_t, 16>& fill);

/// The geometry counts `part`s: elements, or the halves of complex ones. Each has `result_bytes` in
/// the image. For `flip`, see IntegerTerm in generators/patches/kernels.h.
void fold_on_gpu(runtime::Call& call, Geometry g, Type part, const void* patches, void* image,
                 size_t result_bytes, bool average, uint64_t flip);

}  // namespace sylvite::patches
