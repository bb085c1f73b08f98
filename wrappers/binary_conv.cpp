#include "sylvite/binary_conv.h"

#include <array>
#include <cstdint>
#include <memory>
#include <optional>

#include "kernels/binary_conv.h"
#include "runtime/call.h"
#include "schedules/binary_conv/plan/depthwise.h"
#include "schedules/binary_conv/plan/filters.h"
#include "schedules/binary_conv/plan/gpu.h"
#include "schedules/binary_conv/plan/outputs.h"
#include "schedules/binary_conv/plan/pool.h"
#include "schedules/binary_conv/plan/tiles.h"
#include "wrappers/checks.h"
#include "wrappers/window.h"

namespace sylvite {
namespace {

using Extents = BitImages::Extents;

void check_filters(const Checks& checks, const BitImages& filters, const FilterLayout& layout) {
  const int64_t groups = layout.options.groups;
  checks.extents("filters", filters.extents());
  if (layout.channels < 1 || layout.channels > max_extent) {
    checks.fail(layout.channels < 1 ? ErrorCode::bad_value : ErrorCode::too_large, "channels is ",
                layout.channels, " but must be from 1 to ", max_extent);
  }
  if (layout.outputs == 0) {
    checks.fail(ErrorCode::bad_shape, "filters has shape ", to_string(Shape(filters.extents())),
                " but must hold at least one filter");
  }
  if (groups < 1 || layout.channels % groups != 0 || layout.outputs % groups != 0) {
    checks.fail(ErrorCode::bad_value, "groups is ", groups,
                " but must be a positive divisor of the ", layout.channels, " channels and of the ",
                layout.outputs, " filters");
  }
  if (layout.options.pad_value < -1 || layout.options.pad_value > 1) {
    checks.fail(ErrorCode::bad_value, "pad_value is ", layout.options.pad_value,
                " but must be -1, 0 or 1");
  }
  check_window(checks, layout.window, 0);
  const int64_t channels = layout.group_channels();
  if (filters.extent(3) != packed_words(channels)) {
    checks.fail(ErrorCode::bad_shape, "filters has shape ", to_string(Shape(filters.extents())),
                " but ", channels, " channels in a group need ", packed_words(channels),
                " words in each tap");
  }
  if (layout.taps() > max_depth / channels) {
    checks.fail(ErrorCode::too_large, "a filter has ", layout.taps(), " taps of ", channels,
                " channels but must have at most ", max_depth, " weights");
  }
  checks.input({"filters", filters});
}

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

/// Queues the convolution if the context is a GPU's, and returns whether it is.
template <class... Output>
bool ran_on_gpu(const BitImages& x, const FilterLayout& filters, const Context& context,
                const Output&... output) {
  if constexpr (runtime::has_cuda) {
    if (context.memory() == Memory::cuda) {
      runtime::Call call(context, 0);
      GpuConvolution{call, x, filters}.into(output...);
      return true;
    }
  }
  return false;
}

/// `shape` is that of the pooled output, and `in_order` is as for TiledConvolution.
template <class Step>
void convolve(const BitImages& x, const FilterLayout& filters, const Extents& shape, Size2d pool,
              bool in_order, const Context& context, const Step& step) {
  if (filters.is_depthwise()) {
    DepthwiseConvolution(x, filters, shape, pool, context).run(step);
  } else {
    TiledConvolution(x, filters, shape, pool, in_order, context).run(step);
  }
}

}  // namespace

BinaryFilters::BinaryFilters(const View<const uint32_t, 4>& filters, int64_t channels,
                             const BinaryConvOptions& options, const Context& context) {
  const auto layout = std::make_shared<FilterLayout>();
  layout->options = options;
  layout->window = {.size = {filters.extent(1), filters.extent(2)},
                    .stride = options.stride,
                    .dilation = options.dilation,
                    .padding = options.padding};
  layout->outputs = filters.extent(0);
  layout->channels = channels;
  layout->memory = context.memory();
  layout->device = context.device();
  check_filters(Checks("BinaryFilters", context), filters, *layout);
  layout_ = layout;
  if constexpr (runtime::has_cuda) {
    if (context.memory() == Memory::cuda) {
      runtime::Call call(context, 0);
      pack_filters_on_gpu(call, filters, *layout);
      return;
    }
  }
  FilterPacker(filters, *layout).pack(context);
}

int64_t BinaryFilters::outputs() const { return layout_->outputs; }
int64_t BinaryFilters::channels() const { return layout_->channels; }
Size2d BinaryFilters::kernel_size() const { return layout_->window.size; }
const BinaryConvOptions& BinaryFilters::options() const { return layout_->options; }
Memory BinaryFilters::memory() const { return layout_->memory; }
int BinaryFilters::device() const { return layout_->device; }

void BinaryFilters::copy_to(const View<uint32_t, 4>& out) const {
  Checks checks("BinaryFilters::copy_to");
  checks.place("this", memory(), device());
  checks.shape({"out", out}, Extents{outputs(), kernel_size().y, kernel_size().x,
                                     packed_words(layout_->group_channels())});
  checks.output({"out", out});
  unpack_filters(*layout_, out);
}

int64_t BinaryFilters::bytes() const {
  return (layout_->weight_words + std::ssize(layout_->tap_sums)) * word_bytes;
}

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
  if (is_empty(out) || ran_on_gpu(x, layout, context, out)) {
    return;
  }
  convolve(x, layout, out.extents(), 1, false, context, IntegerStep{PixelRuns(out)});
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
  if (is_empty(out) || ran_on_gpu(x, layout, context, out, output)) {
    return;
  }
  const View<const float, 4> residual = output.residual.value_or(out);
  convolve(x, layout, out.extents(), 1, false, context,
           FloatStep{PixelRuns(out), PixelRuns(residual), output});
}

void binary_conv2d(const BitImages& x, const BinaryFilters& filters, const View<uint32_t, 4>& out,
                   const ConvThresholds& output, const Context& context) {
  const FilterLayout& layout = FilterLayout::of(filters);
  Checks checks("binary_conv2d", context);
  check_operands(checks, x, layout, {"out", out},
                 checked_bits_shape(checks, x, layout, output.pool));
  check_vector(checks, "thresholds", std::optional(output.thresholds), layout.outputs);
  check_vector(checks, "flip", output.flip, packed_words(layout.outputs));
  if (is_empty(out) || ran_on_gpu(x, layout, context, out, output)) {
    return;
  }
  const bool shares_words = layout.bundles > 1 && layout.bundle_outputs % word_bits != 0;
  convolve(x, layout, out.extents(), output.pool, shares_words, context,
           ThresholdStep{PixelRuns(out), output});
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
  if (is_empty(out)) {
    return;
  }
  const BitPooling pooling(x, out, window, flip);
  runtime::Call call(context, pooling.estimated_nanoseconds());
  if constexpr (runtime::has_cuda) {
    if (call.on_gpu()) {
      return max_pool_bits_on_gpu(call, x, out, window, flip);
    }
  }
  pooling.run(call);
}

}  // namespace sylvite
