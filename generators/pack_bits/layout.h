// What the kernel that decodes rows and its plan agree on.
#pragma once

namespace sylvite {

/// A row of up to this many values that ends in a partial word is decoded to the stack and then
/// copied. The plan decodes the partial word of a longer one by itself.
inline constexpr int longest_copied_row = 512;

}  // namespace sylvite
