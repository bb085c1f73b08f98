// Where a network's tensors are while it runs.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "network/graph.h"
#include "schedules/plan/window.h"
#include "sylvite/view.h"

namespace sylvite::network {

/// The size of an element of any tensor: a float, or a word of bits.
inline constexpr int64_t element_bytes = 4;

/// A tensor as one step sees it. If it holds bits, the image's channels are its words.
struct Port {
  int tensor = -1;
  Image image = {};
};

/// Images whose pixels are `pitch` elements apart, from one row or image to the next too.
struct Array {
  void* data = nullptr;
  std::array<int64_t, 4> extents = {};
  int64_t pitch = 0;

  [[nodiscard]] bool is_dense() const { return pitch == extents[3]; }

  template <class T>
  [[nodiscard]] View<T, 4> images() const {
    const int64_t row = extents[2] * pitch;
    return {static_cast<T*>(data), extents, {extents[1] * row, row, pitch, 1}};
  }

  /// A matrix with `pixels` pixels in each row. Only a dense array can have several.
  template <class T>
  [[nodiscard]] View<T, 2> rows(int64_t pixels = 1) const {
    const int64_t columns = pixels == 1 ? extents[2] : extents[2] / pixels;
    return {static_cast<T*>(data),
            {extents[0] * extents[1] * columns, pixels * extents[3]},
            {pixels * pitch, 1}};
  }
};

struct Slot {
  int64_t offset = -1;  ///< In the workspace. A tensor that is never stored has none.
  int64_t pitch = 0;    ///< Only a part of a concatenation has one.
};

/// The tensors of one chunk of samples.
struct Tensors {
  std::span<const Slot> slots;
  std::byte* workspace;
  /// The first tensors, which may be the caller's own arrays.
  std::span<const void*> inputs;

  /// Several samples must have all their rows. An absent tensor has no data.
  [[nodiscard]] Array at(const Port& port, Range samples, Range rows) const {
    const auto& [tensor, image] = port;
    if (tensor < 0) {
      return {};
    }
    const auto [offset, gaps] = slots[tensor];
    Array array{nullptr, {samples.count, rows.count, image.width, image.channels}};
    array.pitch = gaps > 0 ? gaps : image.channels;
    if (offset >= 0) {
      void* start =
          tensor < std::ssize(inputs) ? const_cast<void*>(inputs[tensor]) : workspace + offset;
      const int64_t pixel = (samples.first * image.height + rows.first) * image.width;
      array.data = static_cast<std::byte*>(start) + pixel * array.pitch * element_bytes;
    }
    return array;
  }

  [[nodiscard]] Array at(const Port& port, Range samples) const {
    return at(port, samples, {0, port.image.height});
  }
};

}  // namespace sylvite::network
