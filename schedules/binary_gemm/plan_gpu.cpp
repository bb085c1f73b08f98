#include <algorithm>
#include <bit>
#include <optional>

#include "kernels/binary_gemm.h"
#include "schedules/binary_gemm/plan/gpu.h"
#include "schedules/pack_weights/plan.h"

namespace sylvite {
namespace {

using runtime::ShapeClass;
using Floats = View<const float, 1>;

/// An output step reads the tensor cores' results from scratch memory. Working on this many at a
/// time bounds it, and keeps it in the L2 cache.
constexpr int64_t part_outputs = int64_t{4} << 20, part_rows = 2048;

/// [N, L], with any strides.
Words as_rows(const Weights& b) {
  if (b.packed() != nullptr) {
    return PackedLayout::rows(*b.packed());
  }
  const Words& words = b.words();
  return b.is_transposed() ? words
                           : Words(words.data(), {words.extent(1), words.extent(0)},
                                   {1, words.stride(0)}, words.memory());
}

/// A rectangle of the output.
struct Part {
  int64_t first_row, rows, first_column, columns;

  template <class T>
  [[nodiscard]] View<T, 2> of(const View<T, 2>& out) const {
    return out.slice(0, first_row, rows).slice(1, first_column, columns);
  }
};

/// `launch(run, part)` must call `run` with the kernel's arguments after the depth.
template <class Function, class Launch>
void multiply(const GpuProduct& product, runtime::Kernel<Function> tiled,
              runtime::Kernel<Function> thin, bool has_output_step, const Launch& launch) {
  runtime::Call& call = product.call;
  Words a = product.a, b = as_rows(product.b);
  const int64_t rows = a.extent(0), columns = b.extent(0), words = a.extent(1);
  if (rows == 0 || columns == 0) {
    return;
  }
  // A kernel reads at least one word, of which a depth of 0 keeps nothing.
  runtime::cuda::Scratch ignored_word;
  if (words == 0) {
    ignored_word = runtime::cuda::allocate(call.queue(), word_bytes);
    a = {static_cast<const uint32_t*>(ignored_word.get()), {rows, 1}, {0, 1}, Memory::cuda};
    b = {a.data(), {columns, 1}, {0, 1}, Memory::cuda};
  }

  constexpr int64_t few = 2;
  const bool is_thin = std::min(rows, columns) <= few && words >= max_step_words;
  const bool tensor_cores =
      !is_thin && has_tensor_cores(runtime::cuda::open_device(call.queue().device));
  ShapeClass shape_class = tensor_cores ? ShapeClass::tensor_cores : ShapeClass::general;
  if (is_thin) {
    shape_class = rows <= columns ? ShapeClass::few_rows : ShapeClass::few_columns;
  }
  int64_t step_m = rows, step_n = columns;
  if (tensor_cores && has_output_step) {
    step_m = std::min(rows, std::max(part_outputs / columns / part_rows, int64_t{1}) * part_rows);
    step_n = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(part_outputs / step_m)));
    step_n = step_m * columns <= part_outputs ? columns : step_n;
  }
  for (int64_t m = 0; m < rows; m += step_m) {
    for (int64_t n = 0; n < columns; n += step_n) {
      const Part part{m, std::min(step_m, rows - m), n, std::min(step_n, columns - n)};
      launch(
          [&](const auto&... rest) {
            call.run(is_thin ? thin : tiled, shape_class, a.slice(0, m, part.rows),
                     b.slice(0, n, part.columns), static_cast<int32_t>(product.depth), rest...);
          },
          part);
    }
  }
}

}  // namespace

void GpuProduct::into(const View<int32_t, 2>& out) const {
  multiply(*this, kernels::binary_gemm_gpu_i32, kernels::binary_gemm_thin_gpu_i32, false,
           [&](const auto& run, const Part& part) { run(part.of(out)); });
}

void GpuProduct::into(const View<float, 2>& out, const FloatOutput& options) const {
  // The values of an absent vector are ignored, so memory of `out` stands in.
  const Floats row_scale =
      options.row_scale.value_or(Floats(out.data(), {out.extent(0)}, {0}, Memory::cuda));
  const Floats ignored(out.data(), {out.extent(1)}, Memory::cuda);
  multiply(*this, kernels::binary_gemm_gpu_f32, kernels::binary_gemm_thin_gpu_f32, true,
           [&](const auto& run, const Part& part) {
             const auto columns = [&](const std::optional<Floats>& values) {
               return values.value_or(ignored).slice(0, part.first_column, part.columns);
             };
             run(options.row_scale.has_value(), row_scale.slice(0, part.first_row, part.rows),
                 options.column_scale.has_value(), columns(options.column_scale),
                 options.bias.has_value(), columns(options.bias), options.accumulate, part.of(out),
                 part.of(out));
           });
}

void GpuProduct::into(const View<int16_t, 2>& out, const Floats& row_scale) const {
  multiply(*this, kernels::binary_gemm_gpu_q8_8, kernels::binary_gemm_thin_gpu_q8_8, true,
           [&](const auto& run, const Part& part) {
             run(row_scale.slice(0, part.first_row, part.rows), part.of(out));
           });
}

void copy_rows_on_gpu(runtime::Call& call, const Weights& b, int64_t depth,
                      const View<uint32_t, 2>& out) {
  call.run(kernels::weight_rows_gpu, ShapeClass::general, as_rows(b), static_cast<int32_t>(depth),
           out);
}

}  // namespace sylvite
