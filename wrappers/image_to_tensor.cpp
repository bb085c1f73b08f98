#include "sylvite/image_to_tensor.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <utility>
#include <vector>

#include "generators/reorder/layout.h"
#include "kernels/image_to_tensor.h"
#include "runtime/call.h"
#include "schedules/image_to_tensor/plan.h"
#include "wrappers/checks.h"

namespace sylvite {
namespace {

using runtime::Call;

/// The floats that one thread writes in a nanosecond, at best.
constexpr double floats_per_nanosecond = 10;

/// About how many pixels a thread takes at a time.
constexpr int64_t band_pixels = 1 << 14;

/// Within this range neither part of a split scale is subnormal, and no product overflows.
constexpr double min_scale = 1e-20, max_scale = 1e20;

/// Two floats of 16 significant bits, whose sum is the scale rounded to 32.
std::array<float, 2> split_scale(const Checks& checks, double scale) {
  const double size = std::abs(scale);
  if (std::isnan(scale) || (size > 0 && size < min_scale) || size > max_scale) {
    checks.fail(ErrorCode::bad_value, "scale is ", scale, " but must be 0, or from ", min_scale,
                " to ", max_scale, " in size");
  }
  constexpr uint64_t bit_16 = uint64_t{1} << (53 - 16), bit_32 = uint64_t{1} << (53 - 32);
  const uint64_t rounded = (std::bit_cast<uint64_t>(scale) + bit_32 / 2) & -bit_32;
  const auto high = std::bit_cast<double>(rounded & -bit_16);
  // The sign of a zero part decides that of a zero product.
  const double low = std::copysign(std::bit_cast<double>(rounded) - high, scale);
  return {static_cast<float>(high), static_cast<float>(low)};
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

/// An array of rank 3 is a batch of one, and one of rank 2 also has one channel, which comes last.
/// The stride of a lone position becomes 0.
template <class T, class Void>
View<T, 4> as_batch(const BasicAnyView<Void>& view) {
  std::array<int64_t, 4> extents = {1, 1, 1, 1}, strides = {};
  for (int axis = 0, to = view.rank() == 4 ? 0 : 1; axis < view.rank(); ++axis, ++to) {
    extents[to] = view.extent(axis);
    strides[to] = view.extent(axis) > 1 ? view.stride(axis) : 0;
  }
  return {static_cast<T*>(view.data()), extents, strides};
}

/// Converts some rows and up to max_pixel_channels channels of one image. Both views are
/// [1, H, W, C], whatever their order in memory.
void convert(Call& call, const View<const uint8_t, 4>& image, const View<float, 4>& out,
             int64_t first_channel, std::array<float, 2> scale, const ImageOptions& options) {
  auto [batch, height, width, channels] = image.extents();
  if (image.stride(1) == width * image.stride(2) && out.stride(1) == width && width > 1 &&
      height * width <= max_extent) {
    width *= std::exchange(height, 1);
  }
  // Pixels seen backwards, as image[..., ::-1] gives them, are dense pixels with a swap.
  const bool backwards = channels == 3 && image.stride(3) == -1;
  const View<const uint8_t, 3> pixels(
      image.data() - (backwards ? 2 : 0), {height, width, channels},
      {image.stride(1), image.stride(2), backwards ? 1 : image.stride(3)});
  const View<float, 3> planes(out.data(), {height, channels, width},
                              {out.stride(1), out.stride(3), 1});

  const auto [mean, deviation, divide] =
      Statistics<max_pixel_channels>(options, first_channel, channels);
  constexpr std::array by_channels = {kernels::image_to_tensor_1, kernels::image_to_tensor_2,
                                      kernels::image_to_tensor_3, kernels::image_to_tensor_4};
  call.run(by_channels[channels - 1], runtime::ShapeClass::general, pixels, scale[0], scale[1],
           View<const float, 1>(mean), View<const float, 1>(deviation), divide,
           options.swap_rb != backwards, planes);
}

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

  const View<const uint8_t, 4> pixels = as_batch<const uint8_t>(image);
  const int64_t height = pixels.extent(1), width = pixels.extent(2), channels = pixels.extent(3);
  const std::array scale = split_scale(checks, options.scale);
  check_statistic(checks, "mean", options.mean, channels);
  check_statistic(checks, "std", options.std, channels);
  if (std::ranges::find(options.std, 0.0F) != options.std.end()) {
    checks.fail(ErrorCode::bad_value, "std holds 0 but must not, as it is a divisor");
  }
  if (options.swap_rb && channels != 3 && channels != 4) {
    checks.fail(ErrorCode::bad_value, "swap_rb is set but needs 3 or 4 channels, and image has ",
                channels);
  }

  Call call(context,
            static_cast<double>(checks.extents("out", out.extents())) / floats_per_nanosecond);
  if (is_empty(out)) {
    return;
  }
  const View<float, 4> nchw = as_batch<float>(out);
  const View<float, 4> planes(nchw.data(), pixels.extents(),
                              {nchw.stride(0), nchw.stride(2), 1, nchw.stride(1)});
  if constexpr (runtime::has_cuda) {
    if (call.on_gpu()) {
      return image_to_tensor_on_gpu(call, pixels, planes, scale, options);
    }
  }
  const int64_t rows = std::max<int64_t>(band_pixels / width, 1), bands = (height - 1) / rows + 1;
  call.for_each(pixels.extent(0) * bands, [&](int64_t index, Call& inner) {
    const int64_t top = index % bands * rows;
    for (int64_t first = 0; first < channels; first += max_pixel_channels) {
      inner.in_pieces(width, 64 * band_pixels, [&](int64_t left, int64_t columns) {
        const auto part = [&](const auto& view) {
          return view.slice(0, index / bands, 1)
              .slice(1, top, std::min(rows, height - top))
              .slice(2, left, columns)
              .slice(3, first, std::min<int64_t>(max_pixel_channels, channels - first));
        };
        convert(inner, part(pixels), part(planes), first, scale, options);
      });
    }
  });
}

}  // namespace sylvite
