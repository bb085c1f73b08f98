#include <Halide.h>

#include <cstdint>

#include "generators/common.h"
#include "generators/image_to_tensor/kernels.h"
#include "generators/reorder/layout.h"
#include "schedules/image_to_tensor/cpu.h"

namespace sylvite {
namespace {

using namespace Halide;

class ImageToTensor : public Generator<ImageToTensor> {
 public:
  GeneratorParam<int> channels{"channels", 3, 1, max_pixel_channels};
  ImageToTensorParameters parameters;

  Input<Buffer<uint8_t, 3>> image{"image"};  // (c, x, y), with any strides.
  Input<float> scale_high{"scale_high"};
  Input<float> scale_low{"scale_low"};
  Input<Buffer<float, 1>> mean{"mean"};
  Input<Buffer<float, 1>> deviation{"deviation"};
  Input<bool> divide{"divide"};
  Input<bool> swap_rb{"swap_rb"};
  Output<Buffer<float, 3>> out{"out"};  // (x, c, y)

  void generate() {
    start_at_zero(image, mean, deviation, out);
    image.dim(0).set_stride(Expr()).set_extent(channels);
    out.dim(1).set_extent(channels);
    const Var x{"x"}, c{"c"}, y{"y"};
    const Normalization rule{{scale_high, scale_low}, mean, deviation, divide};
    out(x, c, y) = tensor_value(image, rule, channels, swap_rb, x, c, y);
  }

  void schedule() {
    schedule_image_to_tensor_cpu(get_pipeline(), image, channels, divide, swap_rb, parameters,
                                 get_target());
  }
};

}  // namespace
}  // namespace sylvite

HALIDE_REGISTER_GENERATOR(sylvite::ImageToTensor, image_to_tensor)
