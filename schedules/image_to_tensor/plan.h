// What the CPU's and the GPU's sides of image_to_tensor share.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "runtime/call.h"
#include "sylvite/image_to_tensor.h"
#include "sylvite/view.h"

namespace sylvite {

/// The means and deviations of `count` channels from `first` on. There are at most `Size`.
template <int Size>
struct Statistics {
  std::array<float, Size> mean{}, deviation{};
  bool divide = false;  ///< Whether any deviation is not 1.

  Statistics(const ImageOptions& options, int64_t first, int64_t count) {
    const auto value = [](const std::vector<float>& values, float absent, int64_t channel) {
      return values.empty() ? absent : values[values.size() == 1 ? 0 : channel];
    };
    for (int64_t c = 0; c < count; ++c) {
      mean[c] = value(options.mean, 0, first + c);
      deviation[c] = value(options.std, 1, first + c);
      divide = divide || deviation[c] != 1;
    }
  }
};

/// Both views are [N, H, W, C], whatever their order in memory. They have been checked, and are not
/// empty. The scale is split into its high and low parts.
void image_to_tensor_on_gpu(runtime::Call& call, const View<const uint8_t, 4>& image,
                            const View<float, 4>& out, std::array<float, 2> scale,
                            const ImageOptions& options);

}  // namespace sylvite
