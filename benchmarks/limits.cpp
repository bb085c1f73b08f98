#include "benchmarks/limits.h"

#include <immintrin.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <memory>

#include "benchmarks/peak.h"
#include "tests/cases/guarded_array.h"

namespace sylvite::benchmarks {
namespace {

using Vector256 = uint8_t __attribute__((vector_size(32)));
using Vector512 = uint32_t __attribute__((vector_size(64)));

/// The same kind of pages as the cases' operands.
std::shared_ptr<cases::GuardedArray> pages(size_t bytes) {
  return std::make_shared<cases::GuardedArray>(type_of<uint8_t>, Shape{static_cast<int64_t>(bytes)},
                                               cases::Placement::at_start);
}

template <class Vector>
[[gnu::always_inline]] inline void read_vectors(const void* data, size_t bytes) {
  const auto* vectors = static_cast<const volatile Vector*>(data);
#pragma GCC unroll 8
  for (size_t i = 0; i < bytes / sizeof(Vector); ++i) {
    [[maybe_unused]] const Vector loaded = vectors[i];
  }
}

[[gnu::target("avx2")]] void read_avx2(const void* data, size_t bytes) {
  read_vectors<Vector256>(data, bytes);
}

[[gnu::target("avx512f")]] void read_avx512(const void* data, size_t bytes) {
  read_vectors<Vector512>(data, bytes);
}

// In both loops the empty assembly hides a value from the optimiser, and costs no instruction.
constexpr int counters = 8;

[[gnu::target("avx2")]] void count_avx2(int64_t passes) {
  const __m256i table =
      _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4));
  std::array<Vector256, counters> counts{};
  Vector256 a{}, b{};
  for (int64_t pass = 0; pass < passes; ++pass) {
#pragma GCC unroll 8
    for (Vector256& count : counts) {
      asm volatile("" : "+x"(a), "+x"(b));
      const Vector256 bits = a ^ b;
      const Vector256 high = Vector256(_mm256_srli_epi16(__m256i(bits), 4)) & 15;
      count += Vector256(_mm256_shuffle_epi8(table, __m256i(bits & 15))) +
               Vector256(_mm256_shuffle_epi8(table, __m256i(high)));
      asm volatile("" : "+x"(count));
    }
  }
}

[[gnu::target("avx512f,avx512vpopcntdq")]] void count_avx512(int64_t passes) {
  std::array<Vector512, counters> counts{};
  Vector512 a{}, b{};
  for (int64_t pass = 0; pass < passes; ++pass) {
#pragma GCC unroll 8
    for (Vector512& count : counts) {
      asm volatile("" : "+v"(a), "+v"(b));
      count += Vector512(_mm512_popcnt_epi32(__m512i(a ^ b)));
      asm volatile("" : "+v"(count));
    }
  }
}

}  // namespace

Rival read_limit(size_t bytes) {
  return {"read_limit", [bytes] {
            const auto read = isa() == Isa::avx512 ? read_avx512 : read_avx2;
            return [read, bytes, data = pages(bytes)] { read(data->any().data(), bytes); };
          }};
}

Rival copy_limit(size_t bytes, const std::string& name) {
  return {name, [bytes] {
            return [bytes, from = pages(bytes), to = pages(bytes)] {
              std::memcpy(to->any().data(), from->any().data(), bytes);
              asm volatile("" ::: "memory");
            };
          }};
}

Rival popcount_limit(double bit_products) {
  return {"popcount_limit", [bit_products] {
            const bool wide = isa() == Isa::avx512;
            const auto passes =
                static_cast<int64_t>(bit_products / (counters * (wide ? 512 : 256)));
            return [wide, passes] { wide ? count_avx512(passes) : count_avx2(passes); };
          }};
}

Rival multiply_add_limit(double multiply_adds) {
  return {"multiply_add_limit", [multiply_adds] {
            return [multiply_adds, wide = isa() == Isa::avx512] {
              multiply_add_at_peak(multiply_adds, wide);
            };
          }};
}

}  // namespace sylvite::benchmarks
