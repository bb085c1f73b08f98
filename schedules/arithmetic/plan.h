// Runs arithmetic on checked arrays whose channels are dense, and which `out` does not overlap.
// They may be empty. Nothing here allocates.
#pragma once

#include <cstdint>

#include "sylvite/context.h"
#include "sylvite/network.h"
#include "sylvite/view.h"

namespace sylvite::arithmetic {

enum class Combination : uint8_t { add, subtract, multiply, divide, maximum, minimum };

/// Each extent of `a` and of `b` is 1 or that of `out`.
void combine(Combination combination, const FloatImages& a, const FloatImages& b,
             const View<float, 4>& out, const Context& context);

void apply(Function function, const FloatImages& x, const View<float, 4>& out,
           const Context& context);

/// The exponent is finite.
void power(const FloatImages& x, float exponent, const View<float, 4>& out, const Context& context);

/// Each column of `out` stands for an equal run of the columns of `x`.
void reduce(Reduction reduction, const FloatRows& x, const View<float, 2>& out,
            const Context& context);

/// Floats hold every index below this.
inline constexpr int64_t max_ranked_columns = int64_t{1} << 24;

struct Ranking {
  bool largest = true;
  bool gives_indices = false;
};

/// As many of the best of each row as `out` has columns, best first and ties by lowest index. A NaN
/// is greater than any number.
void top_k(const FloatRows& x, Ranking ranking, const View<float, 2>& out, const Context& context);

}  // namespace sylvite::arithmetic
