// pack_bytes is pack_bits on a tile, and then a kernel that reverses the bits of each byte.

#include <algorithm>
#include <array>
#include <cstddef>

#include "generators/bit_layout.h"
#include "kernels/hamming.h"
#include "runtime/call.h"
#include "schedules/hamming/plan.h"
#include "schedules/pack_bits/plan.h"
#include "schedules/plan/loop_nest.h"
#include "schedules/plan/scratch.h"
#include "schedules/plan/tiling.h"
#include "sylvite/pack_bits.h"
#include "wrappers/checks.h"

namespace sylvite::hamming {
namespace {

/// They lie on the stack, and stay in the L1 cache between the two steps.
constexpr int64_t tile_words = 4096;

void pack_tile(runtime::Call& call, const AnyConstView& x, const View<uint8_t, 2>& out,
               uint8_t offset, const PackBytesOptions& options) {
  Scratch<uint32_t, tile_words> scratch(tile_words);
  const View<uint32_t, 2> words = scratch.view(std::array{x.extent(0), packed_words(x.extent(1))});
  pack_bits(x, words, {.zero_is_positive = options.zero_is_positive},
            Context::cpu(1).with_max_isa(call.isa()));

  const int64_t stride = words.extent(1) * word_bytes;
  const bool is_dense = out.extent(1) == stride && out.stride(0) == stride;
  const View<uint8_t, 2> to =
      is_dense ? View<uint8_t, 2>(out.data(), {1, out.extent(0) * stride}) : out;
  const Rows from(reinterpret_cast<uint8_t*>(words.data()), to.extents(), {stride, 1});
  call.run(kernels::reverse_bits, runtime::ShapeClass::general, from, offset, to);
}

}  // namespace

void run_pack_bytes(const AnyConstView& x, const AnyView& out, const PackBytesOptions& options,
                    const Context& context) {
  runtime::Call call(context, encoding_nanoseconds(x));
  if (is_empty(x)) {
    return;
  }
  // The innermost loop runs over the rows of a matrix, and the others over matrices.
  LoopNest loops;
  for (int axis = x.rank() - 2; axis >= 0; --axis) {
    loops.add({x.extent(axis), x.stride(axis), out.stride(axis)});
  }
  const Loop row_loop = loops.or_single(0);
  const int64_t length = x.extent(x.rank() - 1), width = std::min(length, tile_words * word_bits);
  const Tiling<3> tiling({loops.steps(1), row_loop.extent, length},
                         {1, tile_words / packed_words(width), width});
  tiling.for_each(call, [&](const Tiling<3>::Tile& tile, runtime::Call& inner) {
    const auto& [matrix, rows, columns] = tile;
    const LoopOffsets start = loops.offsets_at(matrix.first, 1);
    const int64_t from = start.in + rows.first * row_loop.in + columns.first;
    const int64_t to = start.out + rows.first * row_loop.out + columns.first / 8;
    pack_tile(inner,
              {static_cast<const std::byte*>(x.data()) + from * x.type().bytes,
               x.type(),
               {rows.count, columns.count},
               {row_loop.in, 1}},
              {static_cast<uint8_t*>(out.data()) + to,
               {rows.count, ceil_div(columns.count, 8)},
               {row_loop.out, 1}},
              out.type() == type_of<int8_t> ? 128 : 0, options);
  });
}

}  // namespace sylvite::hamming
