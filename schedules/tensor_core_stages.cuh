// How bit strings reach shared memory, and how tensor cores multiply them there.
#pragma once

#include <cstdint>

#include "generators/bit_layout.h"
#include "generators/tensor_core_layout.h"

namespace sylvite::tensor_cores {

constexpr int warp_size = 32;
/// One instruction multiplies this many words of each string.
constexpr int step_words = 8;
/// The unit of wide copies, and of the tensor cores' reads.
constexpr int piece_words = 4;
constexpr int stage_words = 2 * step_words, stage_pieces = stage_words / piece_words;

/// Where a piece of a row lies in a stage. This is PTX's 64-byte swizzle, which puts one piece of
/// eight rows in different banks.
inline __device__ unsigned piece_offset(unsigned row, unsigned piece) {
  return row * stage_words + (piece ^ (row / 2 % stage_pieces)) * piece_words;
}

inline __device__ uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

inline __device__ void end_copy_group() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int PendingGroups>
__device__ void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(PendingGroups) : "memory");
}

/// Copies the rows of a tile a stage at a time, and counts their bits. A thread has the same piece
/// of every 32nd row. Rows past the end keep whatever the stage held, as their outputs are dropped.
template <int Tile>
class Loader {
 public:
  __device__ Loader(const Operand& operand, int first_row, int depth)
      : from_(operand.words + (first_row + row()) * operand.row_stride +
              word() * operand.word_stride),
        pass_stride_(pass_rows * operand.row_stride),
        word_stride_(operand.word_stride),
        rows_left_(operand.rows - first_row - row()),
        bits_left_(depth - word() * word_bits),
        wide_(word_stride_ == 1 && (operand.row_stride % piece_words == 0 || operand.rows == 1) &&
              reinterpret_cast<uintptr_t>(operand.words) % sizeof(uint4) == 0) {}

  __device__ void start(uint32_t* stage, int first_word) const {
    const int bits = bits_left_ - first_word * word_bits;
    const uint32_t* from = from_ + first_word * word_stride_;
    const uint32_t to = shared_address(own_piece(stage, 0));
    constexpr int pass_bytes = pass_rows * stage_words * word_bytes;
    if (wide_ && bits > (piece_words - 1) * word_bits) {
#pragma unroll
      for (int pass = 0; pass < passes; ++pass) {
        if (pass * pass_rows < rows_left_) {
          asm volatile(
              "cp.async.cg.shared.global.L2::128B [%0], [%1], 16;" ::"r"(to + pass * pass_bytes),
              "l"(from + pass * pass_stride_));
        }
      }
      return;
    }
#pragma unroll 1
    for (int i = 0; i < piece_words && i * word_bits < bits; ++i, from += word_stride_) {
#pragma unroll
      for (int pass = 0; pass < passes; ++pass) {
        if (pass * pass_rows < rows_left_) {
          asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(to + pass * pass_bytes +
                                                                        i * word_bytes),
                       "l"(from + pass * pass_stride_));
        }
      }
    }
  }

  /// Once this thread's copies have arrived: clears what lies past the depth, and counts the rest.
  __device__ void finish(uint32_t* stage, int first_word) {
    if (const int bits = bits_left_ - first_word * word_bits; bits < piece_words * word_bits) {
      const auto mask = [&](int i) {
        return __funnelshift_lc(~0U, 0, max(bits - i * word_bits, 0));
      };
#pragma unroll
      for (int pass = 0; pass < passes; ++pass) {
        uint4& piece = *own_piece(stage, pass);
        piece = {piece.x & mask(0), piece.y & mask(1), piece.z & mask(2), piece.w & mask(3)};
      }
    }
#pragma unroll
    for (int pass = 0; pass < passes; ++pass) {
      const uint4 piece = *own_piece(stage, pass);
      ones_[pass] += __popc(piece.x) + __popc(piece.y) + __popc(piece.z) + __popc(piece.w);
    }
  }

  __device__ void store_counts(int* counts) const {
#pragma unroll
    for (int pass = 0; pass < passes; ++pass) {
      int ones = ones_[pass];
      ones += __shfl_xor_sync(~0U, ones, 1);
      ones += __shfl_xor_sync(~0U, ones, 2);
      if (word() == 0) {
        counts[pass * pass_rows + row()] = ones;
      }
    }
  }

 private:
  static constexpr int pass_rows = block_threads / stage_pieces, passes = Tile / pass_rows;

  static __device__ int row() { return threadIdx.x / stage_pieces; }
  static __device__ int word() { return threadIdx.x % stage_pieces * piece_words; }
  static __device__ uint4* own_piece(uint32_t* stage, int pass) {
    return reinterpret_cast<uint4*>(stage + pass * pass_rows * stage_words +
                                    piece_offset(row(), threadIdx.x % stage_pieces));
  }

  const uint32_t* from_;
  int64_t pass_stride_, word_stride_;
  int rows_left_, bits_left_;
  bool wide_;
  int ones_[passes] = {};
};

