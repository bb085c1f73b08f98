// Both arrays are (lane, offset of the pixel, channel), and a Sweep finds the offsets. A thread
// makes one pass for each channel, so that all but the first find its pixels in the cache.

#include <Halide.h>

#include <cstdint>

#include "generators/gpu/sweep.h"
#include "generators/image_to_tensor/gpu_layout.h"
#include "generators/image_to_tensor/kernels.h"
#include "schedules/image_to_tensor/gpu.h"

namespace sylvite {
namespace {

using namespace Halide;

class ImageToTensorOnGpu : public Generator<ImageToTensorOnGpu> {
 public:
  using Statistic = Input<float[channels_per_launch]>;  // NOLINT(*-avoid-c-arrays)

  SweepParameters parameters;

  Input<Buffer<uint8_t, 3>> image{"image"};
  Input<float> scale_high{"scale_high"};
  Input<float> scale_low{"scale_low"};
  Input<bool> divide{"divide"};
  Input<bool> swap_rb{"swap_rb"};
  Statistic mean{"mean"};
  Statistic deviation{"deviation"};
  PlanInput<Sweep> sweep{"sweep"};
  Output<Buffer<float, 3>> out{"out"};

  void generate() {
    lay_flat(image, 1);
    SweepStages s(read_plan<Sweep>(sweep), pixels_per_thread, image.dim(2).extent(),
                  pixel_walk_rank);
    const Var c{"c"};
    Func pixels{"pixels"};
    pixels(c, s.k, s.thread) =
        image(0, planned(s.place(s.k, s.thread).in, image, 1), planned(c, image, 2));
    const Normalization rule{
        {scale_high, scale_low}, by_channel(mean), by_channel(deviation), divide};
    s.results(s.lane, s.k, s.pass, s.thread) =
        tensor_value(pixels, rule, channels_per_launch, swap_rb, s.k, s.pass, s.thread);
    s.store_to(out, 1, SweepStages::Outer::passes);
    schedule_image_to_tensor_gpu(s, pixels, out, parameters);
  }

 private:
  static Func by_channel(const Statistic& values) {
    const Var c{"c"};
    Func table{"statistic"};
    table(c) = mux(c, std::vector<Expr>(values.begin(), values.end()));
    return table;
  }
};

}  // namespace
}  // namespace sylvite

HALIDE_REGISTER_GENERATOR(sylvite::ImageToTensorOnGpu, image_to_tensor)
