#include "schedules/binary_conv/plan.h"

#include <cstdlib>

#include "kernels/binary_conv.h"
#include "schedules/binary_conv/plan/in_place.h"
#include "schedules/binary_conv/plan/outputs.h"

namespace sylvite {
namespace {

void convolve_by_formula(const Convolution& layer, const Context& context) {
  // A run of a kernel passes no checkpoint, so it takes about this many words of products.
  constexpr int64_t run_words = 1 << 18;
  const FilterLayout& f = layer.filters;
  const int64_t window_words = f.outputs * f.taps() * packed_words(f.group_channels());
  const int64_t set_panels = f.copies * f.panels();
  runtime::Call call(context, layer.windows() * static_cast<double>(window_words));
  convolve_in_place(call, layer, run_words / window_words / layer.pool_cells(),
                    kernels::binary_conv_generic_i32, kernels::binary_conv_generic_f32,
                    kernels::binary_conv_generic_bits,
                    View<const uint32_t, 3>(
                        f.weights.get(), {f.sets * set_panels, f.patch_words(), f.word_stride()}),
                    as_int32(f.tap_bytes() * 8), as_int32(set_panels), as_int32(f.set_filters),
                    as_int32(f.set_channels), as_int32(f.first_channel(f.sets - 1)));
}

/// The depthwise route steps through an image in bytes, and a kernel's strides are 32-bit.
bool has_near_pixels(const Convolution& layer) {
  const auto is_near = [&](int axis, int64_t step) {
    return layer.x.extent(axis) < 2 ||
           std::abs(layer.x.stride(axis)) * step <= max_extent / word_bytes;
  };
  return is_near(1, layer.filters.window.stride.y) && is_near(2, layer.filters.window.stride.x);
}

}  // namespace

void convolve(const Convolution& layer, const Context& context) {
  if constexpr (runtime::has_cuda) {
    if (context.memory() == Memory::cuda) {
      return convolve_on_gpu(layer, context);
    }
  }
  if (!layer.filters.is_depthwise()) {
    if (routes::binary_conv::gathered.take()) {
      return convolve_gathered(layer, write_output, context);
    }
  } else if (has_near_pixels(layer) && routes::binary_conv::depthwise.take()) {
    return convolve_depthwise(layer, context);
  }
  routes::binary_conv::generic.note();
  convolve_by_formula(layer, context);
}

}  // namespace sylvite
