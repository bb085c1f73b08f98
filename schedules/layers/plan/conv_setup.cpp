// Lays out the weights and offsets of a ConvPlan.

#include <algorithm>
#include <limits>
#include <utility>

#include "runtime/machine.h"
#include "schedules/layers/plan/conv.h"

namespace sylvite::layers {
namespace {

/// The most in a sub-batch of several images. They fix scratch_bytes(), which knows no target.
constexpr int64_t sub_batch_windows = 240, sub_batch_elements = int64_t{1} << 18;

bool is_depthwise(const View<const float, 4>& weights, int64_t groups) {
  return groups > 1 && weights.extent(3) == 1 && weights.extent(0) == groups;
}

}  // namespace

std::shared_ptr<const FilterPanels> conv_panels(const View<const float, 4>& weights, int64_t groups,
                                                bool has_thresholds) {
  return std::make_shared<FilterPanels>(weights, is_depthwise(weights, groups) ? 1 : groups,
                                        /*has_tail=*/!has_thresholds);
}

ConvPlan::ConvPlan(const Shape& image, const View<const float, 4>& weights,
                   const ConvOptions& options, const std::optional<Thresholds>& thresholds,
                   Size2d pool, std::shared_ptr<const FilterPanels> panels, bool has_gaps)
    : axes_(copied_axes(image, window_of(Shape(weights.extents()), options))),
      image_(image),
      padded_{axes_[0].extent(), axes_[1].extent(), image[2]},
      output_{axes_[0].positions / pool.y, axes_[1].positions / pool.x,
              thresholds.has_value() ? packed_words(weights.extent(0)) : weights.extent(0)},
      pool_(pool),
      filters_(weights.extent(0)),
      groups_(options.groups),
      pad_value_(options.pad_value),
      is_depthwise_(is_depthwise(weights, groups_)),
      panels_(std::move(panels)),
      has_large_weights_(panels_->bytes() >= runtime::caches().second),
      sub_batch_(std::max<int64_t>(
          std::min(sub_batch_windows / windows(), sub_batch_elements / product(padded_)), 1)),
      copied_rows_(axes_[0].segments()),
      copied_columns_(axes_[1].segments()) {
  // The last tile of a depthwise layer reads past the channels, which only a copy allows.
  if (is_depthwise_ || has_gaps || options.padding != Padding(0)) {
    copy_floats_ = round_up(sub_batch_ * product(padded_) + filter_multiple, filter_multiple);
  }
  list_offsets(axes_[0], axes_[1], weights.extent(3));
  if (thresholds.has_value()) {
    take_thresholds(*thresholds, weights);
  }
}

void ConvPlan::list_offsets(const CopiedAxis& down, const CopiedAxis& across, int64_t channels) {
  const auto offset = [&](int64_t n, int64_t y, int64_t x, int64_t c) {
    return static_cast<int32_t>(((n * padded_[0] + y) * padded_[1] + x) * padded_[2] + c);
  };
  for (int64_t plane = 0; plane < sub_batch_ * pool_cells(); ++plane) {
    const int64_t n = plane / pool_cells(), cell = plane % pool_cells();
    for (int64_t y = cell / pool_.x; y < output_[0] * pool_.y; y += pool_.y) {
      for (int64_t x = cell % pool_.x; x < output_[1] * pool_.x; x += pool_.x) {
        row_offsets_.push_back(offset(n, down.place(y, 0), across.place(x, 0), 0));
      }
    }
  }
  for (int64_t y = 0; y < down.taps; ++y) {
    for (int64_t x = 0; x < across.taps; ++x) {
      for (int64_t c = 0; c < channels; ++c) {
        depth_offsets_.push_back(offset(0, down.place(0, y), across.place(0, x), c));
      }
    }
  }
}

void ConvPlan::take_thresholds(const Thresholds& thresholds, const View<const float, 4>& weights) {
  levels_.assign(round_up(filters_, filter_multiple), std::numeric_limits<float>::infinity());
  std::copy_n(thresholds.levels.data(), filters_, levels_.begin());
  flip_.assign(thresholds.flip.data(), thresholds.flip.data() + output_[2]);
  if (pool_cells() > 1) {
    plane_words_ = sub_batch_ * windows() * output_[2];
    for (int64_t pixel = 0; pixel < output_[0] * output_[1]; ++pixel) {
      plane_flip_.insert(plane_flip_.end(), flip_.begin(), flip_.end());
    }
    std::ranges::fill(flip_, 0);
  }
  if (product(padded_) <= max_extent / pixel_pair_bytes && suits_pixels(weights)) {
    pair_words_ = sub_batch_ * product(padded_);
    for_pixels_ = pixel_filters(weights, depth_offsets_, thresholds.levels);
    for (const int32_t offset : row_offsets_) {
      pair_row_offsets_.push_back(offset * pixel_pair_bytes);
    }
  }
}

}  // namespace sylvite::layers
