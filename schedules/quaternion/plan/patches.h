// How the winograd route cuts its arrays into square patches, and takes them to the points and
// back.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <span>
#include <type_traits>

#include "kernels/quaternion.h"
#include "schedules/quaternion/plan/terms.h"

namespace sylvite::quaternion {

/// The channels and the columns of one block of weights.
inline constexpr int64_t max_block = max_point_depth;
inline constexpr int64_t bundle_values = int64_t{4} * bundle_lanes;

/// One form of minimal filtering, for windows of `taps` by `taps`.
struct Filtering {
  using ToPoints = std::remove_const_t<decltype(kernels::quaternion_to_points_6_6)>;
  using FromPoints = std::remove_const_t<decltype(kernels::quaternion_from_points_6_4)>;

  [[nodiscard]] int64_t points() const { return taps + tile_side - 1; }

  int64_t taps;
  ToPoints from_x, from_y, from_w;
  FromPoints to_y, to_w;
};

/// The tiles along one axis, and the pieces of a window that is larger than the filtering's or has
/// a stride. The axis has no stride or no dilation.
class TiledAxis {
 public:
  TiledAxis(const Axis& axis, int64_t piece_taps) : axis_(axis), piece_taps_(piece_taps) {}

  /// With dilation, neighbouring tiles are interleaved.
  [[nodiscard]] int64_t tiles() const {
    const int64_t band = tile_side * axis_.dilation;
    return axis_.positions / band * axis_.dilation +
           std::min(axis_.positions % band, axis_.dilation);
  }

  [[nodiscard]] int64_t first_position(int64_t tile) const {
    return tile * tile_side - (axis_.dilation == 1 ? 0 : tile % axis_.dilation * (tile_side - 1));
  }

  /// From the first position of a tile to its last.
  [[nodiscard]] Range reach(int64_t tile) const {
    const int64_t first = first_position(tile);
    return {first, std::min((tile_side - 1) * axis_.dilation + 1, axis_.positions - first)};
  }

  /// The taps of a piece are a stride apart.
  [[nodiscard]] int64_t pieces() const {
    const int64_t band = piece_taps_ * axis_.stride;
    return axis_.taps / band * axis_.stride + std::min(axis_.taps % band, axis_.stride);
  }

  [[nodiscard]] int64_t first_tap(int64_t piece) const {
    return piece * piece_taps_ - piece % axis_.stride * (piece_taps_ - 1);
  }

 private:
  Axis axis_;
  int64_t piece_taps_;
};

/// The pixels `corner`, `corner` + `step`, ... of one image. Those outside it count as zeros.
template <class T>
struct Patch {
  Patch(const View<T, 5>& array, int64_t image, Size2d corner, Size2d step, int64_t side)
      : size(side), channels(array.extent(3)), channel_stride(channels > 1 ? array.stride(3) : 4) {
    const auto inside = [&](int axis, int64_t first, int64_t apart) {
      return Axis{array.extent(axis), 1, size, 1, apart, -first}.taps_inside(0);
    };
    rows = inside(1, corner.y, step.y);
    columns = inside(2, corner.x, step.x);
    if (image >= array.extent(0) || rows.count == 0 || columns.count == 0) {
      rows = columns = {};
      return;
    }
    data = &array(image, corner.y + rows.first * step.y, corner.x + columns.first * step.x, 0, 0);
    row_stride = rows.count > 1 ? array.stride(1) * step.y : 0;
    column_stride = columns.count > 1 ? array.stride(2) * step.x : 0;
  }

  [[nodiscard]] int64_t bundles() const { return ceil_div(channels, bundle_lanes); }

  [[nodiscard]] bool is_whole() const {
    return rows.count == size && columns.count == size && channels % bundle_lanes == 0;
  }

  /// Whether a kernel can take it where it lies.
  [[nodiscard]] bool is_in_place() const {
    return is_whole() && channel_stride == 4 &&
           std::max(std::abs(row_stride), std::abs(column_stride)) < max_extent / (2 * size);
  }

  /// As [y][x][bundle][lane][c], in place or else in `spare`.
  [[nodiscard]] View<T, 5> view(float* spare) const {
    const std::array<int64_t, 5> extents = {size, size, bundles(), bundle_lanes, 4};
    return is_in_place()
               ? View<T, 5>(data, extents, {row_stride, column_stride, bundle_values, 4, 1})
               : View<T, 5>(spare, extents);
  }

