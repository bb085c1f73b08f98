// image_to_tensor on arguments that have been checked.
#pragma once

#include <array>
#include <cstdint>

#include "generators/image_to_tensor/layout.h"
#include "runtime/call.h"
#include "sylvite/image_to_tensor.h"
#include "sylvite/view.h"

namespace sylvite {

/// Both views are [N, H, W, C], whatever their order in memory, and are not empty.
void image_to_tensor_unchecked(runtime::Call& call, const View<const uint8_t, 4>& image,
                               const View<float, 4>& out, const ImageOptions& options);

/// What image_to_tensor_unchecked does for a call on a GPU.
void image_to_tensor_on_gpu(runtime::Call& call, const View<const uint8_t, 4>& image,
                            const View<float, 4>& out, const ImageOptions& options);

namespace imaging {

/// An axis of the image, and where it starts in the tensor once resized.
struct Placed : ResizedAxis<int64_t> {
  int64_t offset;
};

/// A call of generators/image_to_tensor/resize.h. The arrays are as above.
struct Resizing {
  const void* image;
  Type type;
  std::array<int64_t, 4> extents, strides;
  View<float, 4> out;
  Placed down, across;
  bool antialias;

  /// Pixel is float, or the unsigned type of the pixels' size.
  template <class Pixel>
  [[nodiscard]] View<const Pixel, 4> pixels() const {
    return {static_cast<const Pixel*>(image), extents, strides, out.memory()};
  }
  [[nodiscard]] int32_t flip() const { return type == type_of<int16_t> ? 0x8000 : 0; }
};

void resize(runtime::Call& call, const Resizing& job, const ImageOptions& options);
void resize_on_gpu(runtime::Call& call, const Resizing& job, const ImageOptions& options);

}  // namespace imaging
}  // namespace sylvite
