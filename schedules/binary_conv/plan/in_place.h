// Runs the kernels that read images in place, whose arguments are in
// generators/binary_conv/inputs.h.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <variant>

#include "schedules/binary_conv/plan.h"
#include "schedules/plan/tiling.h"
#include "schedules/plan/window.h"

namespace sylvite {

constexpr int32_t as_int32(int64_t value) { return static_cast<int32_t>(value); }

/// A tile of output pixels, and the part of the images that its windows read.
struct Piece {
  Piece(const Tiling<3>::Tile& pixels, const BitImages& images, const WindowAxes& all,
        Size2d pool = 1)
      : tile(pixels), x(images), axes(all) {
    const Range rows = axes.y.crop({tile[1].first * pool.y, tile[1].count * pool.y});
    const Range columns = axes.x.crop({tile[2].first * pool.x, tile[2].count * pool.x});
    if (!is_all_padding()) {
      x = part(x, {tile[0], rows, columns});
    }
  }

  [[nodiscard]] bool is_all_padding() const { return axes.y.cells == 0 || axes.x.cells == 0; }

  template <class T>
  [[nodiscard]] View<T, 4> of(const View<T, 4>& out) const {
    return part(out, tile);
  }

  Tiling<3>::Tile tile;
  BitImages x;
  WindowAxes axes;

 private:
  template <class T>
  static View<T, 4> part(const View<T, 4>& images, const Tiling<3>::Tile& box) {
    const auto& [n, y, x] = box;
    return {&images(n.first, y.first, x.first, 0),
            {n.count, y.count, x.count, images.extent(3)},
            images.strides(),
            images.memory()};
  }
};

/// Tiles of up to `most` pixels. An element is `scale` of the kernel's, whose strides are 32-bit.
template <class T>
Tiling<3> pixel_tiles(const View<T, 4>& out, int64_t most, int64_t scale = 1) {
  Tiling<3> tiling({out.extent(0), out.extent(1), out.extent(2)});
  for (int axis = 2; axis >= 0; --axis) {
    const bool can_step = out.extent(axis) > 1 && std::abs(out.stride(axis)) * scale <= max_extent;
    tiling.cut(axis, can_step ? most : 1);
    most /= tiling.tile()[axis];
  }
  return tiling;
}

inline View<uint8_t, 4> as_bytes(const View<uint32_t, 4>& words) {
  BitImages::Extents extents = words.extents(), strides{0, 0, 0, 1};
  extents[3] *= word_bytes;
  for (int axis = 0; axis < 3; ++axis) {
    strides[axis] = extents[axis] > 1 ? words.stride(axis) * word_bytes : 0;
  }
  return {reinterpret_cast<uint8_t*>(words.data()), extents, strides, words.memory()};
}

/// Runs the kernel for the layer's type of output, on up to `most_pixels` at a time.
template <class IntegerKernel, class FloatKernel, class BitKernel, class... Weights>
void convolve_in_place(runtime::Call& call, const Convolution& layer, int64_t most_pixels,
                       IntegerKernel integer_kernel, FloatKernel float_kernel, BitKernel bit_kernel,
                       const Weights&... weights) {
  const FilterLayout& filters = layer.filters;
  const Memory memory = filters.memory;
  // Kernels read even an absent input. The weights have more bits than a pixel or a flip.
  const uint32_t* const unused = filters.weights.get();
  const auto run_piece = [&](const Tiling<3>::Tile& tile, runtime::Call& inner) {
    const Piece piece(tile, layer.x, layer.axes(), layer.pool);
    const BitImages no_image(unused, {tile[0].count, 1, 1, layer.x.extent(3)}, {0, 0, 0, 1},
                             memory);
    const auto run = [&](auto kernel, const auto&... rest) {
      run_with_axes(inner, kernel, runtime::ShapeClass::general,
                    piece.is_all_padding() ? no_image : piece.x, piece.axes.y, piece.axes.x,
                    as_int32(filters.group_channels()), as_int32(filters.group_outputs()),
                    as_int32(filters.options.pad_value), weights..., rest...);
    };
    if (const auto* floats = std::get_if<Convolution::Floats>(&layer.output)) {
      const auto& [scale, bias, residual] = floats->options;
      const View<float, 4> out = piece.of(floats->out);
      // Only a GPU's weights always have a word for each filter.
      const float* row = inner.on_gpu() ? reinterpret_cast<const float*>(unused) : out.data();
      const View<const float, 1> no_vector(row, {filters.outputs}, memory);
      const View<const float, 4> no_residual(row, out.extents(), {0, 0, 0, 1}, memory);
      run(float_kernel, scale.has_value(), bias.has_value(), residual.has_value(),
          scale.value_or(no_vector), bias.value_or(no_vector),
          residual.has_value() ? piece.of(*residual) : no_residual, out);
    } else if (const auto* bits = std::get_if<Convolution::Bits>(&layer.output)) {
      const auto& [thresholds, flip, pool] = bits->options;
      const auto* flips =
          reinterpret_cast<const uint8_t*>(flip.has_value() ? flip->data() : unused);
      run(bit_kernel, as_int32(pool.y), as_int32(pool.x), thresholds, flip.has_value(),
          View<const uint8_t, 1>(flips, {layer.shape[3] * word_bytes}, memory),
          as_bytes(piece.of(bits->out)));
    } else {
      run(integer_kernel, piece.of(std::get<Convolution::Integers>(layer.output).out));
    }
  };
  const int64_t scale = std::holds_alternative<Convolution::Bits>(layer.output) ? word_bytes : 1;
  const auto tiles = [&](const auto& output) {
    return pixel_tiles(output.out, most_pixels, scale);
  };
  std::visit(tiles, layer.output).for_each(call, run_piece);
}

template <class Kernel>
void run_pool_kernel(runtime::Call& call, Kernel kernel, const BitPooling& p) {
  // The kernel reads a flip even if there is none, so a pixel stands in.
  const View<const uint32_t, 1> flip(p.flip != nullptr ? p.flip : p.x.data(), {p.x.extent(3)},
                                     p.x.memory());
  run_with_axes(call, kernel, runtime::ShapeClass::general, p.x, p.axes.y, p.axes.x,
                p.flip != nullptr, flip, p.out);
}

/// Calls `body(pooling, call)` with the part of a pooling for each tile of its output.
template <class Body>
void for_each_pooled_tile(runtime::Call& call, const BitPooling& all, const Tiling<3>& tiling,
                          const Body& body) {
  if (tiling.count() == 1) {
    return body(all, call);  // A tiny call would notice the copies of its views.
  }
  tiling.for_each(call, [&](const Tiling<3>::Tile& tile, runtime::Call& inner) {
    const Piece piece(tile, all.x, all.axes);
    body(BitPooling{piece.x, piece.of(all.out), piece.axes, all.flip}, inner);
  });
}

}  // namespace sylvite
