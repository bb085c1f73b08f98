// Turns frames and layers into the arguments of operators.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "network/steps.h"
#include "sylvite/layers.h"
#include "sylvite/pack_bits.h"

namespace sylvite::network {

template <class T>
constexpr int64_t width_of(const Image& image) {
  return std::is_same_v<std::remove_const_t<T>, uint32_t> ? packed_words(image.channels)
                                                          : image.channels;
}

template <class T, class Void>
View<T, 4> images(Void* data, const Frame& frame, const Image& image) {
  return {static_cast<T*>(data), {frame.count, image.height, image.width, width_of<T>(image)}};
}

template <class T, class Void>
View<T, 2> rows(Void* data, const Frame& frame, const Image& image) {
  return {static_cast<T*>(data), {frame.count * image.pixels(), width_of<T>(image)}};
}

template <class T>
std::optional<View<const T, 1>> unless_empty(const std::vector<T>& values) {
  return values.empty() ? std::nullopt : std::optional(View<const T, 1>(values));
}

template <class T>
int64_t bytes_of(const std::vector<T>& values) {
  return static_cast<int64_t>(values.size() * sizeof(T));
}

inline void set_bit(uint32_t* words, int64_t index, bool bit) {
  words[index / 32] |= static_cast<uint32_t>(bit) << index % 32;
}

inline std::vector<uint32_t> flips_of(const Comparisons& comparisons) {
  std::vector<uint32_t> words(packed_words(std::ssize(comparisons)));
  for (int64_t c = 0; c < std::ssize(comparisons); ++c) {
    set_bit(words.data(), c, comparisons[c].flip);
  }
  return words;
}

inline std::vector<float> levels_of(const Comparisons& comparisons) {
  std::vector<float> levels(comparisons.size());
  std::ranges::transform(comparisons, levels.begin(), &Comparison::level);
  return levels;
}

/// The constants of an operation's pointwise layers, for rows of `pixels` pixels.
struct Constants {
  explicit Constants(const Operation& operation, int64_t pixels = 1) {
    for (const Layer* layer : operation.pointwise) {
      if (layer->kind == Kind::clip) {
        bounds = {layer->values[0], layer->values[1]};
        continue;
      }
      divide = divide || layer->kind == Kind::divide;
      std::vector<float>& linear = layer->kind == Kind::offset ? bias : scale;
      std::vector<float>& values = layer->kind == Kind::prelu ? slope : linear;
      for (int64_t pixel = 0; pixel < pixels; ++pixel) {
        values.insert(values.end(), layer->values.begin(), layer->values.end());
      }
    }
  }

  [[nodiscard]] int64_t bytes() const { return bytes_of(scale) + bytes_of(bias) + bytes_of(slope); }

  std::vector<float> scale, bias, slope;
  std::array<float, 2> bounds = {PointwiseSteps().lowest, PointwiseSteps().highest};
  bool divide = false;
};

inline std::string text_of(Size2d size) {
  return std::to_string(size.y) + "x" + std::to_string(size.x);
}

inline std::string text_of(Size2d size, Size2d stride, Size2d usual_stride) {
  return text_of(size) + (stride == usual_stride ? "" : " stride " + text_of(stride));
}

}  // namespace sylvite::network
