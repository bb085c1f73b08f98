// The `counts` stage of the XNOR GEMM by table look-up, for AVX2, which has no vector popcount.
//
// Halide's loop spends eight instructions on 256 bit products. Here a nibble of A selects a table
// of its distances to all 16 nibbles, and one byte shuffle applies it to a nibble of 32 columns.
// Each table serves two rows, one in each half of a byte, so eight instructions do 768 products.
// Halide cannot emit a byte shuffle with variable indices.

#include <HalideRuntime.h>
#include <immintrin.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "generators/bit_layout.h"

// Per function, so that no inline function of the standard library is compiled for AVX2.
#define SYLVITE_AVX2 [[gnu::target("avx2")]]

namespace sylvite {
namespace {

// Accumulators have these types because GCC copies an __m256i on every pass of a loop.
using Bytes = uint8_t __attribute__((vector_size(32)));
using Shorts = uint16_t __attribute__((vector_size(32)));
using Words = int32_t __attribute__((vector_size(32)));

constexpr int vector_words = 8;
constexpr int vector_columns = 32;
constexpr int max_vectors = 4;  // Two accumulators each, plus the tables, fill the 16 registers.
constexpr int word_nibbles = word_bits / 4;
constexpr int group_nibbles = 3;  // Three distances of at most 4 fit in half a byte.
constexpr int run_nibbles = 60;   // Sixty fit in a byte.
constexpr int block_words = 15;   // Two runs; their expanded weights take half of the L1 cache.
constexpr int block_nibbles = block_words * word_nibbles;
constexpr int chunk_words = UINT16_MAX / word_bits;  // As BitFormat::chunk_steps for 16 bits.
constexpr int batch_pairs = 16;  // Row pairs recoded together, well before their look-ups.

/// distances[16 * (low + 16 * high) + w] holds popcount(low ^ w) + 16 * popcount(high ^ w).
alignas(64) constexpr auto distances = [] {
  std::array<uint8_t, size_t{256} * 16> table{};
  for (unsigned i = 0; i < table.size(); ++i) {
    const unsigned w = i % 16;
    table[i] =
        static_cast<uint8_t>(std::popcount((i / 16 % 16) ^ w) + 16 * std::popcount((i / 256) ^ w));
  }
  return table;
}();

/// For each nibble of a pair of rows, where its table starts in `distances`.
using TableOffsets = std::array<uint16_t, size_t{block_words + 1} * word_nibbles>;

/// Up to block_words words of every string.
struct Block {
  int first_word;
  int words;
  uint32_t last_word_mask;

