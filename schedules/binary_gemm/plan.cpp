// Chooses how B is read, and cuts the product into runs of kernels.

#include "schedules/binary_gemm/plan.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include "kernels/binary_gemm.h"
#include "runtime/call.h"
#include "runtime/machine.h"
#include "schedules/pack_weights/plan.h"
#include "schedules/plan/scratch.h"
#include "schedules/plan/tiling.h"

namespace sylvite::xnor_gemm {
namespace {

/// A server's last cache is large, but many cores share it.
constexpr int64_t most_cached_bytes = int64_t{16} << 20;

using runtime::Call;
using runtime::ShapeClass;
using Tile = Tiling<2>::Tile;
namespace route = routes::binary_gemm;
namespace threshold = thresholds::binary_gemm;

/// An allocation would be a fifth of a tiny product's time.
using WeightScratch = Scratch<uint32_t, 2048>;

template <class Output>
struct Kernels;

template <>
struct Kernels<Dots> {
  static constexpr auto panels = kernels::binary_gemm_i32;
  static constexpr auto rows = kernels::binary_gemm_by_rows_i32;
  static constexpr auto generic = kernels::generic_gemm_i32;
};

template <>
struct Kernels<ScaledFloats> {
  static constexpr auto panels = kernels::binary_gemm_f32;
  static constexpr auto rows = kernels::binary_gemm_by_rows_f32;
  static constexpr auto generic = kernels::generic_gemm_f32;
};

template <>
struct Kernels<FixedPoint> {
  static constexpr auto panels = kernels::binary_gemm_q8_8;
  static constexpr auto rows = kernels::binary_gemm_by_rows_q8_8;
  static constexpr auto generic = kernels::generic_gemm_q8_8;
};

double estimated_nanoseconds(int64_t rows, int64_t columns, int64_t words, Isa isa) {
  // At best 32 words of products, or 12 words of weights read, in a nanosecond. Storing a result
  // costs about as much as four words of products, and starting a row as much as eight columns.
  const double products = static_cast<double>(rows * (words + 4)) / (isa == Isa::baseline ? 8 : 32);
  return static_cast<double>(columns + 8) * products + static_cast<double>(columns * words) / 12;
}

ShapeClass panel_class(int64_t rows, int64_t columns, int64_t words, Isa isa) {
  if (columns <= threshold::few_columns(isa)) {
    return ShapeClass::few_columns;
  }
  if (rows > threshold::few_rows(isa)) {
    const int64_t steps = rows * panel_count(columns) * (words + 2);
    return steps <= threshold::few_steps(isa) ? ShapeClass::few_rows : ShapeClass::general;
  }
  // Memory serves several streams faster than one, and long panels are far enough apart to be such.
  // Other cores share the last cache, so only a part of it counts.
  constexpr int64_t long_panel_words = 64;
  return words >= long_panel_words && columns * words * word_bytes >=
                                          std::min(runtime::caches().last / 8, most_cached_bytes)
             ? ShapeClass::streaming
             : ShapeClass::few_rows;
}

/// Each row of a plain B is a stream. Beyond the L2 cache, the CPU can follow only a few at once.
ShapeClass plain_class(int64_t columns, int64_t words) {
  constexpr int64_t streams = 8;
  return words > streams && columns * words * word_bytes > runtime::caches().second / 4
             ? ShapeClass::plain
             : ShapeClass::few_rows;
}

/// The tuned kernels read words as bytes.
template <int Rank>
View<const uint8_t, Rank> as_bytes(const View<const uint32_t, Rank>& words) {
  auto extents = words.extents();
  auto strides = words.strides();
  for (int axis = 0; axis < Rank - 1; ++axis) {
    // Unsigned, since the stride of a lone row is not limited.
    strides[axis] = static_cast<int64_t>(static_cast<uint64_t>(strides[axis]) * word_bytes);
  }
  extents.back() *= word_bytes;
  strides.back() = 1;
  return {reinterpret_cast<const uint8_t*>(words.data()), extents, strides, words.memory()};
}

/// A product whose output is not empty, and whose operands have words. The longer routes are not
/// inline, so that a tiny call pays for neither their stack nor their registers.
template <class Output>
struct Product {
  const Words& a;
  const Weights& b;
  int32_t depth;
  const Output& output;

