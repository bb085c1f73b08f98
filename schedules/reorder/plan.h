// The permutation itself, for operators that have checked their own arguments.
#pragma once

#include "runtime/call.h"
#include "sylvite/view.h"

namespace sylvite {

/// As permute, on arrays that are not empty. Each of `axes` counts from the start.
void permute_unchecked(runtime::Call& call, const AnyConstView& x, const AnyView& out,
                       const Shape& axes);

/// What permute_unchecked does for a call on a GPU.
void permute_on_gpu(runtime::Call& call, const AnyConstView& x, const AnyView& out,
                    const Shape& axes);

}  // namespace sylvite