  /// Rounded up to whole groups. Spare nibbles are 0 in both operands and count nothing.
  [[nodiscard]] int nibbles() const {
    const int used = words * word_nibbles - std::countl_zero(last_word_mask | 1) / 4;
    return (used + group_nibbles - 1) / group_nibbles * group_nibbles;
  }
};

SYLVITE_AVX2 __m256i load_halves(const uint8_t* low, const uint8_t* high) {
  return _mm256_loadu2_m128i(reinterpret_cast<const __m128i*>(high),
                             reinterpret_cast<const __m128i*>(low));
}

/// Spreads one word of 32 columns over eight vectors, one nibble to a byte. The columns are ordered
/// so that unpacking the bytes to 16 bits, which works within halves, puts them in sequence.
SYLVITE_AVX2 void expand_word(const uint8_t* columns, uint32_t mask, Bytes* nibbles, int stride) {
  const __m256i by_byte = _mm256_broadcastsi128_si256(
      _mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15));
  const __m256i q0 = _mm256_shuffle_epi8(load_halves(columns, columns + 32), by_byte);
  const __m256i q1 = _mm256_shuffle_epi8(load_halves(columns + 16, columns + 48), by_byte);
  const __m256i q2 = _mm256_shuffle_epi8(load_halves(columns + 64, columns + 96), by_byte);
  const __m256i q3 = _mm256_shuffle_epi8(load_halves(columns + 80, columns + 112), by_byte);
  const __m256i low01 = _mm256_unpacklo_epi32(q0, q1);
  const __m256i low23 = _mm256_unpacklo_epi32(q2, q3);
  const __m256i high01 = _mm256_unpackhi_epi32(q0, q1);
  const __m256i high23 = _mm256_unpackhi_epi32(q2, q3);
  const std::array<Bytes, word_bytes> bytes = {
      Bytes(_mm256_unpacklo_epi64(low01, low23)), Bytes(_mm256_unpackhi_epi64(low01, low23)),
      Bytes(_mm256_unpacklo_epi64(high01, high23)), Bytes(_mm256_unpackhi_epi64(high01, high23))};
#pragma GCC unroll 4
  for (ptrdiff_t i = 0; i < word_bytes; ++i) {
    const auto byte_mask = static_cast<uint8_t>(mask >> (8 * i));
    const Bytes byte = bytes[i] & byte_mask;
    nibbles[2 * i * stride] = byte & 0x0F;
    nibbles[(2 * i + 1) * stride] = Bytes(Shorts(byte) >> 4) & 0x0F;
  }
}

/// Turns a block of two rows into table offsets.
class RowRecoder {
 public:
  SYLVITE_AVX2 explicit RowRecoder(const Block& block)
      : halves_(block.nibbles() > vector_words * word_nibbles ? 2 : 1) {
    Words index = {0, 1, 2, 3, 4, 5, 6, 7};
    for (int half = 0; half < halves_; ++half, index += vector_words) {
      present_[half] = index < block.words;
      valid_bits_[half] = (index != block.words - 1) | static_cast<int32_t>(block.last_word_mask);
    }
  }

  SYLVITE_AVX2 void operator()(const uint8_t* low_row, const uint8_t* high_row,
                               TableOffsets& offsets) const {
    auto* out = reinterpret_cast<Shorts*>(offsets.data());
    for (int half = 0; half < halves_; ++half, out += 4) {
      // Give each nibble a byte: the top of it for the low row, the bottom for the high row. Side
      // by side, the middle eight bits of the two bytes are then 16 * (low + 16 * high).
      const __m256i low = load(low_row, half);
      const __m256i high = load(high_row, half);
      const __m256i low_up = _mm256_slli_epi16(low, 4);
      const __m256i high_down = _mm256_srli_epi16(high, 4);
      store(_mm256_unpacklo_epi8(low_up, low), _mm256_unpacklo_epi8(high, high_down), out);
      store(_mm256_unpackhi_epi8(low_up, low), _mm256_unpackhi_epi8(high, high_down), out + 2);
    }
  }

 private:
  /// Even words go to the lower half and odd ones to the upper, which the unpacking undoes.
  SYLVITE_AVX2 __m256i load(const uint8_t* row, int half) const {
    const int* words = reinterpret_cast<const int*>(row) + ptrdiff_t{half} * vector_words;
    const auto bits = Words(_mm256_maskload_epi32(words, __m256i(present_[half])));
    return _mm256_permutevar8x32_epi32(__m256i(bits & valid_bits_[half]),
                                       _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7));
  }

  SYLVITE_AVX2 static void store(__m256i low, __m256i high, Shorts* out) {
    out[0] = Shorts(_mm256_unpacklo_epi8(low, high)) & 0x0FF0;
    out[1] = Shorts(_mm256_unpackhi_epi8(low, high)) & 0x0FF0;
  }

  std::array<Words, 2> present_{}, valid_bits_{};
  int halves_;
};

SYLVITE_AVX2 Bytes look_up(__m256i table, Bytes nibbles) {
  return Bytes(_mm256_shuffle_epi8(table, __m256i(nibbles)));
}

SYLVITE_AVX2 __m256i table_at(uint16_t offset) {
  return _mm256_broadcastsi128_si256(
      _mm_load_si128(reinterpret_cast<const __m128i*>(&distances[offset])));
}

