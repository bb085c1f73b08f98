// Turns the constants of operations into the arguments of operators, and into text.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "network/folding.h"
#include "sylvite/pack_bits.h"

namespace sylvite::network {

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

inline void append(std::string& list, const std::string& item) {
  list += (list.empty() ? "" : ", ") + item;
}

inline std::string text_of(Size2d size) {
  return std::to_string(size.y) + "x" + std::to_string(size.x);
}

inline std::string text_of(Size2d size, Size2d stride, Size2d usual_stride) {
  return text_of(size) + (stride == usual_stride ? "" : " stride " + text_of(stride));
}

}  // namespace sylvite::network
