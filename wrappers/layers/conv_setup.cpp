// Checks the arguments of a FloatConv, and lays out its weights and offsets.

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <optional>

#include "schedules/layers/plan/conv_state.h"
#include "sylvite/layers.h"
#include "wrappers/layers/checks.h"
#include "wrappers/window.h"

namespace sylvite {
namespace {

using layers::PixelFilters;
using layers::product;

constexpr int64_t bundle_pixels = 240, bundle_elements = int64_t{1} << 18;
/// A panel's stride must fit 32 bits.
constexpr int64_t max_taps = int64_t{1} << 24;

Window window_of(const Shape& weights, const ConvOptions& options) {
  return {{weights[1], weights[2]}, options.stride, options.dilation, options.padding};
}

/// Bad weights are refused before any memory is taken for them.
Shape checked_shape(const Shape& image, const View<const float, 4>& weights,
                    const ConvOptions& options) {
  const Checks checks("conv");
  const Shape out = layers::conv_shape(checks, image, Shape(weights.extents()), options);
  checks.input({"weights", weights});
  return out;
}

}  // namespace

Shape layers::conv_shape(const Checks& checks, const Shape& image, const Shape& weights,
                         const ConvOptions& options) {
  layers::check_size(checks, "the image", image, 3);
  layers::check_size(checks, "weights", weights, 4);
  const int64_t groups = options.groups;
  if (groups < 1 || image[2] % groups != 0 || weights[0] % groups != 0) {
    checks.fail(ErrorCode::bad_value, "groups is ", groups, " but must divide the ", image[2],
                " channels and the ", weights[0], " filters");
  }
  if (weights[3] != image[2] / groups) {
    checks.fail(ErrorCode::bad_shape, "weights has shape ", to_string(weights),
                " but its last axis must be ", image[2] / groups, ", the channels of a group");
  }
  if (weights[1] * weights[2] * weights[3] > max_taps) {
    checks.fail(ErrorCode::too_large, "weights has shape ", to_string(weights),
                " but a filter must have at most ", max_taps, " weights");
  }
  if (!std::isfinite(options.pad_value)) {
    checks.fail(ErrorCode::bad_value, "pad_value is ", options.pad_value, " but must be finite");
  }
  const Window window = window_of(weights, options);
  const Size2d size = window_positions(checks, window, {image[0], image[1]});
  const auto [down, across] = layers::padded_axes(image, window, size);
  const Shape out{size.y, size.x, weights[0]};
  layers::check_size(checks, "the padded image", {down.extent(), across.extent(), image[2]}, 3);
  layers::check_size(checks, "the output", out, 3);
  return out;
}

Shape float_conv_shape(const Shape& image, const Shape& weights, const ConvOptions& options) {
  return layers::conv_shape(Checks("conv"), image, weights, options);
}

FloatConv::State::State(const Shape& image_shape, const View<const float, 4>& weights,
                        const ConvOptions& geometry, const std::optional<Thresholds>& thresholds,
                        Size2d pool_size)
    : image(image_shape),
      out(checked_shape(image, weights, geometry)),
      options(geometry),
      pool(pool_size),
      is_depthwise(options.groups > 1 && options.groups == image[2] && options.groups == out[2]),
      is_copied(is_depthwise || options.padding != Padding(0)),
      panels(groups(), out[2] / groups(),
             product({weights.extent(1), weights.extent(2), weights.extent(3)}),
             thresholds.has_value() ? 0 : layers::tail_of(out[2] / groups())) {
  const Checks checks("conv");
  const Size2d largest = thresholds.has_value() ? Size2d(out[0], out[1]) : 1;
  if (pool.y < 1 || pool.x < 1 || pool.y > largest.y || pool.x > largest.x) {
    checks.fail(ErrorCode::bad_value, "pool is ", to_string(Shape{pool.y, pool.x}),
                " but must be from 1 to ", to_string(Shape{largest.y, largest.x}),
                thresholds.has_value() ? "" : " without thresholds");
  }
  const auto [down, across] =
      layers::padded_axes(image, window_of(Shape(weights.extents()), options), {out[0], out[1]});
  padded = {down.extent(), across.extent(), image[2]};
  copied_rows = down.runs();
  copied_columns = across.runs();
  out = {out[0] / pool.y, out[1] / pool.x, out[2]};
  bundle =
      std::max<int64_t>(std::min(bundle_pixels / pixels(), bundle_elements / product(padded)), 1);
  list_offsets(down, across, weights.extent(3));

  const int64_t filters = out[2] / groups();
  layers::for_each_weight(weights, [&](int64_t filter, int64_t tap, float weight) {
    panels.set(filter / filters, filter % filters, tap, weight);
  });
  if (!thresholds.has_value()) {
    return;
  }

  layers::check_thresholds(checks, *thresholds, out[2]);
  if (options.groups != 1) {
    checks.fail(ErrorCode::bad_value, "groups is ", options.groups,
                " but must be 1 with thresholds");
  }
  levels.assign(round_up(filters, filter_multiple), std::numeric_limits<float>::infinity());
  std::copy_n(thresholds->levels.data(), filters, levels.begin());
  flip.assign(thresholds->flip.data(), thresholds->flip.data() + packed_words(filters));
  if (cells() > 1) {
    for (int64_t pixel = 0; pixel < out[0] * out[1]; ++pixel) {
      pooled_flip.insert(pooled_flip.end(), flip.begin(), flip.end());
    }
    std::ranges::fill(flip, 0);
  }
  if (product(padded) <= max_extent / pixel_pair_bytes && layers::suits_pixels(weights)) {
    for_pixels = layers::pixel_filters(weights, depth_offsets, thresholds->levels);
    for (const int32_t offset : row_offsets) {
      pair_row_offsets.push_back(offset * pixel_pair_bytes);
    }
  }
}

void FloatConv::State::list_offsets(const layers::PaddedAxis& down,
                                    const layers::PaddedAxis& across, int64_t channels) {
  const auto offset = [&](int64_t n, int64_t y, int64_t x, int64_t c) {
    return static_cast<int32_t>(((n * padded[0] + y) * padded[1] + x) * padded[2] + c);
  };
  for (int64_t plane = 0; plane < bundle * cells(); ++plane) {
    const int64_t n = plane / cells(), cell = plane % cells();
    for (int64_t y = cell / pool.x; y < out[0] * pool.y; y += pool.y) {
      for (int64_t x = cell % pool.x; x < out[1] * pool.x; x += pool.x) {
        row_offsets.push_back(offset(n, down.window_start(y), across.window_start(x), 0));
      }
    }
  }
  for (int64_t y = 0; y < down.taps; ++y) {
    for (int64_t x = 0; x < across.taps; ++x) {
      for (int64_t c = 0; c < channels; ++c) {
        depth_offsets.push_back(offset(0, down.tap_offset(y), across.tap_offset(x), c));
      }
    }
  }
}

FloatConv::FloatConv(const Shape& image, const View<const float, 4>& weights,
                     const ConvOptions& options, const std::optional<Thresholds>& thresholds,
                     Size2d pool)
    : state_(std::make_shared<State>(image, weights, options, thresholds, pool)) {}

int64_t FloatConv::scratch_bytes() const {
  return 4 * (state_->copy_floats() + state_->pair_words() + state_->plane_words());
}

int64_t FloatConv::weight_bytes() const {
  const std::optional<PixelFilters>& for_pixels = state_->for_pixels;
  return state_->panels.bytes() + (for_pixels.has_value() ? for_pixels->weights.bytes() : 0);
}

bool FloatConv::has_pixel_kernel() const { return state_->for_pixels.has_value(); }

}  // namespace sylvite