/// Writes 32 byte counts as 16-bit ones, or adds them to those that are there.
SYLVITE_AVX2 void widen(Bytes counts, bool add, uint16_t* out) {
  auto* halves = reinterpret_cast<__m256i*>(out);
  __m256i low = _mm256_unpacklo_epi8(__m256i(counts), _mm256_setzero_si256());
  __m256i high = _mm256_unpackhi_epi8(__m256i(counts), _mm256_setzero_si256());
  if (add) {
    low = _mm256_add_epi16(low, _mm256_loadu_si256(halves));
    high = _mm256_add_epi16(high, _mm256_loadu_si256(halves + 1));
  }
  _mm256_storeu_si256(halves, low);
  _mm256_storeu_si256(halves + 1, high);
}

/// Counts up to run_nibbles nibbles of two rows against 32 * Vectors columns.
template <int Vectors>
[[gnu::always_inline]] SYLVITE_AVX2 inline void count_run(const uint16_t* offsets,
                                                          const Bytes* weights, int nibbles,
                                                          bool add, uint16_t* low_row,
                                                          uint16_t* high_row) {
  // A 16-bit lane of `sum` holds four distances, a + 16b + 256c + 4096d: a and b are one column
  // against the low and the high row, c and d the next. Modulo 256, the bytes of `whole` gather
  // A + 16B and C + 16D, and those of `shifted` B + 16C and D. That is enough to recover all four,
  // so the loop needs no mask.
  std::array<Bytes, Vectors> whole{}, shifted{};
  for (const uint16_t* end = offsets + nibbles; offsets != end;
       offsets += group_nibbles, weights += ptrdiff_t{group_nibbles} * Vectors) {
    const __m256i first = table_at(offsets[0]);
    const __m256i second = table_at(offsets[1]);
    const __m256i third = table_at(offsets[2]);
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      const Bytes sum = look_up(first, weights[v]) + look_up(second, weights[Vectors + v]) +
                        look_up(third, weights[2 * Vectors + v]);
      whole[v] += sum;
      shifted[v] += Bytes(Shorts(sum) >> 4);
    }
  }
#pragma GCC unroll 4
  for (ptrdiff_t v = 0; v < Vectors; ++v) {
    const Bytes low = whole[v] - Bytes((Shorts(shifted[v]) << 4) & 0xF0F0);
    const Bytes high = shifted[v] - Bytes((Shorts(low) >> 4) & 0x00F0);
    widen(low, add, low_row + v * vector_columns);
    widen(high, add, high_row + v * vector_columns);
  }
}

/// The rows of A and the counts that one call covers.
struct Rows {
  const uint8_t* a;
  ptrdiff_t a_stride;
  int count;
  uint16_t* counts;
  ptrdiff_t counts_stride;
};

/// Counts one block of all the rows against 32 * Vectors columns, which start at `first_column`.
template <int Vectors>
SYLVITE_AVX2 void count_block(const Rows& rows, const halide_buffer_t& panels, int first_column,
                              const Block& block) {
  // NOLINTBEGIN(cppcoreguidelines-pro-type-member-init): only what is written is read.
  alignas(64) std::array<Bytes, size_t{block_nibbles} * Vectors> weights;
  alignas(64) std::array<TableOffsets, batch_pairs> offsets;
  // NOLINTEND(cppcoreguidelines-pro-type-member-init)

  const int nibbles = block.nibbles();
  const int panel_width = panels.dim[0].extent / word_bytes;
  for (int v = 0; v < Vectors; ++v) {
    const int column = first_column + v * vector_columns;
    const uint8_t* source = panels.host + ptrdiff_t{column / panel_width} * panels.dim[2].stride +
                            ptrdiff_t{column % panel_width} * word_bytes;
    for (int w = 0; w < block.words; ++w) {
      expand_word(source + ptrdiff_t{block.first_word + w} * panels.dim[1].stride,
                  w == block.words - 1 ? block.last_word_mask : UINT32_MAX,
                  &weights[w * word_nibbles * Vectors + v], Vectors);
    }
    for (int spare = block.words * word_nibbles; spare < nibbles; ++spare) {
      weights[spare * Vectors + v] = Bytes{};
    }
  }

  const RowRecoder recode(block);
  const bool add = block.first_word % chunk_words != 0;
  const uint8_t* a = rows.a + ptrdiff_t{block.first_word} * word_bytes;
  for (int batch = 0; batch < rows.count; batch += 2 * batch_pairs) {
    const int end = std::min(batch + 2 * batch_pairs, rows.count);
    for (int m = batch; m < end; m += 2) {
      // An odd last row is paired with itself; the schedule leaves room for the spare counts.
      recode(a + m * rows.a_stride, a + std::min(m + 1, end - 1) * rows.a_stride,
             offsets[(m - batch) / 2]);
    }
    for (int m = batch; m < end; m += 2) {
      uint16_t* low_row = rows.counts + m * rows.counts_stride;
      for (int run = 0; run < nibbles; run += run_nibbles) {
        count_run<Vectors>(&offsets[(m - batch) / 2][run], &weights[run * Vectors],
                           std::min(run_nibbles, nibbles - run), add || run > 0, low_row,
                           low_row + rows.counts_stride);
      }
    }
  }
}

