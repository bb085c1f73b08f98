#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <numeric>

#include "generators/binary_conv/layout.h"
#include "kernels/binary_conv.h"
#include "runtime/cuda.h"
#include "schedules/binary_conv/plan/gpu.h"
#include "wrappers/checks.h"

namespace sylvite {
namespace {

using runtime::ShapeClass;
using Extents = BitImages::Extents;

int32_t narrow(int64_t value) { return static_cast<int32_t>(value); }

/// [panel][word][entry][filter]
Extents weight_extents(const FilterLayout& filters) {
  // A group can start this many bits into a word.
  const int64_t channels = filters.group_channels();
  const int64_t shift = filters.options.groups > 1 ? word_bits - std::gcd(channels, word_bits) : 0;
  return {ceil_div(filters.outputs, gpu_panel_filters), packed_words(shift + channels),
          filters.taps() + 1, gpu_panel_filters};
}

/// The pixels of the output that one launch writes, along N, H and W.
struct Piece {
  std::array<int64_t, 3> first, count;

  template <class T>
  [[nodiscard]] View<T, 4> of(View<T, 4> images) const {
    for (int axis = 0; axis < 3; ++axis) {
      images = images.slice(axis, first[axis], count[axis]);
    }
    return images;
  }
};

/// Calls `launch` with pieces that cover `out`. There is one, unless the threads or a stride in the
/// kernel's elements, which are `scale` to one of `out`, would pass 32 bits.
template <class T, class Launch>
void for_each_piece(const View<T, 4>& out, int64_t pixel_threads, int64_t scale,
                    const Launch& launch) {
  std::array<int64_t, 3> most{};
  int64_t room = std::max<int64_t>(max_extent / pixel_threads, 1);
  for (int axis = 2; axis >= 0; --axis) {
    const bool can_step = out.extent(axis) > 1 && std::abs(out.stride(axis)) * scale <= max_extent;
    most[axis] = can_step ? std::min(out.extent(axis), room) : 1;
    room /= most[axis];
  }
  const auto count = [&](int axis, int64_t first) {
    return std::min(most[axis], out.extent(axis) - first);
  };
  for (int64_t n = 0; n < out.extent(0); n += most[0]) {
    for (int64_t y = 0; y < out.extent(1); y += most[1]) {
      for (int64_t x = 0; x < out.extent(2); x += most[2]) {
        launch(Piece{{n, y, x}, {count(0, n), count(1, y), count(2, x)}});
      }
    }
  }
}

View<uint8_t, 4> as_bytes(const View<uint32_t, 4>& words) {
  Extents extents = words.extents(), strides{0, 0, 0, 1};
  extents[3] *= word_bytes;
  for (int axis = 0; axis < 3; ++axis) {
    strides[axis] = extents[axis] > 1 ? words.stride(axis) * word_bytes : 0;
  }
  return {reinterpret_cast<uint8_t*>(words.data()), extents, strides, Memory::cuda};
}

/// Stands in for an absent input of a kernel: the weights, which are longer than any last axis.
template <class T, int Rank>
View<const T, Rank> unused(const FilterLayout& filters,
                           const typename View<T, Rank>::Extents& extents) {
  typename View<T, Rank>::Extents strides{};
  strides.back() = 1;
  return {reinterpret_cast<const T*>(filters.weights.get()), extents, strides, Memory::cuda};
}

/// Runs `kernel` on each piece of `out`. `finish(piece, run)` must call `run` with the arguments of
/// the output step.
template <class Kernel, class T, class Finish>
void convolve(const GpuConvolution& layer, Kernel kernel, const View<T, 4>& out, Size2d pool,
              int64_t scale, const Finish& finish) {
  const BitImages& x = layer.x;
  const FilterLayout& filters = layer.filters;
  const Window& window = filters.window;
  const Extents extents = weight_extents(filters);
  const View<const uint32_t, 3> weights(
      filters.weights.get(),
      {filters.weight_words / gpu_panel_filters, gpu_panel_filters / quad_words, quad_words},
      Memory::cuda);
  // An image of no pixels has only padding, but the kernel loads before it looks.
  const BitImages images =
      is_empty(x) ? unused<uint32_t, 4>(filters, {x.extent(0), 1, 1, x.extent(3)}) : x;
  for_each_piece(out, extents[0] * panel_threads, scale, [&](const Piece& piece) {
    const int64_t top = piece.first[1] * pool.y * window.stride.y - window.padding.top;
    const int64_t left = piece.first[2] * pool.x * window.stride.x - window.padding.left;
    finish(piece, [&](const auto&... rest) {
      layer.call.run(kernel, ShapeClass::general, images.slice(0, piece.first[0], piece.count[0]),
                     weights, narrow(extents[0]), narrow(extents[1]), narrow(x.extent(1)),
                     narrow(window.size.y), narrow(window.stride.y), narrow(window.dilation.y),
                     narrow(top), narrow(x.extent(2)), narrow(window.size.x),
                     narrow(window.stride.x), narrow(window.dilation.x), narrow(left),
                     narrow(filters.group_channels()), narrow(filters.group_outputs()),
                     filters.options.groups > 1, narrow(filters.options.pad_value), rest...);
    });
  });
}

}  // namespace

void pack_filters_on_gpu(runtime::Call& call, const View<const uint32_t, 4>& filters,
                         FilterLayout& layout) {
  const Extents extents = weight_extents(layout);
  layout.weight_words = extents[0] * extents[1] * extents[2] * extents[3];
  const auto storage = std::static_pointer_cast<uint32_t>(
      runtime::cuda::allocate_lasting(layout.device, layout.weight_words * word_bytes));
  call.run(kernels::binary_filters_gpu, ShapeClass::general, filters,
           narrow(layout.group_channels()), narrow(layout.group_outputs()),
           View<uint32_t, 4>(storage.get(), extents, Memory::cuda));
  layout.weights = storage;
}

void GpuConvolution::into(const View<int32_t, 4>& out) const {
  convolve(*this, kernels::binary_conv_gpu_i32, out, 1, 1,
           [&](const Piece& piece, const auto& run) { run(piece.of(out)); });
}

void GpuConvolution::into(const View<float, 4>& out, const ConvFloatOutput& output) const {
  const auto vector = unused<float, 1>(filters, {filters.outputs});
  const auto residual = output.residual.value_or(unused<float, 4>(filters, out.extents()));
  convolve(*this, kernels::binary_conv_gpu_f32, out, 1, 1,
           [&](const Piece& piece, const auto& run) {
             run(output.scale.has_value(), output.bias.has_value(), output.residual.has_value(),
                 output.scale.value_or(vector), output.bias.value_or(vector), piece.of(residual),
                 piece.of(out));
           });
}

void GpuConvolution::into(const View<uint32_t, 4>& out, const ConvThresholds& output) const {
  const uint32_t* words = output.flip.has_value() ? output.flip->data() : filters.weights.get();
  const View<const uint8_t, 1> flip(reinterpret_cast<const uint8_t*>(words),
                                    {out.extent(3) * word_bytes}, Memory::cuda);
  convolve(*this, kernels::binary_conv_gpu_bits, out, output.pool, word_bytes,
           [&](const Piece& piece, const auto& run) {
             run(narrow(output.pool.y), narrow(output.pool.x), output.thresholds,
                 output.flip.has_value(), flip, as_bytes(piece.of(out)));
           });
}

void max_pool_bits_on_gpu(runtime::Call& call, const BitImages& x, const View<uint32_t, 4>& out,
                          const Window& window,
                          const std::optional<View<const uint32_t, 1>>& flip) {
  const View<const uint32_t, 1> first_pixel(x.data(), {x.extent(3)}, Memory::cuda);
  for_each_piece(out, out.extent(3), 1, [&](const Piece& piece) {
    call.run(kernels::max_pool_bits_gpu, ShapeClass::general,
             x.slice(0, piece.first[0], piece.count[0]), flip.has_value(),
             flip.value_or(first_pixel), narrow(window.size.y), narrow(window.size.x),
             narrow(window.stride.y), narrow(window.stride.x),
             narrow(window.padding.top - piece.first[1] * window.stride.y),
             narrow(window.padding.left - piece.first[2] * window.stride.x), piece.of(out));
  });
}

}  // namespace sylvite
