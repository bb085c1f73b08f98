// image_to_tensor on arguments that have been checked.
#pragma once

#include <cstdint>

#include "runtime/call.h"
#include "sylvite/image_to_tensor.h"
#include "sylvite/view.h"

namespace sylvite {

/// Both views are [N, H, W, C], whatever their order in memory, and are not empty.
void image_to_tensor_unchecked(runtime::Call& call, const View<const uint8_t, 4>& image,
                               const View<float, 4>& out, const ImageOptions& options);

/// What image_to_tensor_unchecked does for a call on a GPU.
void image_to_tensor_on_gpu(runtime::Call& call, const View<const uint8_t, 4>& image,
                            const View<float, 4>& out, const ImageOptions& options);

}  // namespace sylvite
