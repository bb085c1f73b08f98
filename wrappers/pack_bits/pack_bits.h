// The GPU's side of pack_bits and unpack_bits, on arrays that have been checked and are not empty.
#pragma once

#include <cstdint>

#include "runtime/call.h"
#include "sylvite/view.h"

namespace sylvite {

/// What the kernels need to know of a type to find its signs from bit patterns.
struct SignPatterns {
  uint64_t largest_positive, negative_zero;
};

/// In both, `axis` counts from the start.
void pack_bits_on_gpu(runtime::Call& call, const AnyConstView& x, const AnyView& out, int axis,
                      const SignPatterns& patterns, bool zero_is_positive);
void unpack_bits_on_gpu(runtime::Call& call, const AnyConstView& bits, const AnyView& out,
                        int axis);

}  // namespace sylvite
