// The patch operators, for arguments that have been checked.
#pragma once

#include <array>
#include <cstdint>

#include "runtime/call.h"
#include "schedules/patches/plan/form.h"
#include "schedules/patches/plan/geometry.h"
#include "sylvite/patches.h"

namespace sylvite::patches {

/// `fill` is sixteen bytes of elements.
void unfold(const Context& context, const AnyConstView& image, const AnyView& out,
            const Window& window, Form form, const std::array<uint8_t, 16>& fill);

void fold(const Context& context, const AnyConstView& patches, const AnyView& out,
          const Window& window, Form form, Reduce reduce);

void unfold(const Context& context, const AnyConstView& volume, const AnyView& out,
            const Window3d& window, Form form, const std::array<uint8_t, 16>& fill);

void fold(const Context& context, const AnyConstView& patches, const AnyView& out,
          const Window3d& window, Form form, Reduce reduce);

/// What those do for a call on a GPU.
void unfold_on_gpu(runtime::Call& call, const Unfolding& job);
void fold_on_gpu(runtime::Call& call, const Folding& job);

}  // namespace sylvite::patches
