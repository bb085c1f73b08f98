#include "schedules/layers/plan/planar.h"

#include <algorithm>

#include "kernels/layers.h"
#include "schedules/layers/plan/conv.h"
#include "schedules/plan/tiling.h"
#include "schedules/reorder/plan.h"

namespace sylvite::layers {
namespace {

constexpr int64_t line_floats = line_bytes / sizeof(float);
constexpr int64_t block_windows = 16 * int64_t{planar_windows};

}  // namespace

PlanarConv::PlanarConv(const FloatImages::Extents& x, const FloatImages::Extents& out,
                       const Window& window, int64_t groups)
    : x_(x),
      out_(out),
      window_(window),
      groups_(groups),
      plane_(ceil_div(x[1], window.stride.y), ceil_div(x[2], window.stride.x)),
      starts_(round_up(((x[0] - 1) * plane_.y + out[1] - 1) * plane_.x + out[2], planar_windows)),
      // With an odd number of lines, the planes fall into different sets of the cache.
      pitch_(round_up(x[0] * plane_.y * plane_.x + planar_windows, line_floats) | line_floats) {}

bool PlanarConv::beats(int64_t tile_filters) const {
  // Times are in products. Planes must win clearly, since their scratch memory crowds the cache.
  constexpr double per_moved_float = 6, per_group = 4096, margin = 1.15;
  const int64_t filters = out_[3] / groups_;
  if (filters >= tile_filters ||
      std::max(window_.stride.y, window_.stride.x) > std::min(x_[1], x_[2]) ||
      planes() + out_[3] > max_extent / pitch_) {
    return false;
  }
  const auto steps = static_cast<double>(groups_ * depth());
  const double ours = steps * static_cast<double>(starts_ * round_up(filters, planar_filters)) +
                      per_moved_float * static_cast<double>(scratch_floats()) +
                      per_group * static_cast<double>(groups_);
  const int64_t sums = out_[0] * out_[1] * out_[2] * round_up(filters, tile_filters);
  return margin * ours < steps * static_cast<double>(sums);
}

int64_t PlanarConv::scratch_floats() const {
  return (planes() + out_[3]) * pitch_ + round_up(depth(), line_floats);
}

void PlanarConv::split(runtime::Call& call, const float* x, float* planes) const {
  const auto [images, height, width, channels] = x_;
  const Size2d stride = window_.stride;
  for (int64_t top = 0; top < stride.y; ++top) {
    for (int64_t left = 0; left < stride.x; ++left, planes += channels * pitch_) {
      const Size2d size(ceil_div(height - top, stride.y), ceil_div(width - left, stride.x));
      // Spare cells enter only useless sums, but some CPUs are slow on stray denormals.
      const int64_t filled = size == plane_ ? images * plane_.y * plane_.x : 0;
      for (int64_t c = 0; c < channels; ++c) {
        std::fill_n(planes + c * pitch_ + filled, pitch_ - filled, 0.0F);
      }
      permute_unchecked(
          call,
          FloatImages(
              x + (top * width + left) * channels, {images, size.y, size.x, channels},
              {height * width * channels, stride.y * width * channels, stride.x * channels, 1}),
          View<float, 4>(planes, {channels, images, size.y, size.x},
                         {pitch_, plane_.y * plane_.x, plane_.x, 1}),
          {3, 0, 1, 2});
    }
  }
}

void PlanarConv::list_taps(int32_t* offsets) const {
  const auto& [size, stride, dilation, padding] = window_;
  for (int64_t y = 0; y < size.y * dilation.y; y += dilation.y) {
    for (int64_t x = 0; x < size.x * dilation.x; x += dilation.x) {
      const int64_t plane = (y % stride.y * stride.x + x % stride.x) * x_[3];
      const int64_t cell = y / stride.y * plane_.x + x / stride.x;
      for (int64_t c = 0; c < x_[3] / groups_; ++c) {
        *offsets++ = static_cast<int32_t>((plane + c) * pitch_ + cell);
      }
    }
  }
}

void PlanarConv::run(runtime::Call& call, const float* x, const FilterPanels& weights, float* out,
                     int64_t pitch, float* scratch) const {
  const auto [images, rows, columns, all_filters] = out_;
  float* sums = scratch + planes() * pitch_;
  auto* offsets = reinterpret_cast<int32_t*>(sums + all_filters * pitch_);
  split(call, x, scratch);
  list_taps(offsets);
  const int64_t filters = all_filters / groups_;
  Tiling<2>({groups_, starts_}, {1, block_windows})
      .for_each(call, [&](const Tiling<2>::Tile& tile, runtime::Call& inner) {
        const int64_t group = tile[0].first,
                      first = group * (x_[3] / groups_) * pitch_ + tile[1].first;
        inner.run(kernels::float_conv_planar, runtime::ShapeClass::general,
                  by_offsets(scratch + first, planes() * pitch_ - first),
                  View<const int32_t, 1>(offsets, {depth()}), weights.view(group),
                  View<float, 2>(sums + group * filters * pitch_ + tile[1].first,
                                 {filters, tile[1].count}, {pitch_, 1}));
      });
  permute_unchecked(call,
                    FloatImages(sums, {all_filters, images, rows, columns},
                                {pitch_, plane_.y * plane_.x, plane_.x, 1}),
                    View<float, 4>(out, out_, {rows * columns * pitch, columns * pitch, pitch, 1}),
                    {1, 2, 3, 0});
}

}  // namespace sylvite::layers