  void compute(Call& call) const {
    const int64_t columns = b.columns(), words = a.extent(1);
    const bool is_packed = b.packed() != nullptr;
    const bool is_plain = !is_packed && !b.is_transposed();
    // A depth of 0 comes with a step of zeros. Panels must end in the word where the depth does.
    if ((prefers_rows(columns, words) || depth == 0) && route::along_depth.take()) {
      return is_plain ? with_copied_rows(call) : with_rows(call, weight_rows(b));
    }
    // With few rows, each weight is read too seldom to repay a copy.
    const bool in_place = !is_packed && a.extent(0) <= threshold::few_rows(call.isa());
    if (in_place && !is_plain && words >= max_step_words && route::transposed_in_place.take()) {
      return with_rows(call, b.words());
    }
    int64_t done = 0;
    if (in_place && is_plain && columns >= panel_columns && route::plain_in_place.take()) {
      done = columns / panel_columns * panel_columns;
      const Panels whole(b.words().data(), {done / panel_columns, words, panel_columns},
                         {panel_columns, b.words().stride(0), 1});
      run(call, Kernels<Output>::panels, plain_class(done, words), as_bytes(a), as_bytes(whole),
          all_rows(), {0, done});
      if (done == columns) {
        return;
      }
    }
    if (depth == 0 || !route::panels.take()) {
      with_formula(call, done);
    } else if (!is_packed) {
      with_copied_panels(call, b, done);
    } else if (PackedLayout::is_in_panels(*b.packed())) {
      with_panels(call, PackedLayout::panels(*b.packed()), {0, columns});
    } else {
      with_copied_panels(call, transposed(weight_rows(b)), 0);
    }
  }

 private:
  [[nodiscard]] Range all_rows() const { return {0, a.extent(0)}; }

  /// Flattened, since a tiny call would notice each copy of a view.
  template <class Kernel, class Left, class Right>
  [[gnu::flatten]] void run(Call& call, Kernel kernel, ShapeClass shape_class, const Left& left,
                            const Right& right, Range rows, Range columns) const {
    output.pass(rows, columns, [&](const auto&... rest) {
      call.run(kernel, shape_class, left, right, depth, rest...);
    });
  }

  /// Takes the columns from `start` on, which is where a panel starts.
  [[gnu::noinline]] void with_formula(Call& call, int64_t start) const {
    route::generic.note();
    // A checkpoint comes between tiles, so a deep tile has few rows.
    const int64_t tile_rows = (int64_t{1} << 14) / a.extent(1);
    const Tiling<2> tiling({b.columns() - start, a.extent(0)}, {panel_columns, tile_rows});
    tiling.for_each(call, [&](const Tile& tile, Call& inner) {
      const Range columns{start + tile[0].first, tile[0].count}, rows = tile[1];
      run(inner, Kernels<Output>::generic, ShapeClass::general, a.slice(0, rows.first, rows.count),
          weight_rows_in_panel(b, columns.first, columns.count), rows, columns);
    });
  }

  void with_rows(Call& call, const Words& right) const {
    const int64_t columns = right.extent(0);
    run(call, Kernels<Output>::rows,
        a.extent(0) >= columns ? ShapeClass::few_columns : ShapeClass::few_rows, as_bytes(a),
        as_bytes(right), all_rows(), {0, columns});
  }

  [[gnu::noinline]] void with_copied_rows(Call& call) const {
    WeightScratch scratch(b.columns() * a.extent(1));
    const View<uint32_t, 2> copy = scratch.view(std::array{b.columns(), a.extent(1)});
    copy_columns(weight_rows(b), copy);
    with_rows(call, copy);
  }

