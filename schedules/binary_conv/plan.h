// Runs binary convolutions and pools of bits whose operands are checked, and whose output is not
// empty.
#pragma once

#include <cstdint>
#include <functional>
#include <variant>

#include "runtime/call.h"
#include "schedules/binary_conv/plan/filters.h"
#include "schedules/plan/window.h"
#include "sylvite/binary_conv.h"

namespace sylvite {

struct Convolution {
  struct Integers {
    const View<int32_t, 4>& out;
  };
  struct Floats {
    const View<float, 4>& out;
    const ConvFloatOutput& options;
  };
  struct Bits {
    const View<uint32_t, 4>& out;
    const ConvThresholds& options;
  };

  const BitImages& x;
  const FilterLayout& filters;
  std::variant<Integers, Floats, Bits> output;
  BitImages::Extents shape;  ///< Of the output, and so after the pool.
  Size2d pool = 1;
  /// The padding above and left of `x`. Filters that have any padding serve any other amount too.
  Size2d before = {filters.window.padding.top, filters.window.padding.left};
  /// Only for convolve_gathered, and a dense `x`: a second plane of bits, which lies as `x` does.
  /// The input is the mean of the two, and so 0 where they differ.
  const uint32_t* second_plane = nullptr;

  [[nodiscard]] int64_t pixels() const { return shape[0] * shape[1] * shape[2]; }
  [[nodiscard]] int64_t pool_cells() const { return pool.y * pool.x; }
  [[nodiscard]] double windows() const {
    return static_cast<double>(pixels()) * static_cast<double>(pool_cells());
  }
  [[nodiscard]] WindowAxes axes() const {
    WindowAxes both = window_axes(filters.window, {x.extent(1), x.extent(2)},
                                  {shape[1] * pool.y, shape[2] * pool.x});
    both.y.before = before.y;
    both.x.before = before.x;
    return both;
  }
};

struct BitPooling {
  const BitImages& x;
  const View<uint32_t, 4>& out;
  WindowAxes axes;
  const uint32_t* flip;  ///< The words of a pixel, or null.
};

void convolve(const Convolution& layer, const Context& context);
void pool_bits(const BitPooling& pooling, const Context& context);

// The CPU's routes. Each makes its own Call, from its own estimate of the time.
using BlockWriter = std::function<void(runtime::Call&, const struct CountedBlock&)>;
void convolve_gathered(const Convolution& layer, const BlockWriter& write, const Context& context);
void convolve_depthwise(const Convolution& layer, const Context& context);

// Only CUDA builds define these.
void pack_filters_on_gpu(const BitImages& filters, FilterLayout& layout, const Context& context);
void convolve_on_gpu(const Convolution& layer, const Context& context);
void pool_bits_on_gpu(const BitPooling& pooling, const Context& context);

}  // namespace sylvite
