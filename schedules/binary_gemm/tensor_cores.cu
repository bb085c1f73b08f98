// The XNOR GEMM on 1-bit tensor cores, which Halide cannot reach.
//
// Hopper's count the bits of a AND b, and only emulate XOR. With |x| for the set bits of x,
//     |a XOR b| = |a| + |b| - 2 |a AND b|,  so  dot = depth - 2 |a| - 2 |b| + 4 |a AND b|.
// A block of 2 x 2 warps computes a square tile. Its strings stream through a ring of stages in
// shared memory, and |a| and |b| are counted from the registers that feed the tensor cores.

#include <cstdint>

#include "generators/binary_gemm/tensor_core_layout.h"
#include "generators/bit_layout.h"

namespace sylvite::tensor_cores {
namespace {

constexpr int warp_size = 32;
/// One instruction multiplies 16 rows of A by 8 of B, over this many words.
constexpr int step_words = 8;
/// The unit of wide copies and of ldmatrix.
constexpr int piece_words = 4;
constexpr int stage_words = 2 * step_words, stage_pieces = stage_words / piece_words;
constexpr int stages = 3;

/// Where a piece of a row lies in a stage. The XOR puts the eight rows that ldmatrix reads at once
/// in different banks.
__device__ int piece_offset(int row, int piece) {
  return row * stage_words + (piece ^ (row / 2 % stage_pieces)) * piece_words;
}

/// A thread gets two adjacent outputs from each of two instructions. With B's rows staged in this
/// order, all four are adjacent and make one store.
__device__ int interleaved(int row) { return (row & ~14) | (row & 2) << 2 | (row & 12) >> 1; }

/// Copies `valid` words, and fills the rest with zeros.
template <int Words>
__device__ void copy_async(uint32_t* to, const uint32_t* from, int valid) {
  const auto shared = static_cast<uint32_t>(__cvta_generic_to_shared(to));
  if constexpr (Words == piece_words) {
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;"
                 :
                 : "r"(shared), "l"(from), "r"(valid * word_bytes));
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;"
                 :
                 : "r"(shared), "l"(from), "r"(valid * word_bytes));
  }
}

/// Brings the rows of one tile into shared memory, a stage at a time.
template <int Tile, bool Interleave>
class Loader {
 public:
  __device__ Loader(const Operand& operand, int first_row, int words)
      : first_(operand.words + first_row * operand.row_stride),
        row_stride_(operand.row_stride),
        word_stride_(operand.word_stride),
        rows_(operand.rows - first_row),
        words_(words),
        wide_(word_stride_ == 1 && row_stride_ % piece_words == 0 &&
              reinterpret_cast<uintptr_t>(first_) % sizeof(uint4) == 0) {}

  __device__ void load(uint32_t* stage, int first_word) const {
    const unsigned thread = threadIdx.x;
    if (wide_) {
#pragma unroll
      for (int row = 0; row < Tile; row += block_threads / stage_pieces) {
        copy<piece_words>(stage, row + thread / stage_pieces, thread % stage_pieces * piece_words,
                          first_word);
      }
      return;
    }
    // Neighbouring threads go along whichever axis is dense.
    const bool along_row = word_stride_ == 1;
#pragma unroll 4
    for (unsigned i = thread; i < Tile * stage_words; i += block_threads) {
      copy<1>(stage, along_row ? i / stage_words : i % Tile, along_row ? i % stage_words : i / Tile,
              first_word);
    }
  }

 private:
  template <int Words>
  __device__ void copy(uint32_t* stage, unsigned row, unsigned word, int first_word) const {
    const int at = first_word + word;
    const int valid = static_cast<int>(row) < rows_ ? max(min(words_ - at, Words), 0) : 0;
    const int64_t offset = row * row_stride_ + (Words == 1 ? at * word_stride_ : at);
    copy_async<Words>(stage +
                          piece_offset(Interleave ? interleaved(row) : row, word / piece_words) +
                          word % piece_words,
                      first_ + (valid > 0 ? offset : 0), valid);
  }

