// Gives each tensor its place in a workspace, which it shares with those that live at other times.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "network/bands.h"
#include "network/lowering.h"
#include "network/tensors.h"

namespace sylvite::network {

struct Placement {
  std::vector<Slot> slots;
  int64_t bytes = 0;
};

/// For chunks of this many samples. The first `inputs` tensors are never written over.
Placement place(const Lowered& lowered, std::span<const Chain> chains, int inputs, int64_t samples);

}  // namespace sylvite::network
