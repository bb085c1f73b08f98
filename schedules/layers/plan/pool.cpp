// Max and average pooling of floats. One kernel does every route: it fills its vectors with
// channels, so where those are few, the routes present neighbouring windows to it as further
// channels or as further images.

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

#include "generators/layers/layout.h"
#include "kernels/layers.h"
#include "runtime/call.h"
#include "schedules/layers/plan.h"
#include "schedules/plan/tiling.h"
#include "schedules/plan/window.h"

namespace sylvite::layers {
namespace {

using PoolKernel = decltype(kernels::float_max_pool);

constexpr double nanoseconds_per_cell = 0.04;
/// Starting and ending a window takes as long as this many cells.
constexpr int64_t cells_per_window = 4;
/// These take a few milliseconds.
constexpr double cells_between_checkpoints = 1 << 26;

/// The axes of the kernel's arrays. Members are images that it pools side by side.
enum Axis : uint8_t { image_axis, row_axis, column_axis, member_axis, channel_axis };

using Windows = CountedAxis<int64_t>;

auto kernel_arguments(const Windows& a) {
  return std::tuple<int32_t, int32_t, int32_t, int32_t, int32_t>(a.taps, a.stride, a.before,
                                                                 a.counted.first, a.counted.end());
}

/// Some of a pool's outputs, as the kernel takes them.
struct Part {
  View<const float, 5> x;
  View<float, 5> out;
  Windows down, across;

  [[nodiscard]] Windows& along(Axis axis) { return axis == row_axis ? down : across; }

  /// Keeps only some of the outputs.
  void crop(Axis axis, const Range& kept) {
    out = out.slice(axis, kept.first, kept.count);
    if (axis == image_axis) {
      x = x.slice(axis, kept.first, kept.count);
    } else {
      along(axis).before -= kept.first * along(axis).stride;
      along(axis).positions = kept.count;
    }
  }

  /// Whether the channels of one window continue into those of the next, in both arrays.
  [[nodiscard]] bool has_flat_rows() const {
    const int64_t channels = x.extent(channel_axis);
    return across.stride == 1 && x.stride(column_axis) == channels &&
           out.stride(column_axis) == channels;
  }

  /// Moves the windows along `axis`, none of which may reach the padding, to the members or the
  /// channels. Each becomes the only window of an image of its own size.
  void move_windows(Axis axis, Axis to) {
    Windows& windows = along(axis);
    const auto moved = [&]<class T>(const View<T, 5>& view, int64_t extent, int64_t step) {
      auto extents = view.extents(), strides = view.strides();
      extents[to] *= windows.positions;
      strides[member_axis] = strides[axis] * step;
      extents[axis] = extent;
      return View<T, 5>(view.data(), extents, strides);
    };
    x = moved(x.slice(axis, -windows.before, windows.taps), windows.taps, windows.stride);
    out = moved(out, 1, 1);
    windows.cells = windows.taps;
    windows.positions = 1;
    windows.before = 0;
  }