  const uint32_t* first_;
  int64_t row_stride_, word_stride_;
  int rows_, words_;
  bool wide_;
};

/// A thread's share of 16 rows by one step: words[half of the step][rows 0 to 7, or 8 to 15].
struct Fragment {
  uint32_t words[2][2];

  __device__ void load(const uint32_t* stage, int first_row, int step, unsigned lane) {
    const uint32_t* from = stage + piece_offset(first_row + lane % 16, 2 * step + lane / 16);
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0][0]), "=r"(words[0][1]), "=r"(words[1][0]), "=r"(words[1][1])
                 : "r"(static_cast<uint32_t>(__cvta_generic_to_shared(from))));
  }

  /// Clears the spare bits, given how many of the string remain from the start of the step.
  __device__ void keep_first(int bits, unsigned lane) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int kept = bits - (half * piece_words + static_cast<int>(lane % 4)) * word_bits;
      const uint32_t mask = __funnelshift_lc(~0U, 0, max(kept, 0));
      words[half][0] &= mask;
      words[half][1] &= mask;
    }
  }
};

/// both += |a AND b| for the 16 rows of `a` and one group of 8 rows of `b`.
__device__ void count_common(int (&both)[4], const Fragment& a, const Fragment& b, int group) {
  asm("mma.sync.aligned.m16n8k256.row.col.s32.b1.b1.s32.and.popc "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+r"(both[0]), "+r"(both[1]), "+r"(both[2]), "+r"(both[3])
      : "r"(a.words[0][0]), "r"(a.words[0][1]), "r"(a.words[1][0]), "r"(a.words[1][1]),
        "r"(b.words[0][group]), "r"(b.words[1][group]));
}

/// The set bits of each row of `Count` fragments. Two warps hold the same fragments, so each counts
/// every other one.
template <int Count>
class RowCounts {
 public:
  __device__ explicit RowCounts(bool odd) : odd_(odd) {}

  __device__ void add(const Fragment (&fragments)[Count]) {
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      const Fragment* pair = &fragments[i / 2 * 2];
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        ones_[i] += __popc(odd_ ? pair[1].words[half][i % 2] : pair[0].words[half][i % 2]);
      }
    }
  }

  /// Four neighbouring threads hold the parts of one row.
  __device__ void store(int* rows, unsigned lane) const {
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      int ones = ones_[i];
      ones += __shfl_xor_sync(~0U, ones, 1);
      ones += __shfl_xor_sync(~0U, ones, 2);
      if (lane % 4 == 0) {
        rows[(i / 2 * 2 + odd_) * 16 + i % 2 * 8 + lane / 4] = ones;
      }
    }
  }

 private:
  int ones_[Count] = {};
  bool odd_;
};

/// Stores the first `count` of four outputs.
__device__ void store_outputs(int32_t* to, const int (&dots)[4], int count) {
  if (count >= 4 && reinterpret_cast<uintptr_t>(to) % sizeof(int4) == 0) {
    *reinterpret_cast<int4*>(to) = {dots[0], dots[1], dots[2], dots[3]};
    return;
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if (i < count) {
      to[i] = dots[i];
    }
  }
}

