// Transpositions for AVX2 that no schedule can express:
//  - A tile of bytes spans 48 rows. Halide's loops compute all their addresses in advance and keep
//    them on the stack, which takes as long as the shuffles.
//  - Pixels of three bytes are no type of Halide's, and would move one at a time.
//  - Halide has no store that bypasses the caches. An ordinary one first reads its line from
//  memory,
//    so an array beyond the caches moves three times its size where two would do.

#include <HalideRuntime.h>
#include <immintrin.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "generators/cache_layout.h"
#include "generators/reorder_layout.h"

// Per function, so that no inline function of the standard library is compiled for AVX2.
#define SYLVITE_AVX2 [[gnu::target("avx2")]]
#define SYLVITE_AVX2_INLINE [[gnu::always_inline, gnu::target("avx2")]] inline

namespace sylvite {
namespace {

using Vector = long long __attribute__((vector_size(32)));

constexpr int vector_bytes = 32, group_bytes = 16;  // Shuffles stay within a group.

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

/// Copies the first `width` columns of the first `height` rows, an element at a time.
template <int Size>
void transpose_edge(const Matrix m, ptrdiff_t width, ptrdiff_t height) {
  for (ptrdiff_t y = 0; y < height; ++y) {
    for (ptrdiff_t x = 0; x < width; ++x) {
      std::memcpy(m.out + y * m.out_step + x * Size, m.in + x * m.in_step + y * Size, Size);
    }
  }
}

SYLVITE_AVX2_INLINE void stream(uint8_t* out, Vector value) {
  _mm256_stream_si256(reinterpret_cast<__m256i*>(out), value);
}

/// The address may lie outside the array.
SYLVITE_AVX2_INLINE void prefetch(const uint8_t* base, ptrdiff_t offset) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(base) + offset));
}

/// How many steps from `out` reach the start of a line; `count` if none does so soon.
ptrdiff_t steps_to_line(const uint8_t* out, ptrdiff_t step, ptrdiff_t count) {
  for (ptrdiff_t i = 0; i < std::min<ptrdiff_t>(count, line_bytes); ++i) {
    if (reinterpret_cast<uintptr_t>(out + i * step) % line_bytes == 0) {
      return i;
    }
  }
  return count;
}

/// Writes whole lines of rows that are a whole number of lines apart.
template <int Size>
SYLVITE_AVX2 void stream_lines(const Matrix whole) {
  constexpr ptrdiff_t line = line_bytes / Size, height = Tile<Size>::height;
  // The CPU prefetches a few long rows of the input by itself. Short ones are taken many at a time,
  // which gives the output longer runs, while the next strip is prefetched in sequence.
  const bool short_rows = whole.height * Size <= max_short_row_bytes;
  const ptrdiff_t strip = short_rows ? 8 * line : line;
  for (ptrdiff_t first = 0; first < whole.width; first += strip) {
    const ptrdiff_t end = std::min(first + strip, whole.width);
    ptrdiff_t next_row = end * whole.in_step, ahead = 0;
    for (ptrdiff_t y = 0; y < whole.height; y += height) {
      for (ptrdiff_t x = first; x < end; x += line) {
        const Matrix m = with_opaque_steps(whole.from(x, std::min(y, whole.height - height), Size));
        const Tile<Size> left(m.in, m.in_step), right(m.in + line / 2 * m.in_step, m.in_step);
#pragma GCC unroll 16
        for (ptrdiff_t row = 0; row < height; ++row) {
          stream(m.out + row * m.out_step, left.row(row));
          stream(m.out + row * m.out_step + vector_bytes, right.row(row));
        }
        for (ptrdiff_t row = 0; short_rows && row < height; ++row) {
          prefetch(whole.in, next_row + ahead);
          if (ahead += line_bytes; ahead >= whole.height * Size) {
            ahead = 0;
            next_row += whole.in_step;
          }
        }
      }
    }
  }
}

template <int Size>
void stream_matrix(const Matrix& m) {
  const bool fits = m.out_step % line_bytes == 0 && m.height >= Tile<Size>::height;
  const ptrdiff_t first = fits ? steps_to_line(m.out, Size, m.width) : m.width;
  Matrix lines = m.from(first, 0, Size);
  lines.width -= lines.width % (line_bytes / Size);
  transpose_edge<Size>(m, first, m.height);
  stream_lines<Size>(lines);
  transpose_edge<Size>(m.from(first + lines.width, 0, Size), m.width - first - lines.width,
                       m.height);
}

using Words = uint32_t __attribute__((vector_size(vector_bytes)));

/// Vector `index` of the pixels that a vector of each plane makes.
template <int Size, size_t Channels>
SYLVITE_AVX2_INLINE Vector pixels_of(const std::array<Vector, Channels>& planes, uint32_t index) {
  constexpr uint32_t words = Size / 4, lanes = vector_bytes / Size, channels = Channels;
  const Words word = {0, 1, 2, 3, 4, 5, 6, 7}, element = index * lanes + word / words;
  const auto source = Vector(element / channels * words + word % words);
  Words result{};
#pragma GCC unroll 4
  for (uint32_t c = 0; c < channels; ++c) {
    const auto moved = Words(_mm256_permutevar8x32_epi32(planes[c], source));
    result = element % channels == c ? moved : result;
  }
  return Vector(result);
}

/// For an output of dense pixels.
template <int Size, int Channels>
SYLVITE_AVX2 void stream_pixels(const Matrix whole) {
  constexpr int lanes = vector_bytes / Size;
  const ptrdiff_t first = steps_to_line(whole.out, whole.out_step, whole.height);
  const ptrdiff_t end = whole.height - (whole.height - first) % (line_bytes / Size);
  transpose_edge<Size>(whole, Channels, first);
  for (ptrdiff_t y = first; y < end; y += lanes) {
    const Matrix m = whole.from(0, y, Size);
    std::array<Vector, Channels> planes{};
#pragma GCC unroll 4
    for (ptrdiff_t c = 0; c < Channels; ++c) {
      planes[c] = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(m.in + c * m.in_step));
    }
#pragma GCC unroll 4
    for (ptrdiff_t i = 0; i < Channels; ++i) {
      stream(m.out + i * vector_bytes, pixels_of<Size>(planes, i));
    }
  }
  transpose_edge<Size>(whole.from(0, end, Size), Channels, whole.height - end);
}

template <int Size, int Channels = max_pixel_channels>
void stream_any(const Matrix& m) {
  if constexpr (Size < 4 || Channels < 2) {
    stream_matrix<Size>(m);
  } else if (m.width == Channels && m.out_step == ptrdiff_t{Channels} * Size) {
    stream_pixels<Size, Channels>(m);
  } else {
    stream_any<Size, Channels - 1>(m);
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

/// The transposition of generators/reorder.h, for bytes.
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

/// The copy of runs of generators/reorder.h, for runs of 1, 2, 3, 4 or 8 bytes that are side by
/// side along x in the output and along y in the input.
extern "C" int sylvite_transpose_runs_avx2(const halide_buffer_t* in, halide_buffer_t* out) {
  if (out->is_bounds_query()) {
    return 0;
  }
  for_each_matrix(*in, *out, 1, [&](const Matrix& m) {
    switch (out->dim[0].extent) {
      case 1:
        return stream_any<1>(m);
      case 2:
        return stream_any<2>(m);
      case 3:
        return transpose_triples(m);
      case 4:
        return stream_any<4>(m);
      default:
        return stream_any<8>(m);
    }
  });
  _mm_sfence();  // Only this orders streamed stores before whatever tells another thread of them.
  return 0;
}

}  // namespace sylvite
