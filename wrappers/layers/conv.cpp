#include "schedules/layers/plan/conv.h"

#include <array>
#include <cmath>
#include <memory>
#include <optional>

#include "sylvite/layers.h"
#include "wrappers/layers/checks.h"
#include "wrappers/window.h"

namespace sylvite {

struct [[gnu::visibility("hidden")]] FloatConv::State : layers::ConvPlan {
  using ConvPlan::ConvPlan;
};

namespace {

/// A panel's stride must fit 32 bits.
constexpr int64_t max_taps = int64_t{1} << 24;

template <class AnyKindOfView>
void check_dense(const Checks& checks, const char* name, const AnyKindOfView& view) {
  if (!is_empty(view) && dense_elements(view.extents(), view.strides()) == 0) {
    checks.fail(ErrorCode::bad_layout, name, " has strides ", to_string(Shape(view.strides())),
                " but must be dense");
  }
}

}  // namespace

Window layers::with_same_padding(const Checks& checks, Window window, SamePadding same,
                                 const Shape& image) {
  if (same == SamePadding::none) {
    return window;
  }
  if (same != SamePadding::upper && same != SamePadding::lower) {
    checks.fail(ErrorCode::bad_value, "same is ", static_cast<int>(same),
                " but must be none, upper or lower");
  }
  window.padding = 0;
  check_window(checks, window, {image[0], image[1]});
  const auto total = [&](int64_t cells, int64_t Size2d::* axis) {
    return std::max<int64_t>(dilated_size(window).*axis - 1 - (cells - 1) % window.stride.*axis, 0);
  };
  const Size2d all(total(image[0], &Size2d::y), total(image[1], &Size2d::x));
  const int64_t extra = same == SamePadding::lower ? 1 : 0;
  const int64_t top = (all.y + extra) / 2, left = (all.x + extra) / 2;
  window.padding = {top, left, all.y - top, all.x - left};
  return window;
}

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
  const Window window = with_same_padding(checks, window_of(weights, options), options.same, image);
  const Size2d size = window_positions(checks, window, {image[0], image[1]});
  const auto [down, across] = layers::copied_axes(image, window);
  const Shape out{size.y, size.x, weights[0]};
  layers::check_size(checks, "the padded image", {down.extent(), across.extent(), image[2]}, 3);
  layers::check_size(checks, "the output", out, 3);
  return out;
}

Shape float_conv_shape(const Shape& image, const Shape& weights, const ConvOptions& options) {
  return layers::conv_shape(Checks("conv"), image, weights, options);
}

FloatConv::FloatConv(const Shape& image, const View<const float, 4>& weights,
                     const ConvOptions& options, const std::optional<Thresholds>& thresholds,
                     Size2d pool) {
  const Checks checks("conv");
  const Shape weight_shape(weights.extents());
  const Shape out = layers::conv_shape(checks, image, weight_shape, options);
  checks.input({"weights", weights});
  const Size2d positions(out[0], out[1]), largest = thresholds.has_value() ? positions : 1;
  if (pool.y < 1 || pool.x < 1 || pool.y > largest.y || pool.x > largest.x) {
    checks.fail(ErrorCode::bad_value, "pool is ", to_string(Shape{pool.y, pool.x}),
                " but must be from 1 to ", to_string(Shape{largest.y, largest.x}),
                thresholds.has_value() ? "" : " without thresholds");
  }
  if (thresholds.has_value()) {
    layers::check_thresholds(checks, *thresholds, out[2]);
    if (options.groups != 1) {
      checks.fail(ErrorCode::bad_value, "groups is ", options.groups,
                  " but must be 1 with thresholds");
    }
  }
  ConvOptions plain = options;
  plain.padding =
      layers::with_same_padding(checks, layers::window_of(weight_shape, options), options.same, image)
          .padding;
  state_ = std::make_shared<State>(
      image, weights, plain, thresholds, pool,
      layers::conv_panels(weights, options.groups, thresholds.has_value()));
}

int64_t FloatConv::scratch_bytes() const { return state_->scratch_bytes(); }
int64_t FloatConv::weight_bytes() const { return state_->weight_bytes(); }
bool FloatConv::has_pixel_kernel() const { return state_->has_pixel_kernel(); }

void FloatConv::run(const FloatImages& x, const AnyView& out, std::span<std::byte> scratch,
                    const Context& context) const {
  Checks checks("conv", context);
  checks.require_cpu();
  const Type type = state_->gives_bits() ? type_of<uint32_t> : type_of<float>;
  if (out.type() != type) {
    checks.fail(ErrorCode::bad_type, "out has type ", to_string(out.type()), " but must have type ",
                to_string(type));
  }
  const auto batch_of = [&](const Shape& image) {
    return std::array{x.extent(0), image[0], image[1], image[2]};
  };
  checks.shape({"x", x}, batch_of(state_->image()));
  checks.shape({"out", out}, batch_of(state_->output()));
  if (std::ssize(scratch) < scratch_bytes()) {
    checks.fail(ErrorCode::bad_shape, "scratch has ", scratch.size(), " bytes but must have ",
                scratch_bytes());
  }
  const View<float, 1> floats(reinterpret_cast<float*>(scratch.data()), {scratch_bytes() / 4});
  checks.output({"scratch", floats});
  checks.input({"x", x});
  checks.output({"out", out});
  checks.input({"x", x});
  checks.input({"scratch", floats});
  check_dense(checks, "x", x);
  check_dense(checks, "out", out);
  state_->run({x.data(), x.extents()}, out.data(), out.extent(3), floats.data(), context);
}

}  // namespace sylvite