template <int Tile>
__device__ void multiply_tile(const Product& p) {
  constexpr int fragments = Tile / 2 / 16;
  __shared__ alignas(128) uint32_t ring[stages][2][Tile * stage_words];

  // Consecutive blocks share a tile of the longer operand, so that it is read from memory once.
  const unsigned tiles_m = (p.a.rows + Tile - 1) / Tile, tiles_n = (p.b.rows + Tile - 1) / Tile;
  const unsigned shorter = min(tiles_m, tiles_n);
  const unsigned fast = blockIdx.x % shorter, slow = blockIdx.x / shorter;
  const int first_m = (tiles_m < tiles_n ? fast : slow) * Tile;
  const int first_n = (tiles_m < tiles_n ? slow : fast) * Tile;
  const unsigned lane = threadIdx.x % warp_size, warp = threadIdx.x / warp_size;
  const int warp_m = warp / 2 * (Tile / 2), warp_n = warp % 2 * (Tile / 2);

  const int words = (p.depth + word_bits - 1) / word_bits;
  const Loader<Tile, false> a_loader(p.a, first_m, words);
  const Loader<Tile, true> b_loader(p.b, first_n, words);
  const auto start_loading = [&](int slot, int first_word) {
    if (first_word < words) {
      a_loader.load(ring[slot][0], first_word);
      b_loader.load(ring[slot][1], first_word);
    }
    asm volatile("cp.async.commit_group;");
  };
#pragma unroll 1
  for (int slot = 0; slot < stages - 1; ++slot) {
    start_loading(slot, slot * stage_words);
  }

  int both[fragments][fragments][2][4] = {};
  RowCounts<fragments> a_counts(warp_n != 0), b_counts(warp_m != 0);
  for (int word = 0, slot = 0; word < words; word += stage_words, slot = (slot + 1) % stages) {
    asm volatile("cp.async.wait_group %0;" : : "n"(stages - 2));
    __syncthreads();  // This stage has arrived, and every warp has finished with the one before.
    start_loading((slot + stages - 1) % stages, word + (stages - 1) * stage_words);
#pragma unroll
    for (int step = 0; step < stage_words / step_words; ++step) {
      Fragment a[fragments], b[fragments];
#pragma unroll
      for (int i = 0; i < fragments; ++i) {
        a[i].load(ring[slot][0], warp_m + 16 * i, step, lane);
        b[i].load(ring[slot][1], warp_n + 16 * i, step, lane);
      }
      if (const int bits = p.depth - (word + step * step_words) * word_bits;
          bits < step_words * word_bits) {
#pragma unroll
        for (int i = 0; i < fragments; ++i) {
          a[i].keep_first(bits, lane);
          b[i].keep_first(bits, lane);
        }
      }
#pragma unroll
      for (int i = 0; i < fragments; ++i) {
#pragma unroll
        for (int j = 0; j < 2 * fragments; ++j) {
          count_common(both[i][j / 2][j % 2], a[i], b[j / 2], j % 2);
        }
      }
      a_counts.add(a);
      b_counts.add(b);
    }
  }

  __syncthreads();  // The ring now holds the counts.
  int* const a_ones = reinterpret_cast<int*>(ring[0][0]) + warp_m;
  int* const b_ones = reinterpret_cast<int*>(ring[0][1]) + warp_n;
  a_counts.store(a_ones, lane);
  b_counts.store(b_ones, lane);
  __syncthreads();

#pragma unroll
  for (int i = 0; i < 2 * fragments; ++i) {
    const int row = 8 * i + lane / 4, m = first_m + warp_m + row;
    const int row_term = p.depth - 2 * a_ones[row];
#pragma unroll
    for (int j = 0; j < fragments; ++j) {
      const int n = first_n + warp_n + 16 * j + lane % 4 * 4;
      int dots[4];
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        dots[k] = row_term - 2 * b_ones[16 * j + k / 2 * 8 + lane % 4 * 2 + k % 2] +
                  4 * both[i / 2][j][k / 2][i % 2 * 2 + k % 2];
      }
      if (m < p.a.rows) {
        store_outputs(p.out + m * p.out_stride + n, dots, p.b.rows - n);
      }
    }
  }
}

}  // namespace

extern "C" __global__ __launch_bounds__(block_threads, 2) void large_tiles(const Product product) {
  multiply_tile<large_tile>(product);
}

extern "C" __global__ __launch_bounds__(block_threads, 4) void small_tiles(const Product product) {
  multiply_tile<small_tile>(product);
}

}  // namespace sylvite::tensor_cores
