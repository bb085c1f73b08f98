#include "sylvite/binary_gemm.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <optional>

#include "generators/cache_layout.h"
#include "kernels/binary_gemm.h"
#include "runtime/call.h"
#include "schedules/binary_gemm/plan/gpu.h"
#include "schedules/pack_weights/plan.h"
#include "schedules/plan/aligned_bytes.h"
#include "schedules/plan/rounding.h"
#include "wrappers/checks.h"

namespace sylvite {
namespace {

using runtime::Call;
using runtime::ShapeClass;
using Floats = View<const float, 1>;

/// Up to this many rows of A, nothing is gained by working on several at once.
constexpr int64_t few_rows = 2;

/// Unpacked weights are laid out about this many words at a time, which stay in the L2 cache.
constexpr int64_t block_words = int64_t{32} * 1024;

/// Up to this many columns, most of a general tile would be empty.
constexpr int64_t few_columns = 16;

/// Beyond this depth, one of a kernel's blocks could keep a checkpoint waiting. No cache holds such
/// a block, so nothing is lost by taking the output in smaller pieces.
constexpr int64_t deep_words = 1 << 14, deep_piece_rows = 64, deep_piece_columns = 128;

/// Some rows or columns of the output.
struct Range {
  int64_t first, count;
};

template <class T>
View<T, 2> part_of(const View<T, 2>& out, Range rows, Range columns) {
  return out.slice(0, rows.first, rows.count).slice(1, columns.first, columns.count);
}

Floats part_of(const Floats& values, Range range) {
  return values.slice(0, range.first, range.count);
}

double estimated_nanoseconds(int64_t rows, int64_t columns, int64_t words, Isa isa) {
  // At best 32 words of products, or 12 words of weights read, in a nanosecond. Storing a result
  // costs about as much as four words of products, and starting a row as much as eight columns.
  const double products = static_cast<double>(rows * (words + 4)) / (isa == Isa::baseline ? 8 : 32);
  return static_cast<double>(columns + 8) * products + static_cast<double>(columns * words) / 12;
}

ShapeClass panel_class(int64_t rows, int64_t columns, int64_t words) {
  if (columns <= few_columns) {
    return ShapeClass::few_columns;
  }
  if (rows > few_rows) {
    // A product this small is over before the general schedule has earned back its set-up.
    constexpr int64_t few_steps = 48;
    return rows * panel_count(columns) * (words + 2) <= few_steps ? ShapeClass::few_rows
                                                                  : ShapeClass::general;
  }
  // Memory serves several streams faster than one, and long panels are far enough apart to be such.
  constexpr int64_t long_panel_words = 64, uncached_words = 1 << 20;
  return words >= long_panel_words && columns * words >= uncached_words ? ShapeClass::streaming
                                                                        : ShapeClass::few_rows;
}

/// Each row of a plain B is a stream. Beyond the L2 cache, the CPU can follow only a few at once.
ShapeClass plain_class(int64_t columns, int64_t words) {
  constexpr int64_t streams = 8, cached_words = block_words;
  return words > streams && columns * words > cached_words ? ShapeClass::plain
                                                           : ShapeClass::few_rows;
}

/// The kernels read words as bytes.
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

Words::Extents checked_shape(const Checks& checks, const Words& a, const Weights& b,
                             int64_t depth) {
  check_weights_shape(checks, b, depth);
  if (a.extent(1) != packed_words(depth)) {
    checks.fail(ErrorCode::bad_shape, "a has shape ", to_string(Shape(a.extents())),
                " but a depth of ", depth, " needs ", packed_words(depth), " words in each row");
  }
  return {a.extent(0), b.columns()};
}

template <class T>
void check_operands(Checks& checks, const Words& a, const Weights& b, int64_t depth,
                    const View<T, 2>& out) {
  checks.shape({"out", out}, checked_shape(checks, a, b, depth));
  checks.output({"out", out});
  check_words(checks, "a", a);
  if (b.packed() == nullptr) {
    check_words(checks, "b", b.words());
  } else {
    checks.place("b", b.packed()->memory(), b.packed()->device());
  }
}

/// Queues the product if the context is a GPU's, and returns whether it is.
template <class... Output>
bool ran_on_gpu(const Words& a, const Weights& b, int64_t depth, const Context& context,
                const Output&... output) {
  if constexpr (runtime::has_cuda) {
    if (context.memory() == Memory::cuda) {
      Call call(context, 0);
      GpuProduct{call, a, b, depth}.into(output...);
      return true;
    }
  }
  return false;
}

void check_floats(const Checks& checks, const char* name, const std::optional<Floats>& values,
                  int64_t count) {
  if (values.has_value()) {
    checks.shape({name, *values}, std::array{count});
    checks.input({name, *values});
  }
}

/// One product of checked operands. It chooses how B is read, and cuts the work into kernel calls.
template <class Function>
struct Product {
  runtime::Kernel<Function> from_panels, from_rows;
  const Words& a;
  int64_t depth;