/// |a AND b| for a tile, in squares of 64. A warp has 16 rows of each square. For every 8 columns,
/// a thread has two adjacent ones of one row, and then of the row 8 below.
template <int Tile>
class CommonBits {
 public:
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  /// Hopper's tensor cores read shared memory themselves, and work in the background.
  __device__ void start(const uint32_t* a, const uint32_t* b) {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    for_each_square([&](int (&c)[32], int row, int column, int step) {
      asm volatile(
          "wgmma.mma_async.sync.aligned.m64n64k256.s32.b1.b1.and.popc "
          "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, "
          "%19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, %32, %33, 1;"
          : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3]), "+r"(c[4]), "+r"(c[5]), "+r"(c[6]),
            "+r"(c[7]), "+r"(c[8]), "+r"(c[9]), "+r"(c[10]), "+r"(c[11]), "+r"(c[12]), "+r"(c[13]),
            "+r"(c[14]), "+r"(c[15]), "+r"(c[16]), "+r"(c[17]), "+r"(c[18]), "+r"(c[19]),
            "+r"(c[20]), "+r"(c[21]), "+r"(c[22]), "+r"(c[23]), "+r"(c[24]), "+r"(c[25]),
            "+r"(c[26]), "+r"(c[27]), "+r"(c[28]), "+r"(c[29]), "+r"(c[30]), "+r"(c[31])
          : "l"(descriptor(a, row, step)), "l"(descriptor(b, column, step)));
    });
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  }

  /// Waits for the last start(), and shows this thread's writes to the next.
  __device__ void wait() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
    // Without this the compiler could read the counts before the wait.
    for_each_square([](int (&c)[32], int, int, int) {
#pragma unroll
      for (int& count : c) {
        asm volatile("" : "+r"(count)::"memory");
      }
    });
  }
#else
  __device__ void start(const uint32_t* a, const uint32_t* b) {
    for_each_square([&](int (&c)[32], int row, int column, int step) {
      const uint4 left = fragment(a, row + threadIdx.x / warp_size * 16, step);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const uint4 right = fragment(b, column + 16 * i, step);
        multiply(c + 8 * i, left, right.x, right.z);
        multiply(c + 8 * i + 4, left, right.y, right.w);
      }
    });
  }

  __device__ void wait() {}
#endif

  /// Writes one of this warp's groups of eight rows, and returns where it starts in the tile.
  __device__ int store_rows(int group, int* to, int stride) const {
    const unsigned lane = threadIdx.x % warp_size;
#pragma unroll
    for (int i = 0; i < Tile / 8; ++i) {
      const int* pair = &counts_[group / 2][i / 8][i % 8 * 4 + group % 2 * 2];
      *reinterpret_cast<int2*>(to + lane / 4 * stride + 8 * i + lane % 4 * 2) = {pair[0], pair[1]};
    }
    return group / 2 * side + threadIdx.x / warp_size * 16 + group % 2 * 8;
  }

 private:
  static constexpr int side = 64, squares = Tile / side;

  template <class Visit>
  __device__ void for_each_square(const Visit& visit) {
#pragma unroll
    for (int step = 0; step < stage_words / step_words; ++step) {
#pragma unroll
      for (int i = 0; i < squares * squares; ++i) {
        visit(counts_[i / squares][i % squares], i / squares * side, i % squares * side, step);
      }
    }
  }

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  /// In units of 16 bytes: the address, and the distance between groups of 8 rows. Then the
  /// swizzle.
  static __device__ uint64_t descriptor(const uint32_t* stage, int row, int step) {
    const uint32_t address = shared_address(stage + row * stage_words + step * step_words);
    return (address & 0x3FFFF) >> 4 | uint64_t{8 * stage_pieces} << 32 | uint64_t{2} << 62;
  }
#else
  /// This thread's share of 16 rows: of the first piece of each group of 8, then of the second.
  static __device__ uint4 fragment(const uint32_t* stage, int row, int step) {
    const unsigned lane = threadIdx.x % warp_size;
    uint4 words;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
                 : "r"(shared_address(stage + piece_offset(row + lane % 16, 2 * step + lane / 16)))
                 : "memory");
    return words;
  }

  static __device__ void multiply(int* c, const uint4& a, uint32_t b_first, uint32_t b_second) {
    asm("mma.sync.aligned.m16n8k256.row.col.s32.b1.b1.s32.and.popc "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b_first), "r"(b_second));
  }
#endif

  int counts_[squares][squares][32] = {};
};

}  // namespace sylvite::tensor_cores
