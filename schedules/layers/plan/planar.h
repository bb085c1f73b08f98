// A float convolution whose groups have too few filters to fill a vector. It turns the padded
// images into a plane for each channel, so that the lanes are neighbouring windows, and turns the
// sums back. With a stride, each channel has a plane for each remainder of its rows and columns.
#pragma once

#include <cstdint>

#include "runtime/call.h"
#include "schedules/layers/plan/filters.h"
#include "schedules/plan/window.h"
#include "sylvite/layers.h"

namespace sylvite::layers {

class PlanarConv {
 public:
  /// `x` and `out` are the shapes [N, H, W, C] of the padded images and of the result.
  PlanarConv(const FloatImages::Extents& x, const FloatImages::Extents& out, const Window& window,
             int64_t groups);

  /// Whether it beats tiles of this many filters.
  [[nodiscard]] bool beats(int64_t tile_filters) const;
  [[nodiscard]] int64_t scratch_floats() const;

  /// `x` is dense, and the pixels of `out` are `pitch` floats apart.
  void run(runtime::Call& call, const float* x, const FilterPanels& weights, float* out,
           int64_t pitch, float* scratch) const;

 private:
  [[nodiscard]] int64_t planes() const { return window_.stride.y * window_.stride.x * x_[3]; }
  [[nodiscard]] int64_t depth() const { return window_.size.y * window_.size.x * x_[3] / groups_; }

  void split(runtime::Call& call, const float* x, float* planes) const;
  void list_taps(int32_t* offsets) const;

  FloatImages::Extents x_, out_;
  Window window_;
  int64_t groups_;
  Size2d plane_;  ///< Of one image.
  /// The cells of a plane at which a window is summed. Those near its right edge are of no use.
  int64_t starts_;
  int64_t pitch_;  ///< Between planes.
};

}  // namespace sylvite::layers
