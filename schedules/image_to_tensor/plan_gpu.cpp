#include <cstdint>
#include <tuple>
#include <utility>

#include "generators/gpu/grid_layout.h"
#include "generators/image_to_tensor/gpu_layout.h"
#include "kernels/image_to_tensor.h"
#include "schedules/image_to_tensor/plan.h"
#include "schedules/image_to_tensor/plan/arguments.h"
#include "schedules/plan/gpu_sweep.h"
#include "schedules/plan/tiling.h"

namespace sylvite {
namespace {

using namespace imaging;
using namespace sweeping;
using runtime::Call;

template <class T>
View<T, 4> part_of(View<T, 4> array, const Tiling<4>::Tile& tile) {
  for (int axis = 0; axis < 4; ++axis) {
    array = array.slice(axis, tile[axis].first, tile[axis].count);
  }
  return array;
}

/// [N, C, H, W], as the formula has it.
inline View<float, 4> as_planes(const View<float, 4>& out) {
  const auto [n, h, w, c] = out.extents();
  return {out.data(),
          {n, c, h, w},
          {out.stride(images), out.stride(channels), out.stride(rows), 1},
          out.memory()};
}

/// Each thread converts all the channels of several pixels.
template <class... Floats>
void sweep_pixels(Call& call, const View<const uint8_t, 4>& image, const View<float, 4>& out,
                  const SplitScale& scale, bool divide, bool swap_rb, Floats... statistics) {
  constexpr int64_t float_bytes = sizeof(float);
  Region pixels{reinterpret_cast<const std::byte*>(image.data()),
                reinterpret_cast<std::byte*>(out.data()),
                {}};
  for (const int axis : {images, rows, columns}) {
    pixels.axes.push_back({image.extent(axis), image.stride(axis), out.stride(axis) * float_bytes});
  }
  pixels.simplify(&Axis::out);
  for_each_part(std::move(pixels), [&](Region& part) {
    if (part.axes.empty()) {
      part.axes.emplace_back();
    }
    const Arrays arrays(part, 1, float_bytes);
    const Split split = best_split(part.axes, pixels_per_thread, float_bytes);
    run_plan(call, kernels::pixels_to_tensor, sweep_of(arrays, part.axes, split),
             arrays.out.view<float>(out.extent(channels), out.stride(channels) * float_bytes),
             arrays.in.view<const uint8_t>(image.extent(channels), image.stride(channels)),
             scale.high, scale.low, divide, swap_rb, statistics...);
  });
}

template <class Pixel, class Kernel>
void resize_pixels(Call& call, const Resizing& job, const ImageOptions& options, Kernel kernel) {
  Tiling<4> launches(job.out.extents());
  launches.cut(channels, channels_per_launch);
  launches.cut(images, max_resized_blocks / channels_per_launch);
  launches.cut(rows, max_resized_blocks);
  for (int64_t index = 0; index < launches.count(); ++index) {
    const Tiling<4>::Tile tile = launches.at(index);
    Tiling<4>::Tile read = tile;
    read[rows] = {0, job.down.cells};
    read[columns] = {0, job.across.cells};
    const Statistics<channels_per_launch> statistics(options, tile[channels]);
    const auto narrow = [](int64_t value) { return static_cast<int32_t>(value); };
    const auto launch = [&](auto... means_and_deviations) {
      call.run(kernel, runtime::ShapeClass::general, part_of(job.pixels<Pixel>(), read), job.flip(),
               narrow(job.down.positions), narrow(job.down.offset - tile[rows].first),
               narrow(job.across.positions), narrow(job.across.offset), options.fill,
               static_cast<float>(options.scale), options.swap_rb, means_and_deviations...,
               as_planes(part_of(job.out, tile)));
    };
    std::apply(launch, std::tuple_cat(statistics.mean, statistics.deviation));
  }
}

}  // namespace

void imaging::resize_on_gpu(Call& call, const Resizing& job, const ImageOptions& options) {
  routes::image_to_tensor::resize_generic.note();
  using namespace kernels;
  const bool filters = job.antialias;
  if (job.type.bytes == 1) {
    resize_pixels<uint8_t>(call, job, options,
                           filters ? filter_pixels_gpu_uint8 : blend_pixels_gpu_uint8);
  } else if (job.type.bytes == 2) {
    resize_pixels<uint16_t>(call, job, options,
                            filters ? filter_pixels_gpu_uint16 : blend_pixels_gpu_uint16);
  } else {
    resize_pixels<float>(call, job, options,
                         filters ? filter_pixels_gpu_float32 : blend_pixels_gpu_float32);
  }
}

void image_to_tensor_on_gpu(Call& call, const View<const uint8_t, 4>& image,
                            const View<float, 4>& out, const ImageOptions& options) {
  Tiling<4> launches(image.extents());
  launches.cut(channels, channels_per_launch);
  const bool sweeps = routes::image_to_tensor::sweep.take();
  if (!sweeps) {
    routes::image_to_tensor::generic.note();
    int64_t room = max_grid_size / channels_per_launch;
    for (const int axis : {columns, rows, images}) {
      launches.cut(axis, room);
      room /= launches.tile()[axis];
    }
  }
  const SplitScale scale = split_scale(options.scale);
  for (int64_t index = 0; index < launches.count(); ++index) {
    const Tiling<4>::Tile tile = launches.at(index);
    const Statistics<channels_per_launch> statistics(options, tile[channels]);
    const auto launch = [&](auto... means_and_deviations) {
      if (sweeps) {
        sweep_pixels(call, part_of(image, tile), part_of(out, tile), scale, statistics.divide,
                     options.swap_rb, means_and_deviations...);
      } else {
        call.run(kernels::image_to_tensor_generic_gpu, runtime::ShapeClass::general,
                 part_of(image, tile), scale.high, scale.low, options.swap_rb,
                 means_and_deviations..., as_planes(part_of(out, tile)));
      }
    };
    std::apply(launch, std::tuple_cat(statistics.mean, statistics.deviation));
  }
}

}  // namespace sylvite
