// The scan of one query for AVX2, which has no vector popcount.
//
// It saves on Halide's loop in four ways that a schedule cannot express: one instruction both adds
// two nibble counts and widens them, masking the end of a row is free, two rows share each shuffle
// of the final sums, and prefetched rows stay in the cache for the next query.

#include <HalideRuntime.h>
#include <immintrin.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "generators/cache_layout.h"
#include "generators/hamming/layout.h"

// Per function, so that no inline function of the standard library is compiled for AVX2.
#define SYLVITE_AVX2 [[gnu::target("avx2")]]
#define SYLVITE_AVX2_INLINE [[gnu::always_inline, gnu::target("avx2")]] inline

namespace sylvite {
namespace {

using Bytes = int8_t __attribute__((vector_size(32)));
using Words = int32_t __attribute__((vector_size(32)));
using Longs = uint64_t __attribute__((vector_size(32)));

constexpr int step_bytes = 32;
constexpr int tile_rows = 8;
static_assert(group_rows % tile_rows == 0);

SYLVITE_AVX2_INLINE __m256i load(const uint8_t* bytes) {
  return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(bytes));
}

SYLVITE_AVX2_INLINE __m256i load_halves(const uint8_t* low, const uint8_t* high) {
  return _mm256_loadu2_m128i(reinterpret_cast<const __m128i*>(high),
                             reinterpret_cast<const __m128i*>(low));
}

/// The address may lie past the rows, and cannot fault.
[[gnu::always_inline]] inline void prefetch_line(uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address));  // NOLINT(performance-no-int-to-ptr)
}

/// For a tile of this many bytes, whose prefetches start at `address`.
[[gnu::always_inline]] inline void prefetch_page(uintptr_t address, uintptr_t bytes) {
  if (address % scan_page_bytes < bytes) {
    prefetch_line(address + page_lead_bytes);
  }
}

/// The set bits in each eight bytes, among the bytes where `nibbles` is 0x0F and not 0. One table
/// gives 4 + popcount and the other 4 - popcount, so their absolute difference is the sum.
SYLVITE_AVX2_INLINE Longs count_bits(__m256i bits, __m256i nibbles) {
  const auto counts = Bytes(
      _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4)));
  return Longs(_mm256_sad_epu8(
      _mm256_shuffle_epi8(__m256i(4 + counts), bits & nibbles),
      _mm256_shuffle_epi8(__m256i(4 - counts), _mm256_srli_epi16(bits, 4) & nibbles)));
}

/// Word i of each half is the sum of that half of counts[i].
SYLVITE_AVX2_INLINE __m256i sum_halves(const Longs* counts) {
  constexpr int even = 0b10'00'10'00, odd = 0b11'01'11'01;
  const __m256 first = _mm256_shuffle_ps(__m256(counts[0]), __m256(counts[1]), even);
  const __m256 second = _mm256_shuffle_ps(__m256(counts[2]), __m256(counts[3]), even);
  return __m256i(Words(_mm256_shuffle_ps(first, second, even)) +
                 Words(_mm256_shuffle_ps(first, second, odd)));
}

struct Scan {
  const uint8_t* query;
  const uint8_t* rows;
  ptrdiff_t stride, bytes, count, prefetch_bytes;
  int32_t depth;
  int32_t* dots;
};

/// The sum_halves of a tile's first four rows, of its last four, and of their shared steps.
struct TileSums {
  __m256i low, high, shared;
};

/// Stores the dot products of each stream, `part` apart.
template <int Streams>
SYLVITE_AVX2_INLINE void store_dots(const TileSums& sums, int32_t depth, int32_t* dots,
                                    ptrdiff_t part) {
  const Words distances = Words(_mm256_blend_epi32(sums.low, sums.high, 0xF0)) +
                          Words(_mm256_permute2x128_si256(sums.low, sums.high, 0x21)) +
                          Words(sums.shared);
  const Words products = depth - 2 * distances;
  constexpr size_t bytes = sizeof products / Streams;
#pragma GCC unroll 4
  for (int stream = 0; stream < Streams; ++stream) {
    std::memcpy(dots + stream * part, reinterpret_cast<const char*>(&products) + stream * bytes,
                bytes);
  }
}

