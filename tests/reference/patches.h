// Patches in plain loops.
#pragma once

#include <algorithm>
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
  int64_t z = 0;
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

/// In increasing (kz, ky, kx) order.
template <class Visit>
void for_each_tap(const PatchAxis& deep, const PatchAxis& down, const PatchAxis& across,
                  const Visit& visit) {
  const int64_t taps = down.size * across.size, windows = down.places() * across.places();
  for (int64_t kz = 0; kz < deep.size; ++kz) {
    for (int64_t oz = 0; oz < deep.places(); ++oz) {
      const int64_t z = oz * deep.stride - deep.before + kz * deep.dilation;
      for_each_tap(down, across, [&](const Tap& flat) {
        visit(Tap{kz * taps + flat.tap, oz * windows + flat.window, flat.y, flat.x,
                  flat.inside && z >= 0 && z < deep.image, z});
      });
    }
  }
}

/// A float of 16 bits, `digits` of which are its fraction.
struct HalfFormat {
  int digits;

  [[nodiscard]] int bias() const { return (1 << (14 - digits)) - 1; }
  [[nodiscard]] int infinity() const { return 0x7FFF >> digits << digits; }

  [[nodiscard]] float value(uint16_t bits) const {
    const int size = bits & 0x7FFF, exponent = size >> digits, fraction = size % (1 << digits);
    float value = std::ldexp(static_cast<float>(fraction + (exponent > 0 ? 1 << digits : 0)),
                             std::max(exponent, 1) - bias() - digits);
    if (size >= infinity()) {
      value = size == infinity() ? INFINITY : NAN;
    }
    return bits < 0x8000 ? value : -value;
  }

  /// To nearest even.
  [[nodiscard]] uint16_t bits(float value) const {
    if (std::isnan(value)) {
      return static_cast<uint16_t>(infinity() + (1 << (digits - 1)));
    }
    const double size = std::min<double>(std::abs(value), 0x1p128);
    const int exponent = std::ilogb(std::max(size, std::ldexp(1.0, 1 - bias())));
    const auto steps = static_cast<int>(std::nearbyint(std::ldexp(size, digits - exponent)));
    return static_cast<uint16_t>(std::min(((exponent + bias() - 1) << digits) + steps, infinity()) +
                                 (std::signbit(value) ? 0x8000 : 0));
  }
};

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
