#include <Halide.h>

#include <cstdint>

#include "generators/common.h"
#include "generators/image_to_tensor/formula.h"
#include "generators/image_to_tensor/kernels.h"
#include "generators/reorder/layout.h"
#include "schedules/image_to_tensor/cpu.h"

namespace sylvite {
namespace {

using namespace Halide;

class ImageToTensor : public Generator<ImageToTensor> {
 public:
  Input<Buffer<uint8_t, 4>> image{"image"};  // (c, x, y, n), with any strides.
  Input<float> scale_high{"scale_high"};
  Input<float> scale_low{"scale_low"};
  Input<Buffer<float, 1>> mean{"mean"};
  Input<Buffer<float, 1>> deviation{"deviation"};
  Input<bool> swap_rb{"swap_rb"};
  Output<Buffer<float, 4>> out{"out"};  // (x, y, c, n)

  void generate() {
    out =
        tensor_of(image, image.dim(0).extent(), {scale_high, scale_low, mean, deviation}, swap_rb);
    start_at_zero(image, mean, deviation, out);
    image.dim(0).set_stride(Expr());
  }

  void schedule() { schedule_image_to_tensor_cpu(out); }
};

class DensePixels : public Generator<DensePixels> {
 public:
  GeneratorParam<int> channels{"channels", 3, 1, max_pixel_channels};
  DensePixelParameters parameters;

  Input<Buffer<uint8_t, 3>> image{"image"};  // (c, x, y)
  Input<float> scale_high{"scale_high"};
  Input<float> scale_low{"scale_low"};
  Input<Buffer<float, 1>> mean{"mean"};
  Input<Buffer<float, 1>> deviation{"deviation"};
  Input<bool> divide{"divide"};
  Input<bool> swap_rb{"swap_rb"};
  Output<Buffer<float, 3>> out{"out"};  // (x, c, y)

  void generate() {
    start_at_zero(image, mean, deviation, out);
    image.dim(0).set_extent(channels).dim(1).set_stride(channels);
    out.dim(1).set_extent(channels);
    const Var x{"x"}, c{"c"}, y{"y"};
    const Normalization rule{scale_high, scale_low, mean, deviation};
    out(x, c, y) = tensor_value(image, channels, rule, swap_rb, divide, x, c, y);
  }

  void schedule() {
    schedule_dense_pixels_cpu(get_pipeline(), image, channels, divide, swap_rb, parameters,
                              get_target());
  }
};

}  // namespace
}  // namespace sylvite

HALIDE_REGISTER_GENERATOR(sylvite::ImageToTensor, image_to_tensor)
HALIDE_REGISTER_GENERATOR(sylvite::DensePixels, dense_pixels)
