#include "schedules/image_to_tensor/plan.h"

#include <array>
#include <cstdint>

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

/// Columns, rows and images. Those that follow each other in both arrays become one longer loop.
LoopNest<3> loops_over_pixels(const View<const uint8_t, 4>& image, const View<float, 4>& out) {
  const int64_t width = image.extent(columns);
  LoopNest<3> loops;
  loops.push_back({width, width > 1 ? image.stride(columns) : image.extent(channels), 1});
  for (const int axis : {rows, images}) {
    loops.add({image.extent(axis), image.stride(axis), out.stride(axis)});
  }
  return loops;
}

/// Pixels seen backwards, as image[..., ::-1] gives them, are dense pixels with a swap.
bool is_backwards(const View<const uint8_t, 4>& image) {
  return image.extent(channels) == 3 && image.stride(channels) == -1;
}

bool has_dense_pixels(const View<const uint8_t, 4>& image) {
  const int64_t count = image.extent(channels);
  return count <= max_pixel_channels && image.stride(columns) == count &&
         (count == 1 || image.stride(channels) == 1 || is_backwards(image));
}

/// For one image.
void convert_dense_pixels(Call& call, const View<const uint8_t, 4>& image,
                          const View<float, 4>& out, const SplitScale& scale,
                          const Statistics<max_pixel_channels>& statistics, bool swap_rb) {
  const auto [n, h, w, c] = image.extents();
  const bool backwards = is_backwards(image);
  constexpr std::array by_channels = {kernels::image_to_tensor_1, kernels::image_to_tensor_2,
                                      kernels::image_to_tensor_3, kernels::image_to_tensor_4};
  call.run(by_channels[c - 1], ShapeClass::general,
           View<const uint8_t, 3>(image.data() - (backwards ? 2 : 0), {h, w, c},
                                  {image.stride(rows), c, 1}),
           scale.high, scale.low, View<const float, 1>(statistics.mean),
           View<const float, 1>(statistics.deviation), statistics.divide, swap_rb != backwards,
           View<float, 3>(out.data(), {h, c, w}, {out.stride(rows), out.stride(channels), 1}));
}

}  // namespace

void image_to_tensor_unchecked(Call& call, const View<const uint8_t, 4>& image,
                               const View<float, 4>& out, const ImageOptions& options) {
  if constexpr (runtime::has_cuda) {
    if (call.on_gpu()) {
      return image_to_tensor_on_gpu(call, image, out, options);
    }
  }
  const LoopNest<3> loops = loops_over_pixels(image, out);
  const Loop x = loops[0], y = loops.or_single(1), n = loops.or_single(2);
  const std::array extents = {n.extent, y.extent, x.extent, image.extent(channels)};
  const View<const uint8_t, 4> from(image.data(), extents,
                                    {n.in, y.in, x.in, image.stride(channels)});
  const View<float, 4> to(out.data(), extents, {n.out, y.out, 1, out.stride(channels)});

  const int64_t pixels = thresholds::image_to_tensor::tile_pixels(call.isa());
  Tiling<4> tiles(extents);
  tiles.cut(images, 1);
  if (x.extent * y.extent > pixels) {
    tiles.cut(rows, pixels / x.extent);
    tiles.cut_evenly(columns, pixels, line_bytes);
  }
  tiles.cut(channels, max_pixel_channels);

  const bool dense = has_dense_pixels(from) && routes::image_to_tensor::dense_pixels.take();
  if (!dense) {
    routes::image_to_tensor::generic.note();
  }
  const SplitScale scale = split_scale(options.scale);
  tiles.for_each(call, [&](const Tiling<4>::Tile& tile, Call& task) {
    const Statistics<max_pixel_channels> statistics(options, tile[channels]);
    if (dense) {
      convert_dense_pixels(task, part_of(from, tile), part_of(to, tile), scale, statistics,
                           options.swap_rb);
    } else {
      task.run(kernels::image_to_tensor_generic, ShapeClass::general, part_of(from, tile),
               scale.high, scale.low, View<const float, 1>(statistics.mean),
               View<const float, 1>(statistics.deviation), options.swap_rb,
               as_planes(part_of(to, tile)));
    }
  });
}

}  // namespace sylvite
