// The XNOR GEMM on 1-bit tensor cores, which Halide cannot reach.
//
// Hopper's count the bits of a AND b, and only emulate XOR. With |x| for the set bits of x,
//     |a XOR b| = |a| + |b| - 2 |a AND b|,  so  dot = depth - 2 |a| - 2 |b| + 4 |a AND b|.
// A block computes a square tile. Its strings stream through a ring of stages in shared memory,
// where the threads that copied them also count |a| and |b|.

#include <cstdint>
#include <type_traits>

#include "generators/bit_layout.h"
#include "generators/tensor_core_layout.h"
#include "schedules/tensor_core_stages.cuh"

namespace sylvite::tensor_cores {
namespace {

// The output steps of generators/binary_gemm.h. Leaving them to Halide would take a second pass
// over the output, which doubles the time.

struct IntegerOutput {
  using Type = int32_t;
  __device__ Type operator()(int dot, float /*row_scale*/) const { return dot; }
  __device__ void read_column(const Product& /*p*/, int /*n*/) {}
};

struct FloatOutput {
  using Type = float;
  __device__ Type operator()(int dot, float row_scale) const {
    return __fadd_rn(__fmul_rn(__fmul_rn(dot, row_scale), column_scale), bias);
  }
  __device__ void read_column(const Product& p, int n) {
    column_scale = p.column_scale != nullptr ? p.column_scale[n] : 1.0F;
    bias = p.bias != nullptr ? p.bias[n] : -0.0F;
  }
  float column_scale, bias;
};

struct FixedOutput {
  using Type = int16_t;
  __device__ Type operator()(int dot, float row_scale) const {
    // The conversion saturates, and turns NaN into 0.
    const int scale = saturated(__float2int_rz(row_scale * 256.0F));
    return saturated(max(min(dot, -INT16_MIN), INT16_MIN) * scale);
  }
  __device__ void read_column(const Product& /*p*/, int /*n*/) {}
  static __device__ int saturated(int value) { return max(min(value, INT16_MAX), INT16_MIN); }
};

template <class T>
struct alignas(4 * sizeof(T)) Four {
  T values[4];
};

/// A thread's four outputs of a row. They are adjacent if the output is aligned for one wide store,
/// and otherwise far enough apart for a warp's narrow stores to be adjacent.
template <int Spacing, class T>
__device__ Four<T> load_four(const T* from, int count = 4 * Spacing) {
  Four<T> four{};
  if constexpr (Spacing == 1) {
    four = *reinterpret_cast<const Four<T>*>(from);
  } else {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (i * Spacing < count) {
        four.values[i] = from[i * Spacing];
      }
    }
  }
  return four;
}

/// `count` columns remain in the row.
template <int Spacing, class T>
__device__ void store_four(T* to, Four<T> four, int count, bool accumulate) {
  if (accumulate) {
    const Four<T> previous = load_four<Spacing>(to, count);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      four.values[i] += previous.values[i];
    }
  }
  if constexpr (Spacing == 1) {
    *reinterpret_cast<Four<T>*>(to) = four;
  } else {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (i * Spacing < count) {
        to[i * Spacing] = four.values[i];
      }
    }
  }
}

/// What the ring holds once the strings have passed through it.
template <int Tile>
struct Totals {
  /// The padding keeps rows in different banks.
  static constexpr int stride = Tile + 8;

  int a_ones[Tile], b_ones[Tile];
  float row_scales[Tile];
  int rows[block_threads / warp_size][8 * stride];
};

/// Each warp passes eight rows at a time through shared memory, so that it stores whole rows.
template <int Tile, class Output, int Spacing>
__device__ void store_tile(const Product& p, int first_m, int first_n,
                           const CommonBits<Tile>& common, Totals<Tile>& totals) {
  using T = typename Output::Type;
  constexpr int lanes_per_row = Tile / 4, stride = Totals<Tile>::stride;
  const unsigned lane = threadIdx.x % warp_size;
  const int column = lane % lanes_per_row * (Spacing == 1 ? 4 : 1), n = first_n + column;
  Output outputs[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    outputs[i].read_column(p, min(n + i * Spacing, p.b.rows - 1));
  }
  __syncthreads();  // The totals are complete.

  const auto b_ones = load_four<Spacing>(totals.b_ones + column);
  int* const rows = totals.rows[threadIdx.x / warp_size];
#pragma unroll
  for (int group = 0; group < Tile / 32; ++group) {
    const int first_row = common.store_rows(group, rows, stride);
    __syncwarp();
#pragma unroll 2
    for (int row = lane / lanes_per_row; row < 8; row += warp_size / lanes_per_row) {
      const auto both = load_four<Spacing>(rows + row * stride + column);
      const int base = p.depth - 2 * totals.a_ones[first_row + row];
      Four<T> results;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        results.values[i] = outputs[i](base - 2 * b_ones.values[i] + 4 * both.values[i],
                                       totals.row_scales[first_row + row]);
      }
      if (const int m = first_m + first_row + row; m < p.a.rows && n < p.b.rows) {
        store_four<Spacing>(static_cast<T*>(p.out) + m * p.out_stride + n, results, p.b.rows - n,
                            std::is_same_v<T, float> && p.accumulate);
      }
    }
    __syncwarp();
  }
}

