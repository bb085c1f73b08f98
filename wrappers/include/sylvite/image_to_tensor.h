// From a camera frame to the input of a network, in one pass.
#pragma once

#include <vector>

#include "sylvite/context.h"
#include "sylvite/view.h"

namespace sylvite {

struct ImageOptions {
  /// 0, or from 1e-20 to 1e20 in size. It is rounded to 32 significant bits, which is enough for
  /// the default to give the same floats as a division by 255.
  double scale = 1.0 / 255;
  /// One value for all channels, or one for each in the output's order. All must be finite, and no
  /// std may be 0. Left empty, mean is 0 and std is 1.
  std::vector<float> mean = {}, std = {};
  /// Exchanges channels 0 and 2 of an image that has 3 or 4: BGR to RGB, or BGRA to RGBA.
  bool swap_rb = false;
};

/// The shape of the output of image_to_tensor: [C, H, W] for [H, W, C], [N, C, H, W] for
/// [N, H, W, C], and [1, H, W] for a gray [H, W].
Shape image_to_tensor_shape(const Shape& image);

/// out = (image * scale - mean) / std, with the channels moved outwards. Each of the three steps is
/// rounded to float, so the bits are the same on every target. `image` holds uint8 and may have any
/// strides, as a crop does; `out` holds float.
void image_to_tensor(const AnyConstView& image, const AnyView& out,
                     const ImageOptions& options = {}, const Context& context = {});

}  // namespace sylvite
