// Fused multiply-adds of floats in registers alone, which the C++ and Python contests share.
#pragma once

#include <immintrin.h>

#include <array>
#include <cstdint>

namespace sylvite::benchmarks {

// Enough sums to hide the latency of each.
constexpr int peak_sums = 12;

[[gnu::target("avx2,fma")]] inline void multiply_add_avx2(int64_t passes) {
  using Vector = float __attribute__((vector_size(32)));
  std::array<Vector, peak_sums> totals{};
  const __m256 a = _mm256_set1_ps(0.7F);
  for (int64_t pass = 0; pass < passes; ++pass) {
#pragma GCC unroll 12
    for (Vector& total : totals) {
      asm volatile("vfmadd231ps %1, %1, %0" : "+x"(total) : "x"(a));
    }
  }
}

[[gnu::target("avx512f")]] inline void multiply_add_avx512(int64_t passes) {
  using Vector = float __attribute__((vector_size(64)));
  std::array<Vector, peak_sums> totals{};
  const __m512 a = _mm512_set1_ps(0.7F);
  for (int64_t pass = 0; pass < passes; ++pass) {
#pragma GCC unroll 12
    for (Vector& total : totals) {
      asm volatile("vfmadd231ps %1, %1, %0" : "+v"(total) : "v"(a));
    }
  }
}

/// With AVX-512 if `wide`, and otherwise with AVX2.
inline void multiply_add_at_peak(double multiply_adds, bool wide) {
  const auto passes = static_cast<int64_t>(multiply_adds / (peak_sums * (wide ? 16 : 8)));
  wide ? multiply_add_avx512(passes) : multiply_add_avx2(passes);
}

}  // namespace sylvite::benchmarks
