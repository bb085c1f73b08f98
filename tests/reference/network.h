// The layers that only a NetworkBuilder has, in plain loops on one sample.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <vector>

#include "tests/reference/layers.h"

namespace sylvite::reference {

/// The sample whose elements are `element(y, x, c)`.
template <class Element>
Sample tabulated(int64_t height, int64_t width, int64_t channels, const Element& element) {
  Sample out(height, width, channels);
  for (int64_t i = 0; i < std::ssize(out.values); ++i) {
    out.values[i] =
        static_cast<float>(element(i / channels / width, i / channels % width, i % channels));
  }
  return out;
}

/// The least padding that gives ceil(extent / stride) windows.
inline Slide with_same_padding(Slide slide, int64_t extent, bool extra_comes_after) {
  slide.before = slide.after = 0;
  while (slide.outputs(extent) * slide.stride < extent) {
    const bool is_even = slide.before == slide.after;
    ++(is_even == extra_comes_after ? slide.after : slide.before);
  }
  return slide;
}

inline Sample broadcast(const std::function<float(float, float)>& combine, const Sample& a,
                        const Sample& b) {
  return tabulated(std::max(a.height, b.height), std::max(a.width, b.width),
                   std::max(a.channels, b.channels), [&](int64_t y, int64_t x, int64_t c) {
                     return combine(a.at(y % a.height, x % a.width, c % a.channels),
                                    b.at(y % b.height, x % b.width, c % b.channels));
                   });
}

inline Sample concat(const Sample& a, const Sample& b) {
  return tabulated(a.height, a.width, a.channels + b.channels,
                   [&](int64_t y, int64_t x, int64_t c) {
                     return c < a.channels ? a.at(y, x, c) : b.at(y, x, c - a.channels);
                   });
}

/// Bilinear, in double, at a place within the image.
inline double interpolated_at(const Sample& in, double y, double x, int64_t c) {
  double sum = 0;
  for (int64_t row = 0; row < in.height; ++row) {
    for (int64_t column = 0; column < in.width; ++column) {
      const auto tent = [](double distance) { return std::max(1 - std::abs(distance), 0.0); };
      sum += tent(y - static_cast<double>(row)) * tent(x - static_cast<double>(column)) * in.at(row, column, c);
    }
  }
  return sum;
}

/// Each input pixel adds its products to the output. The slides' padding is cut from the result.
/// `weights` is [filters, down.size, across.size, channels / groups].
inline Sample conv_transpose(const Sample& in, const std::vector<float>& weights, int64_t filters,
                             const Slide& down, const Slide& across, int64_t groups) {
  const auto extent = [](const Slide& slide, int64_t cells) {
    return slide.position(cells - 1, slide.size - 1) + 1 - slide.after;
  };
  Sample out(extent(down, in.height), extent(across, in.width), filters);
  const int64_t channels = in.channels / groups, taps = down.size * across.size;
  for (int64_t pixel = 0; pixel < in.height * in.width; ++pixel) {
    for (int64_t i = 0; i < std::ssize(weights); ++i) {
      const int64_t filter = i / channels / taps, tap = i / channels % taps;
      const int64_t y = down.position(pixel / in.width, tap / across.size);
      const int64_t x = across.position(pixel % in.width, tap % across.size);
      const int64_t c = filter / (filters / groups) * channels + i % channels;
      if (out.holds(y, x)) {
        out.at(y, x, filter) += in.values[pixel * in.channels + c] * weights[i];
      }
    }
  }
  return out;
}

/// In double: each element, less the mean if `centres`, over `divisor(sum of the squares, count)`.
/// These are taken over the elements with its `set(pixel, c)`, which is below the number of them.
template <class Set, class Divisor>
Sample normalized(const Sample& in, bool centres, const Set& set, const Divisor& divisor) {
  const auto set_of = [&](size_t i) { return set(i / in.channels, i % in.channels); };
  const size_t size = in.values.size();
  std::vector<double> counts(size), sums(size), squares(size);
  for (size_t i = 0; i < size; ++i) {
    counts[set_of(i)] += 1;
    sums[set_of(i)] += centres ? in.values[i] : 0;
  }
  const auto centred = [&](size_t i) { return in.values[i] - sums[set_of(i)] / counts[set_of(i)]; };
  for (size_t i = 0; i < size; ++i) {
    squares[set_of(i)] += centred(i) * centred(i);
  }
  Sample out = in;
  for (size_t i = 0; i < size; ++i) {
    out.values[i] = static_cast<float>(centred(i) / divisor(squares[set_of(i)], counts[set_of(i)]));
  }
  return out;
}

}  // namespace sylvite::reference
