// What the AVX2 transpositions share.
#pragma once

#include <immintrin.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

// Per function, so that no inline function of the standard library is compiled for AVX2.
#define SYLVITE_AVX2 [[gnu::target("avx2")]]
#define SYLVITE_AVX2_INLINE [[gnu::always_inline, gnu::target("avx2")]] inline

namespace sylvite::reorder_avx2 {

using Vector = long long __attribute__((vector_size(32)));

inline constexpr int vector_bytes = 32, group_bytes = 16;  // Shuffles stay within a group.

/// Element x of row y of the output is element y of row x of the input.
struct Matrix {
  const uint8_t* in;
  uint8_t* out;
  ptrdiff_t in_step, out_step;  ///< Between rows, in bytes.
  ptrdiff_t width, height;      ///< Of the output.

  [[nodiscard]] Matrix from(ptrdiff_t x, ptrdiff_t y, ptrdiff_t size) const {
    return {in + x * in_step + y * size,
            out + y * out_step + x * size,
            in_step,
            out_step,
            width - x,
            height - y};
  }
};

/// Takes turns from the lower, or the upper, halves of each group of `a` and `b`.
template <int Size>
SYLVITE_AVX2_INLINE Vector zip(Vector a, Vector b, bool upper) {
  switch (Size) {
    case 1:
      return upper ? _mm256_unpackhi_epi8(a, b) : _mm256_unpacklo_epi8(a, b);
    case 2:
      return upper ? _mm256_unpackhi_epi16(a, b) : _mm256_unpacklo_epi16(a, b);
    case 4:
      return upper ? _mm256_unpackhi_epi32(a, b) : _mm256_unpacklo_epi32(a, b);
    default:
      return upper ? _mm256_unpackhi_epi64(a, b) : _mm256_unpacklo_epi64(a, b);
  }
}

/// Interleaves the elements of the rows, within each group.
template <int Size, size_t Count>
SYLVITE_AVX2_INLINE std::array<Vector, Count> interleaved(std::array<Vector, Count> rows) {
#pragma GCC unroll 4
  for (size_t done = 1; done < Count; done *= 2) {
    const std::array last = rows;
#pragma GCC unroll 16
    for (size_t i = 0; i < Count; ++i) {
      rows[i] = zip<Size>(last[i / 2], last[i / 2 + Count / 2], i % 2 == 1);
    }
  }
  return rows;
}

/// A tile that is a vector wide and a group high, before its last round of shuffles. Taking it in
/// two parts keeps a tile of bytes within the registers.
template <int Size>
class Tile {
 public:
  static constexpr ptrdiff_t height = group_bytes / Size;

  SYLVITE_AVX2_INLINE Tile(const uint8_t* in, ptrdiff_t step)
      : first_(part(in, step)), second_(part(in + height / 2 * step, step)) {}

  [[nodiscard]] SYLVITE_AVX2_INLINE Vector row(ptrdiff_t y) const {
    return zip<group_bytes / 2>(first_[y / 2], second_[y / 2], y % 2 == 1);
  }

 private:
  using Part = std::array<Vector, height / 2>;

  SYLVITE_AVX2_INLINE static Part part(const uint8_t* in, ptrdiff_t step) {
    Part rows{};
#pragma GCC unroll 8
    for (ptrdiff_t x = 0; x < height / 2; ++x) {
      rows[x] = _mm256_loadu2_m128i(reinterpret_cast<const __m128i*>(in + (x + height) * step),
                                    reinterpret_cast<const __m128i*>(in + x * step));
    }
    return interleaved<Size>(rows);
  }

  Part first_, second_;
};

/// Hides that the steps are the same for every tile, so that no address is computed in advance.
SYLVITE_AVX2_INLINE Matrix with_opaque_steps(Matrix m) {
  asm volatile("" : "+r"(m.in_step), "+r"(m.out_step));
  return m;
}

/// Copies the first `width` columns of the first `height` rows, an element at a time.
template <int Size>
void transpose_edge(const Matrix m, ptrdiff_t width, ptrdiff_t height) {
  for (ptrdiff_t y = 0; y < height; ++y) {
    for (ptrdiff_t x = 0; x < width; ++x) {
      std::memcpy(m.out + y * m.out_step + x * Size, m.in + x * m.in_step + y * Size, Size);
    }
  }
}

/// Transposes elements of 1, 2, 4 or 8 bytes, with stores that bypass the caches.
void transpose_past_caches(const Matrix& m, int size);

}  // namespace sylvite::reorder_avx2
