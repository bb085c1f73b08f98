// What the machine can do at best, in the instruction set that sylvite uses.
#pragma once

#include <cstddef>
#include <string>

#include "benchmarks/contest.h"

namespace sylvite::benchmarks {

/// Reads this many bytes once.
Rival read_limit(size_t bytes);

/// Copies this many bytes with memcpy.
Rival copy_limit(size_t bytes, const std::string& name = "copy_limit");

/// Does this many bit products as xor, popcount and add, in registers alone.
Rival popcount_limit(double bit_products);

/// Does this many fused multiply-adds of floats, in registers alone.
Rival multiply_add_limit(double multiply_adds);

}  // namespace sylvite::benchmarks