/// A row's last step is shifted inwards and masked. If it is at most half a vector, as for 384
/// bits, two rows share one. Rows of up to a vector and a half need no loop.
template <int Streams, int LastBytes, bool Loops>
SYLVITE_AVX2 void scan_rows(const Scan& scan) {
  const auto [query, rows, stride, bytes, count, prefetch_bytes, depth, dots] = scan;
  const ptrdiff_t whole = (bytes - 1) / step_bytes * step_bytes, last = bytes - LastBytes;
  const __m256i all = _mm256_set1_epi8(0x0F);
  const Bytes position = Bytes{0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15,
                               16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31} &
                         int8_t{LastBytes - 1};
  const __m256i remaining = all & __m256i((position >= static_cast<int8_t>(whole - last)) &
                                          (position < static_cast<int8_t>(depth / 8 - last)));
  const __m256i last_query = load_halves(query + last, query + bytes - step_bytes / 2);

  // The first step starts the counters: the last of the row, unless that is a shared one.
  constexpr bool shared = LastBytes < step_bytes;
  const ptrdiff_t start = shared ? whole - step_bytes : last, loop_end = shared ? start : whole;
  const __m256i start_query = shared ? load(query + start) : last_query;
  const __m256i start_nibbles = shared ? all : remaining;

  // A tile is a run of rows from each of the streams, which are equal parts of all the rows.
  constexpr int run = tile_rows / Streams;
  const ptrdiff_t part = count / Streams, part_stride = part * stride;
  const ptrdiff_t distance = stride > 0 && stride <= bytes ? prefetch_bytes : 0;
  TileSums sums{};
  for (ptrdiff_t first = 0; first < part; first += run) {
    const uint8_t* tile = rows + first * stride;
    const auto row = [&](int i) { return tile + i / run * part_stride + i % run * stride; };
    uintptr_t ahead = reinterpret_cast<uintptr_t>(tile) + distance;
    if (Streams == 1 && !Loops && stride == step_bytes) {
      prefetch_page(ahead, uintptr_t{tile_rows} * step_bytes);
    }
    // As many bytes as a step reads, but in the order of their addresses.
    const auto prefetch = [&](int bytes_of_row) {
#pragma GCC unroll 4
      for (int stream = 0; stream < Streams; ++stream) {
#pragma GCC unroll 4
        for (int at = 0; at < run * bytes_of_row; at += line_bytes) {
          prefetch_line(ahead + stream * part_stride + at);
        }
      }
      ahead += run * bytes_of_row;
    };

    std::array<Longs, tile_rows> counts{};
    prefetch(step_bytes);
#pragma GCC unroll 8
    for (int i = 0; i < tile_rows; ++i) {
      counts[i] = count_bits(load(row(i) + start) ^ start_query, start_nibbles);
    }
    for (ptrdiff_t at = 0; Loops && at < loop_end; at += step_bytes) {
      prefetch(step_bytes);
#pragma GCC unroll 8
      for (int i = 0; i < tile_rows; ++i) {
        counts[i] += count_bits(load(row(i) + at) ^ load(query + at), all);
      }
    }
    // One tile late, since steps that wait for their operands would fill the CPU's queues.
    if (first > 0) {
      store_dots<Streams>(sums, depth, dots + first - run, part);
    }
    sums.low = sum_halves(counts.data());
    sums.high = sum_halves(&counts[4]);
    if constexpr (shared) {
      prefetch(LastBytes);
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) {
        counts[i] =
            count_bits(load_halves(row(i) + last, row(i + 4) + last) ^ last_query, remaining);
      }
      sums.shared = sum_halves(counts.data());
    }
  }
  if (part > 0) {
    store_dots<Streams>(sums, depth, dots + part - run, part);
  }
}

template <int Streams, int LastBytes>
void scan_rows(const Scan& scan) {
  scan.bytes > step_bytes * 3 / 2 ? scan_rows<Streams, LastBytes, true>(scan)
                                  : scan_rows<Streams, LastBytes, false>(scan);
}

template <int Streams>
void scan_rows(const Scan& scan) {
  const bool half_step = (scan.bytes - 1) % step_bytes < step_bytes / 2;
  half_step ? scan_rows<Streams, step_bytes / 2>(scan) : scan_rows<Streams, step_bytes>(scan);
}

/// Dense rows of half a vector, in one stream.
SYLVITE_AVX2 void scan_half_rows(const Scan& scan) {
  const auto [query, rows, stride, bytes, count, prefetch_bytes, depth, dots] = scan;
  const __m256i all = _mm256_set1_epi8(0x0F), queries = load_halves(query, query);
  const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
  for (ptrdiff_t first = 0; first < count; first += tile_rows) {
    const uint8_t* tile = rows + first * (step_bytes / 2);
    prefetch_page(reinterpret_cast<uintptr_t>(tile) + prefetch_bytes, tile_rows * step_bytes / 2);
    std::array<Longs, tile_rows / 2> counts{};
#pragma GCC unroll 4
    for (ptrdiff_t i = 0; i < tile_rows / 2; ++i) {
      if (i * step_bytes % line_bytes == 0) {
        prefetch_line(reinterpret_cast<uintptr_t>(tile) + i * step_bytes + prefetch_bytes);
      }
      counts[i] = count_bits(load(tile + i * step_bytes) ^ queries, all);
    }
    const Words products =
        depth - 2 * Words(_mm256_permutevar8x32_epi32(sum_halves(counts.data()), order));
    std::memcpy(dots + first, &products, sizeof products);
  }
}

}  // namespace

/// Fills `dots`, a number of whole groups. The query has at least 32 bytes, and `depth` is a number
/// of whole bytes that ends in its last 16, or anywhere in just 32. Or else it and
/// the dense rows have exactly 16.
extern "C" int sylvite_scan_by_lookup_avx2(const halide_buffer_t* query,
                                           const halide_buffer_t* rows, int32_t depth,
                                           int32_t streams, int32_t prefetch_bytes,
                                           halide_buffer_t* dots) {
  if (dots->is_bounds_query()) {
    return 0;  // Halide proposes the whole of both inputs.
  }
  const Scan scan{.query = query->host,
                  .rows = rows->host,
                  .stride = rows->dim[1].stride,
                  .bytes = query->dim[0].extent,
                  .count = dots->dim[0].extent,
                  .prefetch_bytes = prefetch_bytes,
                  .depth = depth,
                  .dots = reinterpret_cast<int32_t*>(dots->host)};
  if (scan.bytes < step_bytes) {
    scan_half_rows(scan);
  } else if (streams == 1) {
    scan_rows<1>(scan);
  } else {
    streams == 2 ? scan_rows<2>(scan) : scan_rows<4>(scan);
  }
  return 0;
}

}  // namespace sylvite
