// Between the caller's arrays and a network's dense floats.
#pragma once

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "sylvite/network.h"

namespace sylvite::network {

inline constexpr int64_t most_chunk_samples = 128;

/// A bit for each sample of a chunk that holds a NaN or an infinity.
using Spoiled = std::bitset<most_chunk_samples>;

inline Shape with_batch(int64_t batch, const Shape& sample) {
  Shape shape{batch};
  for (const int64_t extent : sample) {
    shape.push_back(extent);
  }
  return shape;
}

template <class Void>
BasicAnyView<Void> samples_of(const BasicAnyView<Void>& view, int64_t first, int64_t count) {
  using Byte = std::conditional_t<std::is_const_v<Void>, const std::byte, std::byte>;
  Shape extents = view.extents();
  extents[0] = count;
  return {static_cast<Byte*>(view.data()) + first * view.stride(0) * view.type().bytes, view.type(),
          extents, view.strides()};
}

/// Returns dense floats, channels last: `x` itself if it is such, and otherwise `floats`. `scratch`
/// has a byte for each element.
const void* load(const AnyConstView& x, ImageLayout layout, float* floats, std::byte* scratch,
                 Spoiled& spoiled, const Context& context);

/// Writes floats or int64. `scratch` has 8 bytes for each element if `out` has integers.
void store(const float* floats, const AnyView& out, std::byte* scratch, const Spoiled& spoiled,
           const Context& context);

}  // namespace sylvite::network