template <int Tile, class Output>
__device__ void multiply_tile(const Product& p) {
  constexpr int stages = Tile == large_tile ? 3 : 4;
  __shared__ alignas(1024) uint32_t ring[stages][2][Tile * stage_words];

  // Consecutive blocks share a tile of the longer operand, so that it is read from memory once.
  const unsigned tiles_m = (p.a.rows + Tile - 1) / Tile, tiles_n = (p.b.rows + Tile - 1) / Tile;
  const unsigned shorter = min(tiles_m, tiles_n);
  const unsigned fast = blockIdx.x % shorter, slow = blockIdx.x / shorter;
  const int first_m = (tiles_m < tiles_n ? fast : slow) * Tile;
  const int first_n = (tiles_m < tiles_n ? slow : fast) * Tile;

  const int words = (p.depth + word_bits - 1) / word_bits;
  Loader<Tile> a(p.a, first_m, p.depth), b(p.b, first_n, p.depth);
  const auto start_loading = [&](int slot, int word) {
    if (word < words) {
      a.start(ring[slot][0], word);
      b.start(ring[slot][1], word);
    }
    end_copy_group();
  };
#pragma unroll 1
  for (int slot = 0; slot < stages - 1; ++slot) {
    start_loading(slot, slot * stage_words);
  }
  const int own_row = min(first_m + static_cast<int>(threadIdx.x), p.a.rows - 1);
  const float row_scale = p.row_scale != nullptr ? p.row_scale[own_row] : 1.0F;

  CommonBits<Tile> common;
  for (int word = 0, slot = 0; word < words; word += stage_words, slot = (slot + 1) % stages) {
    wait_for_copies<stages - 2>();
    a.finish(ring[slot][0], word);
    b.finish(ring[slot][1], word);
    common.wait();
    __syncthreads();  // This stage is ready, and every warp has finished with the one before.
    common.start(ring[slot][0], ring[slot][1]);
    start_loading((slot + stages - 1) % stages, word + (stages - 1) * stage_words);
  }
  common.wait();
  __syncthreads();  // Every warp has finished with the ring.

  static_assert(sizeof(Totals<Tile>) <= sizeof(ring));
  auto& totals = reinterpret_cast<Totals<Tile>&>(ring);
  a.store_counts(totals.a_ones);
  b.store_counts(totals.b_ones);
  if (threadIdx.x < Tile) {
    totals.row_scales[threadIdx.x] = row_scale;
  }
  if (p.out_stride % 4 == 0 && p.b.rows % 4 == 0 &&
      reinterpret_cast<uintptr_t>(p.out) % sizeof(Four<typename Output::Type>) == 0) {
    store_tile<Tile, Output, 1>(p, first_m, first_n, common, totals);
  } else {
    store_tile<Tile, Output, Tile / 4>(p, first_m, first_n, common, totals);
  }
}

}  // namespace

#define SYLVITE_KERNELS(name, Output)                                                      \
  extern "C" __global__ __launch_bounds__(block_threads, 2) void name##_large(Product p) { \
    multiply_tile<large_tile, Output>(p);                                                  \
  }                                                                                        \
  extern "C" __global__ __launch_bounds__(block_threads) void name##_small(Product p) {    \
    multiply_tile<small_tile, Output>(p);                                                  \
  }

SYLVITE_KERNELS(i32, IntegerOutput)
SYLVITE_KERNELS(f32, FloatOutput)
SYLVITE_KERNELS(q8_8, FixedOutput)

}  // namespace sylvite::tensor_cores
