#include "sylvite/image_to_tensor.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "runtime/call.h"
#include "schedules/image_to_tensor/plan.h"
#include "wrappers/checks.h"

namespace sylvite {
namespace {

/// The floats that one thread writes in a nanosecond, at best.
constexpr double floats_per_nanosecond = 10;

/// Within this range neither of the two floats that hold the scale is subnormal, and no product
/// overflows.
constexpr double min_scale = 1e-20, max_scale = 1e20;

void check_scale(const Checks& checks, double scale) {
  const double size = std::abs(scale);
  if (std::isnan(scale) || (size > 0 && size < min_scale) || size > max_scale) {
    checks.fail(ErrorCode::bad_value, "scale is ", scale, " but must be 0, or from ", min_scale,
                " to ", max_scale, " in size");
  }
}

void check_statistic(const Checks& checks, const char* name, const std::vector<float>& values,
                     int64_t channels) {
  if (values.size() > 1 && std::ssize(values) != channels) {
    checks.fail(ErrorCode::bad_shape, name, " has ", values.size(),
                " values but must have 1, or one for each of the ", channels, " channels");
  }
  for (const float value : values) {
    if (!std::isfinite(value)) {
      checks.fail(ErrorCode::bad_value, name, " holds ", value, " but must be finite");
    }
  }
}

/// Sees an array of rank 3 as a batch of one. One of rank 2 also gets a last axis, of one channel.
template <class Void>
struct AsBatch {
  const BasicAnyView<Void>& view;
  int missing = view.rank() == 4 ? 0 : 1;

  [[nodiscard]] int64_t extent(int axis) const {
    return axis >= missing && axis - missing < view.rank() ? view.extent(axis - missing) : 1;
  }
  /// That of a lone position may be anything, and becomes 0.
  [[nodiscard]] int64_t stride(int axis) const {
    return extent(axis) > 1 ? view.stride(axis - missing) : 0;
  }
};

}  // namespace

Shape image_to_tensor_shape(const Shape& image) {
  const Checks checks("image_to_tensor");
  if (image.size() < 2 || image.size() > 4) {
    checks.fail(ErrorCode::bad_shape, "image has shape ", to_string(image),
                " but must be [H, W], [H, W, C] or [N, H, W, C]");
  }
  checks.extents("image", image);
  if (image.size() == 2) {
    return {1, image[0], image[1]};
  }
  return image.size() == 3 ? Shape{image[2], image[0], image[1]}
                           : Shape{image[0], image[3], image[1], image[2]};
}

void image_to_tensor(const AnyConstView& image, const AnyView& out, const ImageOptions& options,
                     const Context& context) {
  Checks checks("image_to_tensor", context);
  if (image.type() != type_of<uint8_t>) {
    checks.fail(ErrorCode::bad_type, "image has type ", to_string(image.type()),
                " but must be uint8");
  }
  if (out.type() != type_of<float>) {
    checks.fail(ErrorCode::bad_type, "out has type ", to_string(out.type()),
                " but must be float32");
  }
  checks.shape({"out", out}, image_to_tensor_shape(image.extents()));
  checks.output({"out", out});
  checks.input({"image", image}, LastAxis::any_stride);

  const AsBatch<const void> nhwc{image};
  const int64_t channels = nhwc.extent(3);
  check_scale(checks, options.scale);
  check_statistic(checks, "mean", options.mean, channels);
  check_statistic(checks, "std", options.std, channels);
  if (std::ranges::find(options.std, 0.0F) != options.std.end()) {
    checks.fail(ErrorCode::bad_value, "std holds 0 but must not, as it is a divisor");
  }
  if (options.swap_rb && channels != 3 && channels != 4) {
    checks.fail(ErrorCode::bad_value, "swap_rb is set but needs 3 or 4 channels, and image has ",
                channels);
  }

  runtime::Call call(
      context, static_cast<double>(checks.extents("out", out.extents())) / floats_per_nanosecond);
  if (is_empty(out)) {
    return;
  }
  const AsBatch<void> nchw{out};
  const int64_t n = nhwc.extent(0), h = nhwc.extent(1), w = nhwc.extent(2);
  const View<const uint8_t, 4> pixels(
      static_cast<const uint8_t*>(image.data()), {n, h, w, channels},
      {nhwc.stride(0), nhwc.stride(1), nhwc.stride(2), nhwc.stride(3)}, image.memory());
  const View<float, 4> planes(static_cast<float*>(out.data()), {n, h, w, channels},
                              {nchw.stride(0), nchw.stride(2), 1, nchw.stride(1)}, out.memory());
  image_to_tensor_unchecked(call, pixels, planes, options);
}

}  // namespace sylvite
