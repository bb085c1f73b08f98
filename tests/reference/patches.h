// Patches in plain loops.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace reference {

/// The window along one axis of the image.
struct PatchAxis {
  int64_t image, size, stride, dilation, before, after;

  [[nodiscard]] int64_t places() const {
    return (image + before + after - dilation * (size - 1) - 1) / stride + 1;
  }
};

/// One tap of one window, each counted row by row, and the position that it reads.
struct Tap {
  int64_t tap, window, y, x;
  bool inside;
};

/// In increasing (ky, kx) order.
template <class Visit>
void for_each_tap(const PatchAxis& down, const PatchAxis& across, const Visit& visit) {
  const int64_t rows = down.places(), columns = across.places();
  for (int64_t ky = 0; ky < down.size; ++ky) {
    for (int64_t kx = 0; kx < across.size; ++kx) {
      for (int64_t oy = 0; oy < rows; ++oy) {
        for (int64_t ox = 0; ox < columns; ++ox) {
          const int64_t y = oy * down.stride - down.before + ky * down.dilation;
          const int64_t x = ox * across.stride - across.before + kx * across.dilation;
          visit(Tap{ky * across.size + kx, oy * columns + ox, y, x,
                    y >= 0 && y < down.image && x >= 0 && x < across.image});
        }
      }
    }
  }
}

/// The values that fall on one cell.
template <class T>
class Folded {
 public:
  void add(T value) {
    sum_ += value;
    ++count_;
  }

  /// A narrower integer is the first bytes of this.
  [[nodiscard]] auto result(bool mean) const {
    Sum value = sum_;
    if constexpr (std::is_floating_point_v<T>) {
      value = mean && count_ > 0 ? sum_ / static_cast<T>(count_) : sum_;
      return std::isnan(value) ? std::numeric_limits<T>::quiet_NaN() : value;
    } else {
      if (mean && count_ > 0) {
        const Sum size = sum_ < 0 ? -sum_ : sum_, twice_rest = size % count_ * 2;
        value = size / count_;
        value += twice_rest > count_ || (twice_rest == count_ && value % 2 == 1) ? 1 : 0;
        value = sum_ < 0 ? -value : value;
      }
      return static_cast<uint64_t>(value);
    }
  }

 private:
  using Sum = std::conditional_t<std::is_floating_point_v<T>, T, __int128_t>;
  Sum sum_ = 0;
  int64_t count_ = 0;
};

}  // namespace reference
