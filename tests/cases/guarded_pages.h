// Memory with an unmapped page on each side.
#pragma once

#include <cstddef>
#include <span>

namespace sylvite::cases {

/// The fewest whole pages that hold `bytes`. They may hold anything.
std::span<std::byte> take_guarded_pages(size_t bytes);
void give_back(std::span<std::byte> pages);

}  // namespace sylvite::cases
