// Transpositions for AVX2 that no schedule can express:
//  - A tile of bytes spans 48 rows. Halide's loops compute all their addresses in advance and keep
//    them on the stack, which takes as long as the shuffles.
//  - Pixels of three bytes are no type of Halide's, and would move one at a time.

#include "schedules/reorder/avx2.h"

#include <HalideRuntime.h>
#include <immintrin.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "generators/reorder/layout.h"

namespace sylvite::reorder_avx2 {
namespace {

template <int Width, int Height>
struct ByteTile {
  static constexpr int size = 1, width = Width, height = Height;

  SYLVITE_AVX2_INLINE static void transpose(const Matrix& m) {
    if constexpr (Width == vector_bytes) {
      const Tile<1> tile(m.in, m.in_step);
#pragma GCC unroll 16
      for (ptrdiff_t y = 0; y < Height; ++y) {
        _mm256_storeu_si256(reinterpret_cast<__m256i*>(m.out + y * m.out_step), tile.row(y));
      }
    } else {
      std::array<Vector, Width> rows{};
#pragma GCC unroll 16
      for (ptrdiff_t x = 0; x < Width; ++x) {
        __m128i row{};
        std::memcpy(&row, m.in + x * m.in_step, Height);
        rows[x] = _mm256_castsi128_si256(row);
      }
      rows = interleaved<1>(rows);
      constexpr int rows_in_group = group_bytes / Width;
#pragma GCC unroll 16
      for (ptrdiff_t y = 0; y < Height; ++y) {
        const __m128i group = _mm256_castsi256_si128(rows[y / rows_in_group]);
        std::memcpy(m.out + y * m.out_step,
                    reinterpret_cast<const uint8_t*>(&group) + y % rows_in_group * Width, Width);
      }
    }
  }
};

/// Pixels of three bytes, each widened to a word while it is in a register.
struct TripleTile {
  static constexpr int size = 3, width = 8, height = 4;

  SYLVITE_AVX2_INLINE static void transpose(const Matrix& m) {
    const __m256i widen = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 1, 2, 0, 3, 4, 5, 0, 6, 7, 8, 0, 9, 10, 11, 0));
    const __m256i narrow = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, 0, 0, 0, 0));
    std::array<Vector, height> rows{};
#pragma GCC unroll 4
    for (ptrdiff_t x = 0; x < height; ++x) {
      rows[x] = _mm256_shuffle_epi8(
          _mm256_set_m128i(load_12(m.in + (x + height) * m.in_step), load_12(m.in + x * m.in_step)),
          widen);
    }
    rows = interleaved<4>(rows);
#pragma GCC unroll 4
    for (ptrdiff_t y = 0; y < height; ++y) {
      const __m256i row = _mm256_permutevar8x32_epi32(_mm256_shuffle_epi8(rows[y], narrow),
                                                      _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 0, 0));
      uint8_t* out = m.out + y * m.out_step;
      _mm_storeu_si128(reinterpret_cast<__m128i*>(out), _mm256_castsi256_si128(row));
      _mm_storeu_si64(out + group_bytes, _mm256_extracti128_si256(row, 1));
    }
  }

  SYLVITE_AVX2_INLINE static __m128i load_12(const uint8_t* bytes) {
    return _mm_blend_epi32(_mm_loadu_si64(bytes), _mm_broadcastd_epi32(_mm_loadu_si32(bytes + 8)),
                           0b0100);
  }
};

/// The innermost loop covers `strip` elements of a row. The last tile along each axis overlaps the
/// one before.
template <class T>
SYLVITE_AVX2 void transpose_by(const Matrix m, ptrdiff_t strip, bool along_input) {
  const ptrdiff_t length = along_input ? m.height : m.width;
  const ptrdiff_t depth = along_input ? m.width : m.height;
  const ptrdiff_t across = along_input ? T::height : T::width;
  const ptrdiff_t down = along_input ? T::width : T::height;
  strip = std::max(strip / across, ptrdiff_t{1}) * across;
  const auto tile_at = [&](ptrdiff_t x, ptrdiff_t y) {
    return m.from(std::min(x, m.width - T::width), std::min(y, m.height - T::height), T::size);
  };
  for (ptrdiff_t first = 0; first < length; first += strip) {
    const ptrdiff_t end = std::min(first + strip, length);
    for (ptrdiff_t j = 0; j < depth; j += down) {
      if (along_input) {
        for (ptrdiff_t y = first; y < end; y += T::height) {
          T::transpose(with_opaque_steps(tile_at(j, y)));
        }
      } else {
        for (ptrdiff_t x = first; x < end; x += T::width) {
          T::transpose(with_opaque_steps(tile_at(x, j)));
        }
      }
    }
  }
}

void transpose_triples(const Matrix& m) {
  if (m.width < TripleTile::width || m.height < TripleTile::height) {
    return transpose_edge<3>(m, m.width, m.height);
  }
  transpose_by<TripleTile>(m, 128, false);
}

/// Calls `visit` with each matrix of a batch whose x is dimension `first`.
template <class Visit>
void for_each_matrix(const halide_buffer_t& in, const halide_buffer_t& out, int first,
                     const Visit& visit) {
  const halide_dimension_t &x = out.dim[first], &y = out.dim[first + 1], &z = out.dim[first + 2];
  for (ptrdiff_t i = 0; i < z.extent; ++i) {
    visit(Matrix{in.host + i * in.dim[first + 2].stride, out.host + i * z.stride, in.dim[1].stride,
                 y.stride, x.extent, y.extent});
  }
}

}  // namespace

/// permuted(in, {1, 0, 2}) of generators/reorder/formula.h, for bytes.
extern "C" int sylvite_transpose_bytes_avx2(const halide_buffer_t* in, int32_t strip_bytes,
                                            bool along_input, halide_buffer_t* out) {
  if (out->is_bounds_query()) {
    return 0;  // Halide proposes the whole input.
  }
  for_each_matrix(*in, *out, 0, [&](const Matrix& m) {
    const ptrdiff_t side = std::min(m.width, m.height);
    if (side >= 16 && m.width >= vector_bytes) {
      transpose_by<ByteTile<vector_bytes, 16>>(m, strip_bytes, along_input);
    } else if (side >= 16) {
      transpose_by<ByteTile<16, 16>>(m, strip_bytes, along_input);
    } else if (side >= 8) {
      transpose_by<ByteTile<8, 8>>(m, strip_bytes, along_input);
    } else if (side >= min_transpose_side) {
      transpose_by<ByteTile<min_transpose_side, min_transpose_side>>(m, strip_bytes, along_input);
    } else {
      transpose_edge<1>(m, m.width, m.height);
    }
  });
  return 0;
}

/// permuted_by_strides(in) of the same file, for runs of 1, 2, 3, 4 or 8 bytes that are
/// side by side along x in the output and along y in the input.
extern "C" int sylvite_transpose_runs_avx2(const halide_buffer_t* in, halide_buffer_t* out) {
  if (out->is_bounds_query()) {
    return 0;
  }
  for_each_matrix(*in, *out, 1, [&](const Matrix& m) {
    const int size = out->dim[0].extent;
    size == 3 ? transpose_triples(m) : transpose_past_caches(m, size);
  });
  _mm_sfence();  // Only this orders streamed stores before whatever tells another thread of them.
  return 0;
}

}  // namespace sylvite::reorder_avx2
