#include "wrappers/binary_gemm_gpu.h"

#include <algorithm>

#include "kernel_table.h"
#include "wrappers/pack_weights.h"

namespace sylvite {
namespace {

using runtime::ShapeClass;
using Floats = View<const float, 1>;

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

/// `rest` are the kernel's arguments after the depth.
template <class Function, class... Rest>
void multiply(const GpuProduct& product, runtime::Kernel<Function> tiled,
              runtime::Kernel<Function> thin, const Rest&... rest) {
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

  const auto run = [&](runtime::Kernel<Function> kernel, ShapeClass shape_class) {
    call.run(kernel, shape_class, a, b, static_cast<int32_t>(product.depth), rest...);
  };
  constexpr int64_t few = 2;
  if (std::min(rows, columns) <= few && words >= max_step_words) {
    run(thin, rows <= columns ? ShapeClass::few_rows : ShapeClass::few_columns);
  } else if (has_tensor_cores(runtime::cuda::open_device(call.queue().device))) {
    run(tiled, ShapeClass::tensor_cores);
  } else {
    run(tiled, ShapeClass::general);
  }
}

}  // namespace

void GpuProduct::into(const View<int32_t, 2>& out) const {
  multiply(*this, kernels::binary_gemm_gpu_i32, kernels::binary_gemm_thin_gpu_i32, out);
}

void GpuProduct::into(const View<float, 2>& out, const FloatOutput& options) const {
  // The values of an absent vector are ignored, so memory of `out` stands in.
  const Floats column(out.data(), {out.extent(0)}, {0}, Memory::cuda);
  const Floats row(out.data(), {out.extent(1)}, Memory::cuda);
  const auto& [row_scale, column_scale, bias, accumulate] = options;
  multiply(*this, kernels::binary_gemm_gpu_f32, kernels::binary_gemm_thin_gpu_f32,
           row_scale.has_value(), row_scale.value_or(column), column_scale.has_value(),
           column_scale.value_or(row), bias.has_value(), bias.value_or(row), accumulate, out, out);
}

void GpuProduct::into(const View<int16_t, 2>& out, const Floats& row_scale) const {
  multiply(*this, kernels::binary_gemm_gpu_q8_8, kernels::binary_gemm_thin_gpu_q8_8, row_scale,
           out);
}

void copy_rows_on_gpu(runtime::Call& call, const Weights& b, int64_t depth,
                      const View<uint32_t, 2>& out) {
  call.run(kernels::weight_rows_gpu, ShapeClass::general, as_rows(b), static_cast<int32_t>(depth),
           out);
}

}  // namespace sylvite