  /// Calls `move(in the array, in spare, bytes)` for all that lies in the image.
  void for_each_run(float* spare, const auto& move) const {
    const int64_t pixel = bundles() * bundle_values;
    const bool has_dense_rows =
        channel_stride == 4 && 4 * channels == pixel && column_stride == pixel;
    for (int64_t y = 0; y < rows.count; ++y) {
      T* here = data + y * row_stride;
      float* there = spare + ((rows.first + y) * size + columns.first) * pixel;
      if (has_dense_rows) {
        move(here, there, columns.count * channels * quaternion_bytes);
        continue;
      }
      for (int64_t x = 0; x < columns.count; ++x) {
        if (channel_stride == 4) {
          move(here + x * column_stride, there + x * pixel, channels * quaternion_bytes);
          continue;
        }
        for (int64_t i = 0; i < channels; ++i) {
          move(here + x * column_stride + i * channel_stride, there + x * pixel + 4 * i,
               quaternion_bytes);
        }
      }
    }
  }

  T* data = nullptr;  ///< Its first pixel in the image.
  Range rows, columns;
  int64_t size, channels, channel_stride, row_stride = 0, column_stride = 0;
};

/// A matrix of quaternions at each point, as [point][bundle][item][c][lane]. It is not initialised.
class PointMatrices {
 public:
  struct Shape {
    int64_t points, items, channels;  ///< The first is along one axis.

    // Odd numbers of cache lines spread the bundles and the points over the sets of the cache.
    [[nodiscard]] int64_t bundle_stride() const { return items * bundle_values + bundle_lanes; }
    [[nodiscard]] int64_t point_stride() const {
      return ceil_div(channels, bundle_lanes) * bundle_stride() | bundle_lanes;
    }
    [[nodiscard]] int64_t values() const { return points * points * point_stride(); }
    [[nodiscard]] int64_t bytes() const { return Arena::bytes_for<double>(values()); }
  };

  PointMatrices(Arena& arena, const Shape& shape)
      : shape_(shape), data_(arena.take<double>(shape.values())) {}

  /// As [y][x][bundle][c][lane].
  [[nodiscard]] View<double, 5> item(int64_t index, int64_t bundles) const {
    const int64_t n = shape_.points, stride = shape_.point_stride();
    return {data_ + index * bundle_values,
            {n, n, bundles, 4, bundle_lanes},
            {n * stride, stride, shape_.bundle_stride(), bundle_lanes, 1}};
  }

  [[nodiscard]] View<double, 5> first(int64_t items, Range bundles) const {
    return {data_ + bundles.first * shape_.bundle_stride(),
            {shape_.points * shape_.points, bundles.count, items, 4, bundle_lanes},
            {shape_.point_stride(), shape_.bundle_stride(), bundle_values, bundle_lanes, 1}};
  }

 private:
  Shape shape_;
  double* data_;
};

/// One thread's passage between patches and points. Each step returns a magnitude for each channel,
/// which lasts until the next.
class PatchMover {
 public:
  /// The magnitudes are those of the largest components, and NaN where there is one.
  std::span<const float> load(Call& call, Filtering::ToPoints kernel,
                              const Patch<const float>& patch, bool conjugate,
                              const PointMatrices& matrices, int64_t item) {
    if (!patch.is_in_place()) {
      if (!patch.is_whole()) {
        std::fill_n(spare_.data(), patch.size * patch.size * patch.bundles() * bundle_values, 0.0F);
      }
      patch.for_each_run(spare_.data(), [](const float* from, float* to, int64_t bytes) {
        std::memcpy(to, from, bytes);
      });
    }
    call.run(kernel, ShapeClass::general, patch.view(spare_.data()), conjugate,
             matrices.item(item, patch.bundles()), magnitudes(patch.bundles()));
    return std::span(magnitudes_).first(patch.channels);
  }

  /// The magnitudes are those of the smallest quaternions. The patch starts in the image.
  std::span<const float> store(Call& call, Filtering::FromPoints kernel,
                               const PointMatrices& matrices, int64_t item,
                               const Patch<float>& patch) {
    call.run(kernel, ShapeClass::general, matrices.item(item, patch.bundles()),
             static_cast<int32_t>(patch.rows.count), static_cast<int32_t>(patch.columns.count),
             patch.view(spare_.data()), magnitudes(patch.bundles()));
    if (!patch.is_in_place()) {
      patch.for_each_run(spare_.data(), [](float* to, const float* from, int64_t bytes) {
        std::memcpy(to, from, bytes);
      });
    }
    return std::span(magnitudes_).first(patch.channels);
  }

 private:
  static constexpr int64_t max_points = 8;

  /// The kernels compare the bits as integers.
  View<uint32_t, 2> magnitudes(int64_t bundles) {
    return {reinterpret_cast<uint32_t*>(magnitudes_.data()), {bundles, bundle_lanes}};
  }

  Scratch<float> spare_{max_points * max_points * max_block * 4};
  std::array<float, max_block> magnitudes_{};
};

}  // namespace sylvite::quaternion
