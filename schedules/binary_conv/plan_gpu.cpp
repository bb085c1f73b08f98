#include <memory>
#include <numeric>

#include "generators/binary_conv/layout.h"
#include "kernels/binary_conv.h"
#include "runtime/cuda.h"
#include "schedules/binary_conv/plan.h"
#include "schedules/binary_conv/plan/in_place.h"

namespace sylvite {
namespace {

/// [panel][word][entry][filter]
BitImages::Extents weight_extents(const FilterLayout& filters) {
  // A group can start this many bits into a word.
  const int64_t channels = filters.group_channels();
  const int64_t shift = filters.options.groups > 1 ? word_bits - std::gcd(channels, word_bits) : 0;
  return {ceil_div(filters.outputs, gpu_panel_filters), packed_words(shift + channels),
          filters.taps() + 1, gpu_panel_filters};
}

}  // namespace

void pack_filters_on_gpu(const BitImages& filters, FilterLayout& layout, const Context& context) {
  runtime::Call call(context, 0);
  const BitImages::Extents extents = weight_extents(layout);
  layout.weight_words = extents[0] * extents[1] * extents[2] * extents[3];
  const auto storage = std::static_pointer_cast<uint32_t>(
      runtime::cuda::allocate_lasting(layout.device, layout.weight_words * word_bytes));
  call.run(kernels::binary_filters_gpu, runtime::ShapeClass::general, filters,
           as_int32(layout.group_channels()), as_int32(layout.group_outputs()),
           View<uint32_t, 4>(storage.get(), extents, Memory::cuda));
  layout.weights = storage;
}

void convolve_on_gpu(const Convolution& layer, const Context& context) {
  runtime::Call call(context, 0);
  const FilterLayout& filters = layer.filters;
  const BitImages::Extents extents = weight_extents(filters);
  const View<const uint32_t, 3> quads(
      filters.weights.get(),
      {filters.weight_words / gpu_panel_filters, gpu_panel_filters / quad_words, quad_words},
      Memory::cuda);
  const auto run = [&](int64_t most_pixels, auto... kernels) {
    convolve_in_place(call, layer, most_pixels, kernels..., quads, as_int32(extents[0]),
                      as_int32(extents[1]), filters.options.groups > 1);
  };
  if (routes::binary_conv::direct.take()) {
    // There is one launch, unless it would have more threads than an int32 can number.
    return run(max_extent / (extents[0] * panel_threads), kernels::binary_conv_gpu_i32,
               kernels::binary_conv_gpu_f32, kernels::binary_conv_gpu_bits);
  }
  routes::binary_conv::generic.note();
  constexpr int64_t most_blocks = 65'535;  // Along the y and z axes of a grid.
  run(most_blocks, kernels::binary_conv_generic_gpu_i32, kernels::binary_conv_generic_gpu_f32,
      kernels::binary_conv_generic_gpu_bits);
}

void pool_bits_on_gpu(const BitPooling& pooling, const Context& context) {
  runtime::Call call(context, 0);
  routes::binary_conv::pool_generic.note();
  for_each_pooled_tile(call, pooling, pixel_tiles(pooling.out, max_extent / pooling.out.extent(3)),
                       [](const BitPooling& part, runtime::Call& inner) {
                         run_pool_kernel(inner, kernels::max_pool_bits_gpu, part);
                       });
}

}  // namespace sylvite
