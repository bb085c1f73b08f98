// What a binary convolution on the CPU hands from its counting to an output kernel.
#pragma once

#include <array>
#include <cstdint>

#include "runtime/call.h"
#include "schedules/binary_conv/plan.h"
#include "schedules/plan/loop_nest.h"

namespace sylvite {

inline constexpr int64_t max_block_filters = 1024;
inline constexpr int64_t max_tile_counts = int64_t{16} * 1024;

/// The loops over the pixels of two arrays of images, which have the same size.
template <class In, class Out>
LoopNest<3> pixel_loops(const View<In, 4>& in, const View<Out, 4>& out) {
  LoopNest<3> loops;
  for (int axis = 2; axis >= 0; --axis) {
    loops.add({out.extent(axis), in.stride(axis), out.stride(axis)}, INT64_MAX);
  }
  return loops;
}

/// Stands in for the tap sums, or the corners, where there is no padding of 0 to correct. An output
/// kernel then checks only their shapes.
inline View<const int32_t, 2> unread_rows(int64_t rows, int64_t columns) {
  static constexpr std::array<int32_t, max_block_filters> zeros{};
  return {zeros.data(), {rows, columns}, {0, 1}};
}

/// The counts of consecutive output pixels with consecutive filters.
struct CountedBlock {
  const Convolution& layer;
  View<const uint16_t, 3> counts;  ///< [part][window][filter], where the parts add up.
  View<const int32_t, 2> tap_sums, corners;
  Range pixels, filters;
  bool has_both_planes = false;  ///< The parts then add up to twice the mismatches.
};

/// Where blocks share a word of thresholded output, they must come in order.
void write_output(runtime::Call& call, const CountedBlock& block);

}  // namespace sylvite
