// Transpositions whose stores bypass the caches, which Halide's cannot. An ordinary store first
// reads its line from memory, so an array beyond the caches moves three times its size where two
// would do.

#include <immintrin.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "generators/cache_layout.h"
#include "generators/reorder/layout.h"
#include "schedules/reorder/avx2.h"

namespace sylvite::reorder_avx2 {
namespace {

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

// Three channels: a vector's length is no multiple of 3, so in three vectors of pixels a channel
// occupies each lane once. Blends gather a channel, and one permutation puts it in order.

using Words = uint32_t __attribute__((vector_size(vector_bytes)));

/// Each word from the vector that `choice` names.
SYLVITE_AVX2_INLINE Vector blended(const std::array<Vector, 3>& from, Words choice) {
  const Words later = choice == 1 ? Words(from[1]) : Words(from[2]);
  return Vector(choice == 0 ? Words(from[0]) : later);
}

/// The words of a vector of elements.
template <int Size>
struct Lanes {
  static constexpr uint32_t words = Size / 4, count = vector_bytes / Size;
  static constexpr Words word = {0, 1, 2, 3, 4, 5, 6, 7}, index = word / words;

  /// Which of three vectors of pixels has `channel` in each lane.
  SYLVITE_AVX2_INLINE static Words holder(uint32_t channel) {
    return (channel + 2 * index) * count % 3;  // A power of two is its own inverse modulo 3.
  }

  SYLVITE_AVX2_INLINE static Vector permuted(Vector from, Words source) {
    return _mm256_permutevar8x32_epi32(from, Vector(source * words + word % words));
  }
};

template <int Size>
SYLVITE_AVX2_INLINE Vector plane_of(const std::array<Vector, 3>& pixels, uint32_t channel) {
  using L = Lanes<Size>;
  return L::permuted(blended(pixels, L::holder(channel)), (3 * L::index + channel) % L::count);
}

template <int Size, size_t Channels>
SYLVITE_AVX2_INLINE std::array<Vector, Channels> pixels_of(std::array<Vector, Channels> planes) {
  using L = Lanes<Size>;
  std::array<Vector, Channels> pixels{};
  if constexpr (Channels == 3) {
#pragma GCC unroll 3
    for (uint32_t c = 0; c < 3; ++c) {
      planes[c] = L::permuted(planes[c], (L::holder(c) * L::count + L::index) / 3);
    }
#pragma GCC unroll 3
    for (uint32_t i = 0; i < 3; ++i) {
      pixels[i] = blended(planes, (i * L::count + L::index) % 3);
    }
  } else {
    // The lower groups of all the rows come before the upper ones.
    const std::array rows = interleaved<Size>(planes);
#pragma GCC unroll 2
    for (size_t i = 0; i < Channels / 2; ++i) {
      pixels[i] = _mm256_permute2x128_si256(rows[2 * i], rows[2 * i + 1], 0x20);
      pixels[i + Channels / 2] = _mm256_permute2x128_si256(rows[2 * i], rows[2 * i + 1], 0x31);
    }
  }
  return pixels;
}

template <ptrdiff_t Count>
SYLVITE_AVX2_INLINE std::array<Vector, Count> load(const uint8_t* in, ptrdiff_t step) {
  std::array<Vector, Count> vectors{};
#pragma GCC unroll 4
  for (ptrdiff_t i = 0; i < Count; ++i) {
    vectors[i] = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(in + i * step));
  }
  return vectors;
}

/// For an output of dense pixels.
template <int Size, ptrdiff_t Channels>
SYLVITE_AVX2 void stream_pixels(const Matrix whole) {
  const ptrdiff_t first = steps_to_line(whole.out, whole.out_step, whole.height);
  const ptrdiff_t end = whole.height - (whole.height - first) % (line_bytes / Size);
  transpose_edge<Size>(whole, Channels, first);
  for (ptrdiff_t y = first; y < end; y += vector_bytes / Size) {
    const Matrix m = whole.from(0, y, Size);
    const std::array pixels = pixels_of<Size>(load<Channels>(m.in, m.in_step));
#pragma GCC unroll 4
    for (ptrdiff_t i = 0; i < Channels; ++i) {
      stream(m.out + i * vector_bytes, pixels[i]);
    }
  }
  transpose_edge<Size>(whole.from(0, end, Size), Channels, whole.height - end);
}

/// For an input of dense pixels of three channels. Memory takes one run faster than several that
/// advance together, so the planes take turns, while the next turn's pixels are prefetched.
template <int Size>
SYLVITE_AVX2 void stream_planes(const Matrix m) {
  constexpr ptrdiff_t turn = 4096 / Size;
  for (ptrdiff_t first = 0; first < m.width; first += turn) {
    const ptrdiff_t end = std::min(first + turn, m.width);
#pragma GCC unroll 3
    for (uint32_t c = 0; c < 3; ++c) {
      for (ptrdiff_t x = first; x < end; x += vector_bytes / Size) {
        stream(m.out + c * m.out_step + x * Size,
               plane_of<Size>(load<3>(m.in + 3 * x * Size, vector_bytes), c));
        prefetch(m.in, (3 * end + c * turn + x - first) * Size);
      }
    }
  }
}

/// Gives the whole lines of the rows to `stream_part`, if it is not null and the rows are a whole
/// number of lines apart.
template <int Size>
void stream_rows(const Matrix& m, void (*stream_part)(Matrix)) {
  const bool fits = stream_part != nullptr && m.out_step % line_bytes == 0;
  const ptrdiff_t first = fits ? steps_to_line(m.out, Size, m.width) : m.width;
  Matrix lines = m.from(first, 0, Size);
  lines.width -= lines.width % (line_bytes / Size);
  transpose_edge<Size>(m, first, m.height);
  if (fits) {
    stream_part(lines);
  }
  transpose_edge<Size>(m.from(first + lines.width, 0, Size), m.width - first - lines.width,
                       m.height);
}

template <int Size, ptrdiff_t Channels = max_pixel_channels>
void stream_any(const Matrix& m) {
  if constexpr (Size < 4 || Channels < 2) {
    stream_rows<Size>(m, m.height >= Tile<Size>::height ? stream_lines<Size> : nullptr);
  } else if (m.width == Channels && m.out_step == Channels * Size) {
    stream_pixels<Size, Channels>(m);
  } else if (m.height == 3 && m.in_step == ptrdiff_t{3} * Size) {
    stream_rows<Size>(m, stream_planes<Size>);
  } else {
    stream_any<Size, Channels - 1>(m);
  }
}

}  // namespace

void transpose_past_caches(const Matrix& m, int size) {
  switch (size) {
    case 1:
      return stream_any<1>(m);
    case 2:
      return stream_any<2>(m);
    case 4:
      return stream_any<4>(m);
    default:
      return stream_any<8>(m);
  }
}

}  // namespace sylvite::reorder_avx2
