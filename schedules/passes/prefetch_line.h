#pragma once

#include <Halide.h>

#include <cstdint>

namespace sylvite {

/// The values are LLVM's degrees of locality.
enum class CacheLevel : uint8_t { l2 = 2, l1 = 3 };

/// For lowering passes. Halide's Call::prefetch is non-temporal: its lines leave the L1 cache
/// without entering the L2.
inline Halide::Expr prefetch_line(const Halide::Expr& address, CacheLevel level) {
  using Halide::Internal::Call;
  constexpr int for_reading = 0, of_data = 1;
  const Halide::Expr line = reinterpret(Halide::Handle(), address);
  return Call::make(Halide::Int(32), "llvm.prefetch.p0",
                    {line, for_reading, static_cast<int>(level), of_data}, Call::Extern);
}

}  // namespace sylvite
