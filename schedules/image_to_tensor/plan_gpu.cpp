#include <algorithm>
#include <array>
#include <cstdint>
#include <tuple>

#include "generators/image_to_tensor/gpu_layout.h"
#include "kernels/image_to_tensor.h"
#include "schedules/image_to_tensor/plan.h"
#include "schedules/plan/gpu_sweep.h"

namespace sylvite {

using namespace sweeping;

void image_to_tensor_on_gpu(runtime::Call& call, const View<const uint8_t, 4>& image,
                            const View<float, 4>& out, std::array<float, 2> scale,
                            const ImageOptions& options) {
  constexpr int64_t float_bytes = sizeof(float);
  const int64_t channels = image.extent(3);
  for (int64_t first = 0; first < channels; first += channels_per_launch) {
    const int64_t count = std::min<int64_t>(channels_per_launch, channels - first);
    const Statistics<channels_per_launch> statistics(options, first, count);
    Region pixels{reinterpret_cast<const std::byte*>(image.slice(3, first, count).data()),
                  reinterpret_cast<std::byte*>(out.slice(3, first, count).data()),
                  {}};
    for (int axis = 0; axis < 3; ++axis) {
      pixels.axes.push_back(
          {image.extent(axis), image.stride(axis), out.stride(axis) * float_bytes});
    }
    pixels.simplify(&Axis::out);

    for_each_part(std::move(pixels), [&](Region& part) {
      if (part.axes.empty()) {
        part.axes.emplace_back();
      }
      const Arrays arrays(part, 1, float_bytes);
      const Split split = best_split(part.axes, pixels_per_thread, float_bytes);
      const auto launch = [&](auto... means_and_deviations) {
        run_plan(call, kernels::pixels_to_tensor, sweep_of(arrays, part.axes, split),
                 arrays.out.view<float>(count, out.stride(3) * float_bytes),
                 arrays.in.view<const uint8_t>(count, image.stride(3)), scale[0], scale[1],
                 statistics.divide, options.swap_rb, means_and_deviations...);
      };
      std::apply(launch, std::tuple_cat(statistics.mean, statistics.deviation));
    });
  }
}

}  // namespace sylvite
