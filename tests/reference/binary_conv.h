// Binary convolution and pooling of bits, one sign at a time.
#pragma once

#include <algorithm>
#include <cstdint>

namespace sylvite::reference {

inline int sign_at(const uint32_t* words, int64_t index) {
  return (words[index / 32] >> (index % 32) & 1) != 0 ? 1 : -1;
}

struct SlidingAxis {
  int64_t image, taps, stride, dilation, before, after;

  [[nodiscard]] int64_t positions() const {
    return (image + before + after - dilation * (taps - 1) - 1) / stride + 1;
  }
  /// -1 on the padding.
  [[nodiscard]] int64_t cell(int64_t position, int64_t tap) const {
    const int64_t cell = position * stride - before + tap * dilation;
    return cell >= 0 && cell < image ? cell : -1;
  }
};

struct BinaryConv {
  SlidingAxis down, across;
  int64_t channels, outputs, groups, pad_value;

  /// `pixel(y, x)` and `tap(y, x)` point to the words of the image and of filter `o`.
  template <class Pixel, class Tap>
  [[nodiscard]] int32_t dot(const Pixel& pixel, const Tap& tap, int64_t y, int64_t x,
                            int64_t o) const {
    const int64_t count = channels / groups, first = o / (outputs / groups) * count;
    int64_t sum = 0;
    for (int64_t ky = 0; ky < down.taps; ++ky) {
      for (int64_t kx = 0; kx < across.taps; ++kx) {
        const int64_t row = down.cell(y, ky), column = across.cell(x, kx);
        const uint32_t* values = row < 0 || column < 0 ? nullptr : pixel(row, column);
        const uint32_t* weights = tap(ky, kx);
        for (int64_t c = 0; c < count; ++c) {
          sum += (values == nullptr ? pad_value : sign_at(values, first + c)) * sign_at(weights, c);
        }
      }
    }
    return static_cast<int32_t>(sum);
  }
};

/// The greatest sign of channel `c` in a window, or the least if `flipped`.
template <class Pixel>
int pooled_sign(const Pixel& pixel, const SlidingAxis& down, const SlidingAxis& across, int64_t y,
                int64_t x, int64_t c, bool flipped) {
  int result = flipped ? 1 : -1;
  for (int64_t ky = 0; ky < down.taps; ++ky) {
    for (int64_t kx = 0; kx < across.taps; ++kx) {
      if (down.cell(y, ky) >= 0 && across.cell(x, kx) >= 0) {
        const int sign = sign_at(pixel(down.cell(y, ky), across.cell(x, kx)), c);
        result = flipped ? std::min(result, sign) : std::max(result, sign);
      }
    }
  }
  return result;
}

}  // namespace sylvite::reference