  void run(runtime::Call& call, PoolKernel kernel) const {
    std::apply(
        [&](auto... scalars) {
          call.run(kernel, runtime::ShapeClass::general, x, scalars..., out);
        },
        std::tuple_cat(kernel_arguments(across), kernel_arguments(down)));
  }
};

template <class T>
View<T, 5> with_one_member(const View<T, 4>& view) {
  const auto [images, rows, columns, channels] = view.extents();
  return {view.data(),
          {images, rows, columns, 1, channels},
          {view.stride(0), view.stride(1), view.stride(2), 0, 1}};
}

/// Chooses the route for the inner windows along `axis`. Those at its ends stay where they are.
void run_tile(runtime::Call& call, PoolKernel kernel, Part& tile, Axis axis) {
  const Windows& windows = tile.along(axis);
  const Range inner = windows.inner_positions();
  const bool as_channels = axis == column_axis && tile.has_flat_rows() && inner.count > 1 &&
                           inner.count * tile.down.positions >= pooled_together &&
                           routes::layers::pool_flat_rows.take();
  const bool as_members =
      !as_channels && inner.count >= pooled_together &&
      tile.x.extent(channel_axis) < thresholds::layers::pool_many_channels(call.isa()) &&
      std::in_range<int32_t>(tile.x.stride(axis) * windows.stride) &&
      routes::layers::pool_side_by_side.take();
  if (!as_channels && !as_members) {
    routes::layers::generic.note();
    return tile.run(call, kernel);
  }
  const auto run = [&](const Range& positions, bool is_inner) {
    if (positions.count > 0) {
      Part part = tile;
      part.crop(axis, positions);
      if (is_inner) {
        part.move_windows(axis, as_channels ? channel_axis : member_axis);
      }
      part.run(call, kernel);
    }
  };
  run({0, inner.first}, false);
  run(inner, true);
  run({inner.end(), windows.positions - inner.end()}, false);
}

/// A tile is some whole images, or a band of rows of one. `cells` is the work of the whole.
void run_tiles(runtime::Call& call, PoolKernel kernel, const Part& whole, double cells) {
  const int64_t images = whole.out.extent(image_axis), channels = whole.out.extent(channel_axis);
  const int64_t rows = whole.down.positions, columns = whole.across.positions;
  const int64_t many_windows = thresholds::layers::pool_many_windows(call.isa());
  const int64_t inner_columns = whole.across.inner_positions().count;
  const bool moves_rows = inner_columns * (whole.has_flat_rows() ? channels : 1) < many_windows &&
                          inner_columns < whole.down.inner_positions().count;

  const auto all_rows = static_cast<double>(images * rows);
  const auto tile_cells = static_cast<double>(thresholds::layers::pool_tile_cells(call.isa()));
  const double tiles = std::max(cells / tile_cells, call.threads() > 1 ? 4.0 * call.threads() : 1);
  const auto tile_rows = static_cast<int64_t>(std::ceil(all_rows / tiles));
  Tiling<3> tiling({images, rows, columns});
  if (tiles > 1) {
    tiling.cut(image_axis, tile_rows / rows);
    tiling.cut(row_axis, round_up(tile_rows, moves_rows ? 2 * pooled_together : 1));
  }
  if (const double parts = cells / all_rows / cells_between_checkpoints; parts > 1) {
    tiling.cut(column_axis,
               std::max(static_cast<int64_t>(static_cast<double>(columns) / parts), many_windows));
  }
  tiling.for_each(call, [&](const Tiling<3>::Tile& ranges, runtime::Call& inner) {
    Part tile = whole;
    for (const Axis axis : {image_axis, row_axis, column_axis}) {
      if (tiling.pieces()[axis] > 1) {
        tile.crop(axis, ranges[axis]);
      }
    }
    run_tile(inner, kernel, tile, moves_rows ? row_axis : column_axis);
  });
}

}  // namespace

void run_pool(const FloatImages& x, const Window& window, Pooling reduction, bool counts_padding,
              const View<float, 4>& out, const Context& context) {
  const auto [images, rows, columns, channels] = out.extents();
  const WindowAxes axes = window_axes(window, {x.extent(1), x.extent(2)}, {rows, columns});
  const auto with_count = [&](const WindowAxis<int64_t>& axis, int64_t after) {
    return Windows{axis, counts_padding ? Range{-axis.before, axis.before + axis.cells + after}
                                        : Range{0, axis.cells}};
  };
  const Part whole{with_one_member(x), with_one_member(out),
                   with_count(axes.y, window.padding.bottom),
                   with_count(axes.x, window.padding.right)};

  // Fewer channels than a vector has take as long.
  const int64_t lanes = whole.has_flat_rows() ? channels : std::max<int64_t>(channels, 8);
  const int64_t read = std::min(axes.y.taps, axes.y.cells) * std::min(axes.x.taps, axes.x.cells);
  const double cells = static_cast<double>(images * rows * columns) * static_cast<double>(lanes) *
                       static_cast<double>(read + cells_per_window);
  runtime::Call call(context, nanoseconds_on(context, nanoseconds_per_cell * cells));
  if (images > 0) {
    const PoolKernel average =
        axes.taps() > longest_float_sum ? kernels::float_avg_pool_long : kernels::float_avg_pool;
    run_tiles(call, reduction == Pooling::max ? kernels::float_max_pool : average, whole, cells);
  }
}

}  // namespace sylvite::layers
