#include "schedules/resample/plan.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "kernels/resample.h"
#include "runtime/call.h"
#include "schedules/plan/scratch.h"
#include "schedules/plan/tiling.h"
#include "wrappers/checks.h"

namespace sylvite::resample {
namespace {

using runtime::Call;
using Tile = Tiling<4>::Tile;
constexpr auto general = runtime::ShapeClass::general;

/// The rows whose columns have been blended wait in a band, which stays in the first cache.
constexpr int64_t band_elements = 6144, band_row_elements = band_elements / 6;

template <class T>
View<const T, 1> entries(const std::vector<T>& table, Range range) {
  return {table.data() + range.first, {range.count}};
}

/// Calls `body(tile, images, results, call)` on the threads, where a row of a tile has at most
/// `row_elements`. `images` has the tile's samples and channels, and all of their pixels.
template <class Body>
void for_each_tile(const FloatImages& x, const View<float, 4>& out, int64_t row_elements,
                   const Context& context, const Body& body) {
  if (is_empty(out)) {
    return;
  }
  // Starting a pixel takes as long as four elements.
  constexpr double nanoseconds_per_element = 0.06;
  const auto [count, height, width, channels] = out.extents();
  Call call(context,
            nanoseconds_per_element * static_cast<double>(count * height * width * (channels + 4)));
  const int64_t elements = thresholds::resample::tile_elements(call.isa());
  Tiling<4> tiling(out.extents());
  for (int64_t axis = 3, inside = 1; axis >= 0; inside *= tiling.tile()[axis--]) {
    const int64_t room = axis >= 2 ? std::min(row_elements, elements) : elements;
    tiling.cut_evenly(static_cast<int>(axis), room / inside);
  }
  tiling.for_each(call, [&](const Tile& tile, Call& inner) {
    const auto along = [&](const auto& array, int axis) {
      return array.slice(axis, tile[axis].first, tile[axis].count);
    };
    body(tile, along(along(x, 0), 3), along(along(along(along(out, 0), 1), 2), 3), inner);
  });
}

/// The rows of a dense image, each as one pixel.
View<float, 4> as_wide_pixels(const View<float, 4>& image) {
  const int64_t row = image.extent(2) * image.extent(3);
  return {image.data(), {1, image.extent(1), 1, row}, {0, image.stride(1), row, 1}};
}

}  // namespace

void Picking::run(const FloatImages& x, const View<float, 4>& out, const Context& context) const {
  for_each_tile(x, out, max_layer_elements, context,
                [&](const Tile& tile, const auto& images, const auto& results, Call& call) {
                  call.run(kernels::resample_pick_pixels, general, images, entries(rows, tile[1]),
                           entries(columns, tile[2]), fill, results);
                });
}

Interpolation::Interpolation(Blends rows, Blends columns)
    : rows_(std::move(rows)), columns_(std::move(columns)) {
  std::ranges::merge(rows_.first, rows_.second, std::back_inserter(used_rows_));
  used_rows_.erase(std::ranges::unique(used_rows_).begin(), used_rows_.end());
  for (std::vector<int32_t>* cells : {&rows_.first, &rows_.second}) {
    for (int32_t place = 0; int32_t& cell : *cells) {
      while (used_rows_[place] < cell) {
        ++place;
      }
      cell = place;
    }
  }
}

void Interpolation::run(const FloatImages& x, const View<float, 4>& out,
                        const Context& context) const {
  const auto run_tile = [&](const Tile& tile, const FloatImages& images,
                            const View<float, 4>& results, Call& call) {
    const int64_t width = tile[2].count, channels = tile[3].count;
    const int64_t most_rows = band_elements / (width * channels);
    Scratch<float, band_elements> scratch(band_elements);
    for (Range ys{tile[1].first, 0}; ys.first < tile[1].end(); ys = {ys.end(), 0}) {
      const int32_t top = rows_.first[ys.first];
      while (ys.end() < tile[1].end() && rows_.second[ys.end()] - top < most_rows) {
        ++ys.count;
      }
      const Range used{top, rows_.second[ys.end() - 1] + 1 - top};
      const View<float, 4> band = scratch.view(std::array{int64_t{1}, used.count, width, channels});
      for (int64_t n = 0; n < tile[0].count; ++n) {
        call.run(kernels::resample_blend_columns, general, images.slice(0, n, 1),
                 entries(used_rows_, used), entries(columns_.first, tile[2]),
                 entries(columns_.second, tile[2]), entries(columns_.weight, tile[2]), band);
        const auto part = results.slice(0, n, 1).slice(1, ys.first - tile[1].first, ys.count);
        const bool is_dense = part.stride(2) == channels;
        call.run(kernels::resample_blend_rows, general, is_dense ? as_wide_pixels(band) : band, top,
                 entries(rows_.first, ys), entries(rows_.second, ys), entries(rows_.weight, ys),
                 is_dense ? as_wide_pixels(part) : part);
      }
    }
  };
  for_each_tile(x, out, band_row_elements, context, run_tile);
}

}  // namespace sylvite::resample
