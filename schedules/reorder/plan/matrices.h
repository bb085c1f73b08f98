// The routes for a copy whose runs are aligned words, and whose first loop is dense in the output.
#pragma once

#include <cstdint>

#include "runtime/call.h"
#include "schedules/reorder/plan/blocks.h"

namespace sylvite::reordering {

/// The kernel that suits the matrices of two loops: x, the first, and y, which is dense in the
/// input.
enum class Form : uint8_t {
  none,       ///< There is no such y, or a side is too short for a tile.
  matrix,     ///< Both sides fill a tile.
  to_pixels,  ///< x counts the channels of dense pixels.
  to_planes,  ///< y counts the channels of dense pixels.
};

/// Loop y is copy.outer[y_index], if there are that many. No form is chosen whose route is off.
Form form_of(const Copy& copy, int y_index);

/// For any form but none.
void transpose_matrices(runtime::Call& call, Copy& copy, int y_index, Form form);

/// Whether transpose_listed can do the copy, and is faster than the route for this form.
bool suits_lists(const Copy& copy, int y_index, Form form, Isa isa);

/// Makes each side of the matrices from several short loops.
void transpose_listed(runtime::Call& call, Copy& copy);

}  // namespace sylvite::reordering