  void with_panels(Call& call, const Panels& panels, Range columns) const {
    const int64_t rows = a.extent(0), words = a.extent(1);
    const ShapeClass shape_class = panel_class(rows, columns.count, words, call.isa());
    // Beyond this depth, one of a kernel's blocks could keep a checkpoint waiting. A custom kernel
    // may have been compiled for the whole shape.
    constexpr int64_t deep_words = 1 << 14;
    if (words > deep_words && rows > threshold::few_rows(call.isa()) && !call.has_custom_kernel())
        [[unlikely]] {
      return with_deep_panels(call, shape_class, panels, columns);
    }
    run(call, Kernels<Output>::panels, shape_class, as_bytes(a), as_bytes(panels), all_rows(),
        columns);
  }

  /// No cache holds a block of such depth, so smaller pieces lose nothing.
  [[gnu::noinline]] void with_deep_panels(Call& call, ShapeClass shape_class, const Panels& panels,
                                          Range columns) const {
    constexpr int64_t piece_rows = 64, piece_columns = 2 * panel_columns;
    const Tiling<2> pieces({columns.count, a.extent(0)}, {piece_columns, piece_rows});
    pieces.for_each(call, [&](const Tile& piece, Call& inner) {
      const auto [first, count] = piece[0];
      const Range rows = piece[1];
      run(inner, Kernels<Output>::panels, shape_class, as_bytes(a.slice(0, rows.first, rows.count)),
          as_bytes(panels.slice(0, first / panel_columns, panel_count(count))), rows,
          {columns.first + first, count});
    });
  }

  /// Lays the columns from `start` on out in panels, a block at a time.
  [[gnu::noinline]] void with_copied_panels(Call& call, const Weights& unpacked,
                                            int64_t start) const {
    // Pairs of panels, which is the width of the general tiles.
    constexpr int64_t unit = int64_t{2} * panel_columns;
    const int64_t words = a.extent(1), columns = unpacked.columns() - start;
    Tiling<1> blocks({columns});
    if (columns > unit) {
      const int64_t units = threshold::block_bytes(call.isa()) / (words * unit * word_bytes);
      blocks.cut(0, std::max<int64_t>(units, 1) * unit);
    }
    call.for_each(blocks.count(), [&](int64_t index, Call& inner) {
      const Range block = blocks.at(index)[0];
      const int64_t first = start + block.first, count = block.count;
      WeightScratch scratch(panel_count(count) * panel_columns * words);
      with_panels(inner, fill_panels(inner, unpacked, first, count, scratch.data()),
                  {first, count});
    });
  }
};

}  // namespace

template <class Output>
void multiply(const Words& a, const Weights& b, int64_t depth, const Output& output,
              const Context& context) {
  if constexpr (runtime::has_cuda) {
    if (context.memory() == Memory::cuda) {
      return multiply_on_gpu(a, b, depth, output, context);
    }
  }
  const int64_t rows = a.extent(0), columns = b.columns();
  Call call(context, estimated_nanoseconds(rows, columns, a.extent(1), context.isa()));
  if (rows == 0 || columns == 0) {
    return;
  }
  if (depth > 0) {
    return Product<Output>{a, b, static_cast<int32_t>(depth), output}.compute(call);
  }
  // A kernel reads at least one step of words, of which a depth of 0 keeps nothing.
  static constexpr std::array<uint32_t, max_step_words> zeros{};
  const auto zero_rows = [](int64_t count) {
    return Words(zeros.data(), {count, max_step_words}, {0, 1});
  };
  Product<Output>{zero_rows(rows), transposed(zero_rows(columns)), 0, output}.compute(call);
}

template void multiply(const Words&, const Weights&, int64_t, const Dots&, const Context&);
template void multiply(const Words&, const Weights&, int64_t, const ScaledFloats&, const Context&);
template void multiply(const Words&, const Weights&, int64_t, const FixedPoint&, const Context&);

}  // namespace sylvite::xnor_gemm