/// Counts the words from `first_word` to `end_word` of all the rows against at most 128 columns.
void count_chunk(const Rows& rows, const halide_buffer_t& panels, int first_column, int columns,
                 int first_word, int end_word, int depth) {
  constexpr std::array count_vectors = {count_block<1>, count_block<2>, count_block<3>,
                                        count_block<max_vectors>};
  const auto count = count_vectors[(columns - 1) / vector_columns];
  for (int first = first_word; first < end_word; first += block_words) {
    const int block_end = std::min(first + block_words, end_word);
    const int spare_bits = std::max(block_end * word_bits - depth, 0);
    const auto last_word_mask = static_cast<uint32_t>(uint64_t{UINT32_MAX} >> spare_bits);
    count(rows, panels, first_column, {first, block_end - first, last_word_mask});
  }
}

}  // namespace

/// Fills `counts`, which is (1, 1, n, m, chunk). Its columns start at a multiple of 32, and its
/// storage is padded to 32 columns and two rows. It spans at most 128 columns, and every chunk.
extern "C" int sylvite_count_by_lookup_avx2(const halide_buffer_t* a, const halide_buffer_t* panels,
                                            int32_t depth, int32_t columns,
                                            halide_buffer_t* counts) {
  if (counts->is_bounds_query()) {
    return 0;  // Halide proposes the whole of both inputs.
  }
  const halide_dimension_t& n = counts->dim[2];
  const halide_dimension_t& m = counts->dim[3];
  Rows rows{.a = a->host + ptrdiff_t{m.min} * a->dim[1].stride,
            .a_stride = a->dim[1].stride,
            .count = m.extent,
            .counts = reinterpret_cast<uint16_t*>(counts->host),
            .counts_stride = m.stride};

  const int words = a->dim[0].extent / word_bytes;
  const int tile_columns = std::min(n.extent, columns - n.min);
  for (int chunk = 0; chunk < words; chunk += chunk_words, rows.counts += counts->dim[4].stride) {
    count_chunk(rows, *panels, n.min, tile_columns, chunk, std::min(chunk + chunk_words, words),
                depth);
  }
  return 0;
}

/// The same for a tile of a convolution. `counts` is (column, panel, m) with dense panels of 32
/// columns, as many as there are, and the strings fit in one chunk.
extern "C" int sylvite_count_tile_by_lookup_avx2(const halide_buffer_t* a,
                                                 const halide_buffer_t* panels, int32_t depth,
                                                 halide_buffer_t* counts) {
  if (counts->is_bounds_query()) {
    return 0;
  }
  constexpr int step = max_vectors * vector_columns;
  const int columns = counts->dim[1].extent * vector_columns;
  for (int first = 0; first < columns; first += step) {
    const Rows rows{.a = a->host,
                    .a_stride = a->dim[1].stride,
                    .count = counts->dim[2].extent,
                    .counts = reinterpret_cast<uint16_t*>(counts->host) + first,
                    .counts_stride = counts->dim[2].stride};
    count_chunk(rows, *panels, first, std::min(step, columns - first), 0,
                a->dim[0].extent / word_bytes, depth);
  }
  return 0;
}

}  // namespace sylvite
