// From a camera frame to the input of a network, in one pass.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "sylvite/context.h"
#include "sylvite/view.h"
#include "sylvite/window.h"

namespace sylvite {

/// How an image is brought to a size of other proportions.
enum class Fit : uint8_t {
  stretch,    ///< Each axis is scaled by itself.
  letterbox,  ///< The whole image, centred between bars.
  crop,       ///< The centre of an image that covers the size.
};

/// The limit on the height and the width of an image that is resized or is not of uint8, and on
/// those of its result.
inline constexpr int64_t max_resized_side = int64_t{1} << 24;

struct ImageOptions {
  /// 0, or from 1e-20 to 1e20 in size. It is rounded to 32 significant bits, which is enough for
  /// the default to give the same floats as a division by 255. That is for uint8 pixels that are
  /// not resized; for others it is rounded to float.
  double scale = 1.0 / 255;
  /// One value for all channels, or one for each in the output's order. All must be finite, and no
  /// std may be 0. Left empty, mean is 0 and std is 1.
  std::vector<float> mean = {}, std = {};
  /// Exchanges channels 0 and 2 of an image that has 3 or 4: BGR to RGB, or BGRA to RGBA.
  bool swap_rb = false;
  /// The height and the width of the output. By default, those of the image.
  std::optional<Size2d> size = {};
  Fit fit = Fit::stretch;
  /// Sampling is bilinear at pixel centres, as in OpenCV's INTER_LINEAR. With this, it widens to
  /// take in every pixel of an image that shrinks, as in torchvision's Resize and in Pillow.
  bool antialias = false;
  /// The pixel value of a letterbox's bars, which is normalised like any other. It is finite.
  float fill = 0;
};

/// Where an image lies in its tensor. Along each axis, with the image's edge at 0,
///
///   place in the tensor = place in the image * scale + offset
struct ImagePlacement {
  Size2d size;    ///< Of the whole image once resized, to the nearest pixel and at least 1.
  Size2d offset;  ///< Half the difference in size, rounded towards 0. A crop makes it negative.
  double scale_y, scale_x;
};

ImagePlacement image_placement(Size2d image_size, Size2d size, Fit fit = Fit::stretch);

/// The shape of the output of image_to_tensor: [C, H, W] for [H, W, C], [N, C, H, W] for
/// [N, H, W, C], and [1, H, W] for a gray [H, W].
Shape image_to_tensor_shape(const Shape& image, std::optional<Size2d> size = {});

/// out = (image * scale - mean) / std, with the channels moved outwards. Each of the three steps is
/// rounded to float, so the bits are the same on every target. `image` holds uint8, uint16, int16
/// or float, and may have any strides, as a crop does; `out` holds float.
void image_to_tensor(const AnyConstView& image, const AnyView& out,
                     const ImageOptions& options = {}, const Context& context = {});

}  // namespace sylvite
