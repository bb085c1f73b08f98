#include <Halide.h>

#include <cstdint>
#include <vector>

#include "generators/gpu/sweep.h"
#include "generators/image_to_tensor/formula.h"
#include "generators/image_to_tensor/gpu_layout.h"
#include "generators/image_to_tensor/kernels.h"
#include "generators/image_to_tensor/resize.h"
#include "schedules/gpu/elements.h"
#include "schedules/image_to_tensor/gpu.h"

namespace sylvite {
namespace {

using namespace Halide;

/// A value for each channel. Scalars reach the GPU with the launch, where a buffer would need a
/// copy.
using Statistic = GeneratorInput<float[channels_per_launch]>;  // NOLINT(*-avoid-c-arrays)

Func by_channel(const Statistic& values) {
  const Var c{"c"};
  Func table{"statistic"};
  table(c) = mux(c, std::vector<Expr>(values.begin(), values.end()));
  return table;
}

class ImageToTensor : public Generator<ImageToTensor> {
 public:
  Input<Buffer<uint8_t, 4>> image{"image"};  // (c, x, y, n), with any strides.
  Input<float> scale_high{"scale_high"};
  Input<float> scale_low{"scale_low"};
  Input<bool> swap_rb{"swap_rb"};
  Statistic mean{"mean"};
  Statistic deviation{"deviation"};
  Output<Buffer<float, 4>> out{"out"};  // (x, y, c, n)

  void generate() {
    const Normalization rule{scale_high, scale_low, by_channel(mean), by_channel(deviation)};
    out = tensor_of(image, image.dim(0).extent(), rule, swap_rb);
    start_at_zero(image, out);
    image.dim(0).set_stride(Expr());
  }

  void schedule() { schedule_elements_gpu(out); }
};

class Resize : public Generator<Resize> {
 public:
  GeneratorParam<bool> antialias{"antialias", false};

  Input<Buffer<void, 4>> image{"image"};  // (c, x, y, n), with any strides.
  Input<int32_t> flip{"flip"};
  Input<int32_t> height{"height"}, top{"top"}, width{"width"}, left{"left"};  // Once resized.
  Input<float> fill{"fill"}, scale{"scale"};
  Input<bool> swap_rb{"swap_rb"};
  Statistic mean{"mean"};
  Statistic deviation{"deviation"};
  Output<Buffer<float, 4>> out{"out"};  // (x, y, c, n)

  void generate() {
    const Var c{"c"}, x{"x"}, y{"y"}, n{"n"};
    const PlacedAxis down{image.dim(2).extent(), height, top};
    const PlacedAxis across{image.dim(1).extent(), width, left};
    Func swapped{"swapped"};
    // Halide would otherwise count the columns under the taps that a filter skips.
    const Expr column = unsafe_promise_clamped(x, 0, image.dim(1).max());
    swapped(c, x, y, n) = image(source_channel(c, image.dim(0).extent(), swap_rb), column, y, n);
    const Func rows = down.resized(pixel_values(swapped, flip), resample::Axis::y, antialias);
    const Func columns = across.resized(rows, resample::Axis::x, antialias);
    const Expr value = select(down.has(y) && across.has(x), columns(c, x, y, n), fill);
    out(x, y, c, n) = normalized_value(value, scale, by_channel(mean)(c), by_channel(deviation)(c));
    start_at_zero(image, out);
    image.dim(0).set_stride(Expr());
    schedule_resize_gpu(rows, columns, out);
  }
};

/// Both arrays are (lane, offset of the pixel, channel), and a Sweep finds the offsets. A thread
/// makes one pass for each channel, so that all but the first find its pixels in the cache.
class SweepPixels : public Generator<SweepPixels> {
 public:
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
    const Normalization rule{scale_high, scale_low, by_channel(mean), by_channel(deviation)};
    s.results(s.lane, s.k, s.pass, s.thread) =
        tensor_value(pixels, channels_per_launch, rule, swap_rb, divide, s.k, s.pass, s.thread);
    s.store_to(out, 1, SweepStages::Outer::passes);
    schedule_image_to_tensor_gpu(s, pixels, out, parameters);
  }
};

}  // namespace
}  // namespace sylvite

HALIDE_REGISTER_GENERATOR(sylvite::ImageToTensor, image_to_tensor)
HALIDE_REGISTER_GENERATOR(sylvite::Resize, resize_pixels)
HALIDE_REGISTER_GENERATOR(sylvite::SweepPixels, sweep_pixels)
