#include <algorithm>
#include <bit>
#include <cstdint>
#include <type_traits>

#include "kernels/binary_gemm.h"
#include "schedules/binary_gemm/plan.h"
#include "schedules/binary_gemm/plan/gpu.h"
#include "schedules/pack_weights/plan.h"
#include "schedules/plan/tiling.h"

namespace sylvite {

void copy_rows_on_gpu(runtime::Call& call, const Weights& b, int64_t depth,
                      const View<uint32_t, 2>& out) {
  call.run(kernels::weight_rows_gpu, runtime::ShapeClass::general, weight_rows(b),
           static_cast<int32_t>(depth), out);
}

namespace xnor_gemm {
namespace {

using runtime::ShapeClass;
namespace route = routes::binary_gemm;

template <class Output>
struct GpuKernels;

template <>
struct GpuKernels<Dots> {
  static constexpr auto tiled = kernels::binary_gemm_gpu_i32;
  static constexpr auto thin = kernels::binary_gemm_thin_gpu_i32;
  static constexpr auto generic = kernels::generic_gemm_gpu_i32;
};

template <>
struct GpuKernels<ScaledFloats> {
  static constexpr auto tiled = kernels::binary_gemm_gpu_f32;
  static constexpr auto thin = kernels::binary_gemm_thin_gpu_f32;
  static constexpr auto generic = kernels::generic_gemm_gpu_f32;
};

template <>
struct GpuKernels<FixedPoint> {
  static constexpr auto tiled = kernels::binary_gemm_gpu_q8_8;
  static constexpr auto thin = kernels::binary_gemm_thin_gpu_q8_8;
  static constexpr auto generic = kernels::generic_gemm_gpu_q8_8;
};

/// An output step reads the tensor cores' results from scratch memory. Parts of this size bound it,
/// and keep it in the L2 cache.
void cut_for_output_step(Tiling<2>& parts) {
  constexpr int64_t part_outputs = int64_t{4} << 20, part_rows = 2048;
  const int64_t columns = parts.extents()[1];
  parts.cut(0, std::max<int64_t>(part_outputs / columns / part_rows, 1) * part_rows);
  if (const int64_t rows = parts.tile()[0]; rows * columns > part_outputs) {
    parts.cut(1, static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(part_outputs / rows))));
  }
}

}  // namespace

template <class Output>
void multiply_on_gpu(const Words& a, const Weights& b, int64_t depth, const Output& output,
                     const Context& context) {
  runtime::Call call(context, 0);
  Words left = a, right = weight_rows(b);
  const int64_t rows = a.extent(0), columns = b.columns(), words = a.extent(1);
  if (rows == 0 || columns == 0) {
    return;
  }
  // A kernel reads at least one word, of which a depth of 0 keeps nothing.
  runtime::cuda::Scratch ignored_word;
  if (words == 0) {
    ignored_word = runtime::cuda::allocate(call.queue(), word_bytes);
    left = {static_cast<const uint32_t*>(ignored_word.get()), {rows, 1}, {0, 1}, Memory::cuda};
    right = {left.data(), {columns, 1}, {0, 1}, Memory::cuda};
  }

  auto kernel = GpuKernels<Output>::generic;
  ShapeClass shape_class = ShapeClass::general;
  Tiling<2> parts({rows, columns});
  if (std::min(rows, columns) <= thresholds::binary_gemm::few_rows(Isa::cuda) &&
      words >= max_step_words && route::thin.take()) {
    kernel = GpuKernels<Output>::thin;
    shape_class = rows <= columns ? ShapeClass::few_rows : ShapeClass::few_columns;
  } else if (route::tiled.take()) {
    kernel = GpuKernels<Output>::tiled;
    if (has_tensor_cores(runtime::cuda::open_device(call.queue().device))) {
      shape_class = ShapeClass::tensor_cores;
      if constexpr (!std::is_same_v<Output, Dots>) {
        cut_for_output_step(parts);
      }
    }
  } else {
    route::generic.note();
  }
  for (int64_t index = 0; index < parts.count(); ++index) {
    const Tiling<2>::Tile part = parts.at(index);
    output.pass(part[0], part[1], [&](const auto&... rest) {
      call.run(kernel, shape_class, left.slice(0, part[0].first, part[0].count),
               right.slice(0, part[1].first, part[1].count), static_cast<int32_t>(depth), rest...);
    });
  }
}

template void multiply_on_gpu(const Words&, const Weights&, int64_t, const Dots&, const Context&);
template void multiply_on_gpu(const Words&, const Weights&, int64_t, const ScaledFloats&,
                              const Context&);
template void multiply_on_gpu(const Words&, const Weights&, int64_t, const FixedPoint&,
                              const Context&);

}  // namespace xnor_gemm
}  // namespace sylvite
