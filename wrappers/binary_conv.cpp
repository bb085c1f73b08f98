#include "sylvite/binary_conv.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include "schedules/binary_conv/plan.h"
#include "wrappers/checks.h"
#include "wrappers/window.h"

namespace sylvite {
namespace {

using Extents = BitImages::Extents;

/// [N, OH, OW, O].
Extents checked_shape(const Checks& checks, const BitImages& x, const FilterLayout& filters) {
  checks.extents("x", x.extents());
  if (x.extent(3) != packed_words(filters.channels)) {
    checks.fail(ErrorCode::bad_shape, "x has shape ", to_string(Shape(x.extents())), " but ",
                filters.channels, " channels need ", packed_words(filters.channels),
                " words in each pixel");
  }
  const Size2d size = window_positions(checks, filters.window, {x.extent(1), x.extent(2)});
  return {x.extent(0), size.y, size.x, filters.outputs};
}

Extents checked_bits_shape(const Checks& checks, const BitImages& x, const FilterLayout& filters,
                           Size2d pool) {
  const auto [images, height, width, outputs] = checked_shape(checks, x, filters);
  if (pool.y < 1 || pool.x < 1 || pool.y > height || pool.x > width) {
    checks.fail(ErrorCode::bad_value, "pool is ", to_string(Shape{pool.y, pool.x}),
                " but must be from 1 to the convolution's size, ", to_string(Shape{height, width}));
  }
  if (pool.y * pool.x > max_fused_pool_cells) {
    checks.fail(ErrorCode::too_large, "pool is ", to_string(Shape{pool.y, pool.x}),
                " but must have at most ", max_fused_pool_cells,
                " cells; max_pool_bits takes more");
  }
  return {images, height / pool.y, width / pool.x, packed_words(outputs)};
}

Extents checked_pool_shape(const Checks& checks, const BitImages& x, const Window& window) {
  checks.extents("x", x.extents());
  const Size2d size = window_positions(checks, window, {x.extent(1), x.extent(2)});
  const auto [top, left, bottom, right] = window.padding;
  if (window.dilation != Size2d(1)) {
    checks.fail(ErrorCode::bad_value, "dilation is ",
                to_string(Shape{window.dilation.y, window.dilation.x}), " but must be 1");
  }
  if (std::max(top, bottom) >= window.size.y || std::max(left, right) >= window.size.x) {
    checks.fail(ErrorCode::bad_value, "padding is ", to_string(Shape{top, left, bottom, right}),
                " but must be less than the kernel size, ",
                to_string(Shape{window.size.y, window.size.x}));
  }
  if (x.extent(1) == 0 || x.extent(2) == 0) {
    checks.fail(ErrorCode::bad_shape, "x has shape ", to_string(Shape(x.extents())),
                " but an image must have at least one pixel");
  }
  return {x.extent(0), size.y, size.x, x.extent(3)};
}

Extents within_limits(const Checks& checks, const Extents& shape) {
  checks.extents("the output", shape);
  return shape;
}

void check_operands(Checks& checks, const BitImages& x, const FilterLayout& filters,
                    const Argument& out, const Extents& shape) {
  checks.shape(out, shape);
  checks.output(out);
  checks.input({"x", x});
  checks.place("filters", filters.memory, filters.device);
}

template <class T>
void check_vector(const Checks& checks, const char* name, const std::optional<View<T, 1>>& values,
                  int64_t count) {
  if (values.has_value()) {
    checks.shape({name, *values}, std::array{count});
    checks.input({name, *values});
  }
}

void check_residual(const Checks& checks, const View<const float, 4>& residual,
                    const View<float, 4>& out) {
  checks.shape({"residual", residual}, out.extents());
  bool is_out = residual.data() == out.data() && residual.memory() == out.memory();
  for (int axis = 0; axis < BitImages::rank(); ++axis) {
    is_out = is_out && (out.extent(axis) == 1 || residual.stride(axis) == out.stride(axis));
  }
  if (!is_out) {
    checks.input({"residual", residual});
  }
}

}  // namespace

Extents binary_conv2d_shape(const BitImages& x, const BinaryFilters& filters) {
  const Checks checks("binary_conv2d");
  return within_limits(checks, checked_shape(checks, x, FilterLayout::of(filters)));
}

Extents binary_conv2d_bits_shape(const BitImages& x, const BinaryFilters& filters, Size2d pool) {
  const Checks checks("binary_conv2d");
  return within_limits(checks, checked_bits_shape(checks, x, FilterLayout::of(filters), pool));
}

void binary_conv2d(const BitImages& x, const BinaryFilters& filters, const View<int32_t, 4>& out,
                   const Context& context) {
  const FilterLayout& layout = FilterLayout::of(filters);
  Checks checks("binary_conv2d", context);
  check_operands(checks, x, layout, {"out", out}, checked_shape(checks, x, layout));
  if (!is_empty(out)) {
    convolve({x, layout, Convolution::Integers{out}, out.extents()}, context);
  }
}

void binary_conv2d(const BitImages& x, const BinaryFilters& filters, const View<float, 4>& out,
                   const ConvFloatOutput& output, const Context& context) {
  const FilterLayout& layout = FilterLayout::of(filters);
  Checks checks("binary_conv2d", context);
  check_operands(checks, x, layout, {"out", out}, checked_shape(checks, x, layout));
  check_vector(checks, "scale", output.scale, layout.outputs);
  check_vector(checks, "bias", output.bias, layout.outputs);
  if (output.residual.has_value()) {
    check_residual(checks, *output.residual, out);
  }
  if (!is_empty(out)) {
    convolve({x, layout, Convolution::Floats{out, output}, out.extents()}, context);
  }
}

void binary_conv2d(const BitImages& x, const BinaryFilters& filters, const View<uint32_t, 4>& out,
                   const ConvThresholds& output, const Context& context) {
  const FilterLayout& layout = FilterLayout::of(filters);
  Checks checks("binary_conv2d", context);
  check_operands(checks, x, layout, {"out", out},
                 checked_bits_shape(checks, x, layout, output.pool));
  check_vector(checks, "thresholds", std::optional(output.thresholds), layout.outputs);
  check_vector(checks, "flip", output.flip, packed_words(layout.outputs));
  if (!is_empty(out)) {
    convolve({x, layout, Convolution::Bits{out, output}, out.extents(), output.pool}, context);
  }
}

Extents max_pool_bits_shape(const BitImages& x, const Window& window) {
  const Checks checks("max_pool_bits");
  return within_limits(checks, checked_pool_shape(checks, x, window));
}

void max_pool_bits(const BitImages& x, const View<uint32_t, 4>& out, const Window& window,
                   const std::optional<View<const uint32_t, 1>>& flip, const Context& context) {
  Checks checks("max_pool_bits", context);
  checks.shape({"out", out}, checked_pool_shape(checks, x, window));
  checks.output({"out", out});
  checks.input({"x", x});
  check_vector(checks, "flip", flip, x.extent(3));
  if (!is_empty(out)) {
    const WindowAxes axes =
        window_axes(window, {x.extent(1), x.extent(2)}, {out.extent(1), out.extent(2)});
    pool_bits({x, out, axes, flip.has_value() ? flip->data() : nullptr}, context);
  }
}

}  // namespace sylvite