  /// `launch(run, rows, columns)` must call `run` with the kernel's remaining arguments for those
  /// ranges of the output.
  template <class Launch>
  void compute(const Weights& b, const Context& context, const Launch& launch) const {
    const int64_t rows = a.extent(0), columns = b.columns(), words = a.extent(1);
    Call call(context, estimated_nanoseconds(rows, columns, words, context.isa()));
    if (rows == 0 || columns == 0) {
      return;
    }
    if (depth == 0) {
      static constexpr std::array<uint32_t, max_step_words> zeros{};
      const auto unread = [](int64_t count) {
        return Words(zeros.data(), {count, max_step_words}, {0, 1});
      };
      with_rows(call, unread(rows), unread(columns), launch);
    } else if (prefers_rows(columns, words)) {
      if (b.packed() == nullptr && b.is_transposed()) {
        with_rows(call, a, b.words(), launch);
      } else {
        with_rows(call, a, PackedLayout::rows(PackedWeights(b, depth, context)), launch);
      }
    } else if (b.packed() != nullptr) {
      with_panels(call, PackedLayout::panels(*b.packed()), 0, columns, launch);
    } else if (b.is_transposed() && rows <= few_rows && words >= max_step_words) {
      with_rows(call, a, b.words(), launch);
    } else {
      // With few rows, each weight is read too seldom to repay a copy. Whole panels of a plain B
      // can be read in place.
      const bool in_place = !b.is_transposed() && rows <= few_rows;
      const int64_t done = in_place ? columns / panel_columns * panel_columns : 0;
      if (done > 0) {
        const Panels panels(b.words().data(), {done / panel_columns, words, panel_columns},
                            {panel_columns, b.words().stride(0), 1});
        launch(runner(call, from_panels, plain_class(done, words), a, panels), {0, rows},
               {0, done});
      }
      pack_and_multiply(call, b, done, launch);
    }
  }

 private:
  template <class Launch>
  void with_rows(Call& call, const Words& left, const Words& right, const Launch& launch) const {
    const int64_t columns = right.extent(0);
    const ShapeClass shape_class =
        left.extent(0) >= columns ? ShapeClass::few_columns : ShapeClass::few_rows;
    launch(runner(call, from_rows, shape_class, left, right), {0, left.extent(0)}, {0, columns});
  }

  template <class Launch>
  void with_panels(Call& call, const Panels& panels, int64_t first, int64_t count,
                   const Launch& launch) const {
    const int64_t height = a.extent(0), words = a.extent(1);
    const ShapeClass shape_class = panel_class(height, count, words);
    // A custom kernel may have been compiled for the whole shape.
    if (words > deep_words && height > few_rows && !call.has_custom_kernel()) [[unlikely]] {
      return with_deep_panels(call, shape_class, panels, first, count, launch);
    }
    launch(runner(call, from_panels, shape_class, a, panels), {0, height}, {first, count});
  }

  template <class Launch>
  [[gnu::noinline]] void with_deep_panels(Call& call, ShapeClass shape_class, const Panels& panels,
                                          int64_t first, int64_t count,
                                          const Launch& launch) const {
    const int64_t height = a.extent(0);
    const int64_t down = ceil_div(height, deep_piece_rows);
    const int64_t across = ceil_div(count, deep_piece_columns);
    call.for_each_task(down * across, [&](int64_t piece, Call& inner) {
      const int64_t top = piece % down * deep_piece_rows, left = piece / down * deep_piece_columns;
      const int64_t rows = std::min(deep_piece_rows, height - top);
      const int64_t columns = std::min(deep_piece_columns, count - left);
      launch(runner(inner, from_panels, shape_class, a.slice(0, top, rows),
                    panels.slice(0, left / panel_columns, panel_count(columns))),
             {top, rows}, {first + left, columns});
    });
  }

