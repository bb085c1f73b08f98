// The arguments of image_to_tensor, in the form that its kernels take.
#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <vector>

#include "generators/window_axis.h"
#include "sylvite/image_to_tensor.h"

namespace sylvite::imaging {

/// The axes of both arrays in a plan.
enum ImageAxis : uint8_t { images, rows, columns, channels };

/// Two floats of 16 significant bits, whose sum is the scale rounded to 32.
struct SplitScale {
  float high, low;
};

inline SplitScale split_scale(double scale) {
  constexpr uint64_t bit_16 = uint64_t{1} << (53 - 16), bit_32 = uint64_t{1} << (53 - 32);
  const uint64_t rounded = (std::bit_cast<uint64_t>(scale) + bit_32 / 2) & -bit_32;
  const auto high = std::bit_cast<double>(rounded & -bit_16);
  // The sign of a zero part decides that of a zero product.
  const double low = std::copysign(std::bit_cast<double>(rounded) - high, scale);
  return {static_cast<float>(high), static_cast<float>(low)};
}

/// The means and deviations of up to `Size` channels.
template <int Size>
struct Statistics {
  std::array<float, Size> mean{}, deviation{};
  bool divide = false;  ///< Whether any deviation is not 1.

  Statistics(const ImageOptions& options, const Range& range) {
    const auto value = [](const std::vector<float>& values, float absent, int64_t channel) {
      return values.empty() ? absent : values[values.size() == 1 ? 0 : channel];
    };
    for (int64_t c = 0; c < range.count; ++c) {
      mean[c] = value(options.mean, 0, range.first + c);
      deviation[c] = value(options.std, 1, range.first + c);
      divide = divide || deviation[c] != 1;
    }
  }
};

}  // namespace sylvite::imaging
