// A FloatConv takes a batch in bundles of images that together have enough pixels to fill tiles.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "runtime/call.h"
#include "schedules/layers/plan/filters.h"
#include "schedules/layers/plan/padded_axis.h"
#include "schedules/plan/rounding.h"
#include "sylvite/layers.h"
#include "sylvite/pack_bits.h"

namespace sylvite {
namespace layers {

inline int64_t product(const Shape& shape) { return shape[0] * shape[1] * shape[2]; }

}  // namespace layers

struct [[gnu::visibility("hidden")]] FloatConv::State {
  State(const Shape& image_shape, const View<const float, 4>& weights, const ConvOptions& geometry,
        const std::optional<Thresholds>& thresholds, Size2d pool_size);

  [[nodiscard]] int64_t cells() const { return pool.y * pool.x; }
  /// The sums of one filter on one image.
  [[nodiscard]] int64_t pixels() const { return out[0] * out[1] * cells(); }
  [[nodiscard]] int64_t pair_words() const {
    return for_pixels.has_value() ? bundle * layers::product(padded) : 0;
  }
  [[nodiscard]] int64_t plane_words() const {
    return cells() > 1 ? bundle * pixels() * packed_words(out[2]) : 0;
  }
  /// With room for the last tile of a depthwise filter to read past the channels.
  [[nodiscard]] int64_t copy_floats() const {
    return is_copied ? round_up(bundle * layers::product(padded) + filter_multiple, filter_multiple)
                     : 0;
  }

  /// The channels of a depthwise layer count as one group.
  [[nodiscard]] int64_t groups() const { return is_depthwise ? 1 : options.groups; }

  void list_offsets(const layers::PaddedAxis& down, const layers::PaddedAxis& across,
                    int64_t channels);
  void copy_padded(const float* x, int64_t count, float* copy) const;
  /// On `count` rows from `first`, of a bundle that has `size` elements.
  void run_group(runtime::Call& call, const float* x, int64_t size, int64_t group, int64_t first,
                 int64_t count, float* result) const;
  void run_floats(runtime::Call& call, const float* x, int64_t count, float* result) const;
  /// Runs a kernel that writes its bits in elements of type Group.
  template <class Group, class Kernel, class... Arguments>
  void run_thresholded(runtime::Call& call, Kernel kernel, const View<uint32_t, 2>& words,
                       const Arguments&... arguments) const;
  void run_bits(runtime::Call& call, const float* x, int64_t count, uint32_t* pairs,
                uint32_t* result) const;

  Shape image, padded, out;
  ConvOptions options;
  Size2d pool;
  bool is_depthwise, is_copied;
  int64_t bundle;
  std::vector<layers::PaddedAxis::Run> copied_rows, copied_columns;
  /// In a bundle of padded images: where each window starts, and where its taps lie from there.
  /// The windows of each cell of a pool follow each other, so that whole planes can be pooled.
  std::vector<int32_t> row_offsets, depth_offsets;
  layers::Panels panels;
  /// These are empty without thresholds.
  std::vector<float> levels;
  std::vector<uint32_t> flip, pooled_flip;  ///< With a pool, the first is 0; the other has a plane.
  std::optional<layers::PixelFilters> for_pixels;
  std::vector<int32_t> pair_row_offsets;
};

}  // namespace sylvite
