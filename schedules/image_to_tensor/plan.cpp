#include "schedules/image_to_tensor/plan.h"

#include <array>
#include <cstdint>
#include <utility>

#include "generators/cache_layout.h"
#include "generators/reorder/layout.h"
#include "kernels/image_to_tensor.h"
#include "schedules/image_to_tensor/plan/arguments.h"
#include "schedules/plan/loop_nest.h"
#include "schedules/plan/tiling.h"

namespace sylvite {
namespace {

using namespace imaging;
using runtime::Call;
using runtime::ShapeClass;

/// A box of both arrays.
struct Pixels {
  const uint8_t* in;
  float* out;
  Loop n, y, x, c;
  int64_t first_channel = 0;

  [[nodiscard]] Pixels part(const Tiling<4>::Tile& tile) const {
    Pixels box = *this;
    const auto narrow = [&](Loop& loop, const Range& range) {
      box.in += range.first * loop.in;
      box.out += range.first * loop.out;
      loop.extent = range.count;
    };
    narrow(box.n, tile[images]);
    narrow(box.y, tile[rows]);
    narrow(box.x, tile[columns]);
    narrow(box.c, tile[channels]);
    box.first_channel = tile[channels].first;
    return box;
  }

  /// Pixels seen backwards, as image[..., ::-1] gives them, are dense pixels with a swap.
  [[nodiscard]] bool are_backwards() const { return c.extent == 3 && c.in == -1; }

  [[nodiscard]] bool are_dense() const {
    return c.extent <= max_pixel_channels && (x.extent == 1 || x.in == c.extent) &&
           (c.extent == 1 || c.in == 1 || are_backwards());
  }
};

/// Rows that follow each other in both arrays become one.
Pixels pixels_of(const View<const uint8_t, 4>& image, const View<float, 4>& out) {
  const auto loop = [&](int axis) {
    return Loop{image.extent(axis), image.stride(axis), out.stride(axis)};
  };
  Pixels all{image.data(), out.data(), loop(images), loop(rows), loop(columns), loop(channels)};
  if (all.x.is_continued_by(all.y) && all.x.extent * all.y.extent <= max_extent) {
    all.x.extent *= std::exchange(all.y.extent, 1);
  }
  return all;
}

/// For one image, and up to max_pixel_channels of its channels.
void convert(Call& call, const Pixels& pixels, bool dense, const ImageOptions& options) {
  const auto& [in, out, n, y, x, c, first_channel] = pixels;
  const auto [high, low] = split_scale(options.scale);
  const Statistics<max_pixel_channels> statistics(options, {first_channel, c.extent});
  const View<const float, 1> mean(statistics.mean), deviation(statistics.deviation);
  if (!dense) {
    return call.run(
        kernels::image_to_tensor_generic, ShapeClass::general,
        View<const uint8_t, 4>(in, {1, y.extent, x.extent, c.extent}, {0, y.in, x.in, c.in}), high,
        low, mean, deviation, options.swap_rb,
        View<float, 4>(out, {1, c.extent, y.extent, x.extent}, {0, c.out, y.out, 1}));
  }
  static constexpr std::array by_channels = {kernels::image_to_tensor_1, kernels::image_to_tensor_2,
                                             kernels::image_to_tensor_3,
                                             kernels::image_to_tensor_4};
  const bool backwards = pixels.are_backwards();
  call.run(by_channels[c.extent - 1], ShapeClass::general,
           View<const uint8_t, 3>(in - (backwards ? 2 : 0), {y.extent, x.extent, c.extent},
                                  {y.in, c.extent, 1}),
           high, low, mean, deviation, statistics.divide, options.swap_rb != backwards,
           View<float, 3>(out, {y.extent, c.extent, x.extent}, {y.out, c.out, 1}));
}

}  // namespace

void image_to_tensor_unchecked(Call& call, const View<const uint8_t, 4>& image,
                               const View<float, 4>& out, const ImageOptions& options) {
  if constexpr (runtime::has_cuda) {
    if (call.on_gpu()) {
      return image_to_tensor_on_gpu(call, image, out, options);
    }
  }
  const Pixels all = pixels_of(image, out);
  const bool dense = all.are_dense() && routes::image_to_tensor::dense_pixels.take();
  if (!dense) {
    routes::image_to_tensor::generic.note();
  }
  const int64_t most = thresholds::image_to_tensor::tile_pixels(call.isa());
  // A tiny call would notice the tiling.
  if (all.n.extent == 1 && all.y.extent * all.x.extent <= most &&
      all.c.extent <= max_pixel_channels) {
    return convert(call, all, dense, options);
  }
  Tiling<4> tiles({all.n.extent, all.y.extent, all.x.extent, all.c.extent},
                  {1, most / all.x.extent, all.x.extent, max_pixel_channels});
  tiles.cut_evenly(columns, most, line_bytes);
  tiles.for_each(call, [&](const Tiling<4>::Tile& tile, Call& task) {
    convert(task, all.part(tile), dense, options);
  });
}

}  // namespace sylvite
