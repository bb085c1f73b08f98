// What a binary convolution on the CPU hands from its counting to an output step.
#pragma once

#include <array>
#include <cstdint>

#include "generators/cache_layout.h"
#include "kernels/binary_conv.h"
#include "runtime/call.h"
#include "schedules/binary_conv/plan/filters.h"
#include "schedules/plan/aligned_bytes.h"

namespace sylvite {

inline constexpr int64_t max_block_filters = 1024;
inline constexpr int64_t max_tile_counts = int64_t{16} * 1024;

/// Uninitialised elements, on the stack unless there are more than `Capacity`.
template <class T, int64_t Capacity>
class TileMemory {
 public:
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): only what is written is read.
  explicit TileMemory(int64_t count) : heap_(count > Capacity ? count * int64_t{sizeof(T)} : 0) {}

  T* data() { return heap_.is_empty() ? stack_.data() : heap_.data<T>(); }

 private:
  alignas(line_bytes) std::array<T, Capacity> stack_;
  AlignedBytes heap_;
};

/// Stands in for the tap sums, or the corners, where there is no padding of 0 to correct. An output
/// step then checks only their shapes.
inline View<const int32_t, 2> unread_rows(int64_t rows, int64_t columns) {
  static constexpr std::array<int32_t, max_block_filters> zeros{};
  return {zeros.data(), {rows, columns}, {0, 1}};
}

/// The counts of a tile of pixels with a block of filters.
struct CountedBlock {
  const FilterLayout& filters;
  View<const uint16_t, 3> counts;  ///< [layer][patch][filter]
  View<const int32_t, 2> tap_sums, corners;
  int64_t cells, first_pixel, pixels, first_filter, filter_count;

  /// The block without its first `skipped` filters.
  [[nodiscard]] CountedBlock after(int64_t skipped) const {
    CountedBlock rest = *this;
    rest.counts = counts.slice(2, skipped, counts.extent(2) - skipped);
    rest.tap_sums = tap_sums.slice(1, skipped, tap_sums.extent(1) - skipped);
    rest.first_filter += skipped;
    rest.filter_count -= skipped;
    return rest;
  }

  /// Runs an output step on `count` of the pixels, from the tile's pixel `first` on.
  template <class Kernel, class... Rest>
  void finish(runtime::Call& call, Kernel kernel, int64_t first, int64_t count,
              const Rest&... rest) const {
    call.run(kernel, runtime::ShapeClass::general, counts.slice(1, first * cells, count * cells),
             static_cast<int32_t>(filters.counted_bits()), filters.counts_twice(), tap_sums,
             corners.slice(0, first * cells, count * cells), rest...);
  }
};

}  // namespace sylvite
