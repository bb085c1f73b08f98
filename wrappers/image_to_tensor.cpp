#include "sylvite/image_to_tensor.h"

#include <algorithm>
#include <array>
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

void check_sides(const Checks& checks, const char* name, Size2d size) {
  const auto [shorter, longer] = std::minmax(size.y, size.x);
  if (shorter < 1 || longer > max_resized_side) {
    checks.fail(shorter < 1 ? ErrorCode::bad_value : ErrorCode::too_large, name, " is ",
                to_string(Shape{size.y, size.x}), " but each must be from 1 to ", max_resized_side);
  }
}

void check_fit(const Checks& checks, Fit fit) {
  if (fit != Fit::stretch && fit != Fit::letterbox && fit != Fit::crop) {
    checks.fail(ErrorCode::bad_value, "fit is ", static_cast<int>(fit),
                " but must be stretch, letterbox or crop");
  }
}

ImagePlacement place(const Checks& checks, Size2d image, Size2d size, Fit fit) {
  check_sides(checks, "the image's size", image);
  check_sides(checks, "size", size);
  check_fit(checks, fit);
  Size2d resized = size;
  if (fit != Fit::stretch) {
    const auto in_proportion = [](int64_t side, int64_t to, int64_t from) {
      return std::max<int64_t>((2 * side * to + from) / (2 * from), 1);
    };
    const bool is_wider = image.x * size.y > size.x * image.y;
    if (is_wider == (fit == Fit::letterbox)) {
      resized.y = in_proportion(image.y, size.x, image.x);
    } else {
      resized.x = in_proportion(image.x, size.y, image.y);
    }
    check_sides(checks, "the image's size before the crop", resized);
  }
  return {resized,
          {(size.y - resized.y) / 2, (size.x - resized.x) / 2},
          static_cast<double>(resized.y) / static_cast<double>(image.y),
          static_cast<double>(resized.x) / static_cast<double>(image.x)};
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

ImagePlacement image_placement(Size2d image_size, Size2d size, Fit fit) {
  return place(Checks("image_placement"), image_size, size, fit);
}

Shape image_to_tensor_shape(const Shape& image, std::optional<Size2d> size) {
  const Checks checks("image_to_tensor");
  if (image.size() < 2 || image.size() > 4) {
    checks.fail(ErrorCode::bad_shape, "image has shape ", to_string(image),
                " but must be [H, W], [H, W, C] or [N, H, W, C]");
  }
  checks.extents("image", image);
  const int row_axis = image.size() == 4 ? 1 : 0;
  const auto [height, width] = size.value_or(Size2d(image[row_axis], image[row_axis + 1]));
  if (size.has_value()) {
    check_sides(checks, "size", *size);
    check_sides(checks, "the image's size", {image[row_axis], image[row_axis + 1]});
  }
  return image.size() == 4 ? Shape{image[0], image[3], height, width}
                           : Shape{image.size() == 3 ? image[2] : 1, height, width};
}

void image_to_tensor(const AnyConstView& image, const AnyView& out, const ImageOptions& options,
                     const Context& context) {
  Checks checks("image_to_tensor", context);
  const Type type = image.type();
  if (type != type_of<uint8_t> && type != type_of<uint16_t> && type != type_of<int16_t> &&
      type != type_of<float>) {
    checks.fail(ErrorCode::bad_type, "image has type ", to_string(image.type()),
                " but must be uint8, uint16, int16 or float32");
  }
  if (out.type() != type_of<float>) {
    checks.fail(ErrorCode::bad_type, "out has type ", to_string(out.type()),
                " but must be float32");
  }
  checks.shape({"out", out}, image_to_tensor_shape(image.extents(), options.size));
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
  check_fit(checks, options.fit);
  if (!std::isfinite(options.fill)) {
    checks.fail(ErrorCode::bad_value, "fill is ", options.fill, " but must be finite");
  }
  if (options.fit != Fit::stretch && !options.size.has_value()) {
    checks.fail(ErrorCode::bad_value, "fit is ", options.fit == Fit::crop ? "crop" : "letterbox",
                " but needs a size");
  }

  const Size2d frame(nhwc.extent(1), nhwc.extent(2)), size = options.size.value_or(frame);
  const auto elements = static_cast<double>(checks.extents("out", out.extents()));
  // Each row of the result blends whole rows of the image: two, or with antialiasing all under it.
  const auto shrinking = [](int64_t from, int64_t to) {
    return from > to ? static_cast<double>(from) / static_cast<double>(to) : 1;
  };
  const double blended =
      shrinking(frame.x, size.x) * (options.antialias ? shrinking(frame.y, size.y) : 1);
  runtime::Call call(context, elements * std::max(blended / 2, 1.0) / floats_per_nanosecond);
  if (is_empty(out)) {
    return;
  }
  const AsBatch<void> nchw{out};
  const std::array extents = {nhwc.extent(0), frame.y, frame.x, channels};
  const std::array strides = {nhwc.stride(0), nhwc.stride(1), nhwc.stride(2), nhwc.stride(3)};
  const View<float, 4> planes(static_cast<float*>(out.data()),
                              {extents[0], size.y, size.x, channels},
                              {nchw.stride(0), nchw.stride(2), 1, nchw.stride(1)}, out.memory());
  if (type == type_of<uint8_t> && size == frame) {
    const auto* bytes = static_cast<const uint8_t*>(image.data());
    return image_to_tensor_unchecked(call, {bytes, extents, strides, image.memory()}, planes,
                                     options);
  }
  const ImagePlacement at = place(checks, frame, size, options.fit);
  // Rows are blended first, so a result much taller and much narrower would take quadratic time.
  constexpr int64_t always_blended = int64_t{1} << 28, most_excess = 16;
  const int64_t most =
      std::max(always_blended, most_excess * std::max(frame.y * frame.x, size.y * size.x));
  if (options.antialias && options.fit == Fit::stretch && frame.x * size.y > most) {
    checks.fail(ErrorCode::too_large, "size has a height of ", size.y,
                " but with antialias and an image ", frame.x, " wide, it must be at most ",
                most / frame.x);
  }
  // A filter of one tap keeps the infinities that a blend of a pixel with itself would not.
  const bool filters = options.antialias || (at.size == frame && type == type_of<float>);
  imaging::resize(call,
                  {image.data(),
                   type,
                   extents,
                   strides,
                   planes,
                   {{frame.y, at.size.y}, at.offset.y},
                   {{frame.x, at.size.x}, at.offset.x},
                   filters},
                  options);
}

}  // namespace sylvite