  template <class Launch>
  void pack_and_multiply(Call& call, const Weights& b, int64_t start, const Launch& launch) const {
    // Pairs of panels, which is the width of the general tiles.
    constexpr int64_t unit = int64_t{2} * panel_columns;
    const int64_t words = a.extent(1);
    const int64_t block = std::max<int64_t>(block_words / (words * unit), 1) * unit;
    call.for_each((b.columns() - start + block - 1) / block, [&](int64_t index, Call& inner) {
      const int64_t first = start + index * block;
      const int64_t count = std::min(block, b.columns() - first);
      // An aligned allocation would be a fifth of a tiny product's time.
      // NOLINTNEXTLINE(*-member-init): written first.
      alignas(line_bytes) std::array<uint32_t, 2048> stack;
      const int64_t size = panel_count(count) * panel_columns * words;
      const AlignedBytes heap(size > std::ssize(stack) ? size * word_bytes : 0);
      uint32_t* storage = heap.is_empty() ? stack.data() : heap.data<uint32_t>();
      with_panels(inner, fill_panels(inner, b, first, count, storage), first, count, launch);
    });
  }

  template <class Right>
  auto runner(Call& call, runtime::Kernel<Function> kernel, ShapeClass shape_class,
              const Words& left, const Right& right) const {
    return [&, kernel, shape_class](const auto&... rest) {
      call.run(kernel, shape_class, as_bytes(left), as_bytes(right), static_cast<int32_t>(depth),
               rest...);
    };
  }
};

template <class Function>
Product(runtime::Kernel<Function>, runtime::Kernel<Function>, Words, int64_t) -> Product<Function>;

Words::Extents product_shape(const char* function, const Words& a, const Weights& b,
                             int64_t depth) {
  const Checks checks(function);
  const Words::Extents shape = checked_shape(checks, a, b, depth);
  checks.extents("the product", shape);
  return shape;
}

}  // namespace

Words::Extents binary_gemm_shape(const Words& a, const Weights& b, int64_t depth) {
  return product_shape("binary_gemm", a, b, depth);
}

Words::Extents binary_gemm_q8_8_shape(const Words& a, const Weights& b, int64_t depth) {
  return product_shape("binary_gemm_q8_8", a, b, depth);
}

void binary_gemm(const Words& a, const Weights& b, int64_t depth, const View<int32_t, 2>& out,
                 const Context& context) {
  Checks checks("binary_gemm", context);
  check_operands(checks, a, b, depth, out);
  if (ran_on_gpu(a, b, depth, context, out)) {
    return;
  }
  const Product product{kernels::binary_gemm_i32, kernels::binary_gemm_by_rows_i32, a, depth};
  product.compute(b, context, [&](const auto& run, Range rows, Range columns) {
    run(part_of(out, rows, columns));
  });
}

void binary_gemm(const Words& a, const Weights& b, int64_t depth, const View<float, 2>& out,
                 const FloatOutput& options, const Context& context) {
  Checks checks("binary_gemm", context);
  check_operands(checks, a, b, depth, out);
  check_floats(checks, "row_scale", options.row_scale, out.extent(0));
  check_floats(checks, "column_scale", options.column_scale, out.extent(1));
  check_floats(checks, "bias", options.bias, out.extent(1));
  if (ran_on_gpu(a, b, depth, context, out, options)) {
    return;
  }

  static constexpr float one = 1;
  const Floats row_scale = options.row_scale.value_or(Floats(&one, {out.extent(0)}, {0}));
  // The kernel does not read an absent vector, but checks its shape, so a row of `out` stands in.
  const Floats unread(out.data(), {out.extent(1)});
  const Product product{kernels::binary_gemm_f32, kernels::binary_gemm_by_rows_f32, a, depth};
  product.compute(b, context, [&](const auto& run, Range rows, Range columns) {
    const View<float, 2> part = part_of(out, rows, columns);
    run(options.row_scale.has_value(), part_of(row_scale, rows), options.column_scale.has_value(),
        part_of(options.column_scale.value_or(unread), columns), options.bias.has_value(),
        part_of(options.bias.value_or(unread), columns), options.accumulate, part, part);
  });
}

void binary_gemm_q8_8(const Words& a, const Weights& b, int64_t depth, const Floats& row_scale,
                      const View<int16_t, 2>& out, const Context& context) {
  Checks checks("binary_gemm_q8_8", context);
  check_operands(checks, a, b, depth, out);
  check_floats(checks, "row_scale", row_scale, out.extent(0));
  if (ran_on_gpu(a, b, depth, context, out, row_scale)) {
    return;
  }
  for (int64_t m = 0; m < out.extent(0); ++m) {
    if (const float scale = row_scale(m); !std::isfinite(scale)) {
      checks.fail(ErrorCode::bad_value, "row_scale[", m, "] is ",
                  std::isnan(scale) ? "NaN" : "infinite", " but must be a finite float32");
    }
  }
  const Product product{kernels::binary_gemm_q8_8, kernels::binary_gemm_by_rows_q8_8, a, depth};
  product.compute(b, context, [&](const auto& run, Range rows, Range columns) {
    run(part_of(row_scale, rows), part_of(out, rows, columns));
  });
}

}  // namespace sylvite
