#include <Halide.h>

#include <cstdint>

#include "generators/common.h"
#include "generators/image_to_tensor/formula.h"
#include "generators/image_to_tensor/kernels.h"
#include "generators/image_to_tensor/resize.h"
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

/// The tables of one pass of a resize, which the plan works out once for a call.
struct BlendInputs {
  GeneratorParam<bool> antialias{"antialias", false};

  GeneratorInput<Buffer<int32_t, 1>> first{"first"};
  /// The second cell of a blend, or the number of cells of a filter.
  GeneratorInput<Buffer<int32_t, 1>> other{"other"};
  GeneratorInput<Buffer<float, 2>> weight{"weight"};  // (tap, position)

  /// `image` has `cells` along the axis, from number `start` on.
  Func resized(const Func& image, resample::Axis axis, const Expr& start, const Expr& cells) {
    start_at_zero(first, other, weight);
    const Var at{"at"};
    Func first_here{"first_here"}, second_here{"second_here"}, second_weight{"second_weight"};
    first_here(at) = first(at) - start;
    second_here(at) = other(at) - start;
    second_weight(at) = weight(0, at);
    if (antialias) {
      return filtered(image, axis, {cells, weight.width(), first_here, other, weight});
    }
    weight.dim(1).set_stride(1);
    return blended(image, axis, {cells, first_here, second_here, second_weight});
  }
};

class ResizeRows : public Generator<ResizeRows> {
 public:
  BlendInputs tables;
  Input<Buffer<void, 4>> image{"image"};  // (c, x, y, n), with any strides.
  Input<int32_t> flip{"flip"};
  Output<Buffer<float, 4>> band{"band"};

  void generate() {
    const Func rows =
        tables.resized(pixel_values(image, flip), resample::Axis::y, 0, image.dim(2).extent());
    band(rows.args()) = rows(rows.args());
    start_at_zero(image, band);
    image.dim(0).set_stride(Expr());
    schedule_resized_rows_cpu(rows, band, image, get_target());
  }
};

class ResizeColumns : public Generator<ResizeColumns> {
 public:
  BlendInputs tables;
  Input<Buffer<float, 4>> band{"band"};  // (c, x, y, 0), whose pixels may overlap.
  Input<int32_t> left{"left"};           // The number of its first column in the image.
  Input<float> scale{"scale"};
  Input<Buffer<float, 1>> mean{"mean"}, deviation{"deviation"};
  Input<bool> swap_rb{"swap_rb"};
  Output<Buffer<float, 3>> out{"out"};  // (x, c, y)

  void generate() {
    const Var x{"x"}, c{"c"}, y{"y"};
    const Func columns = tables.resized(band, resample::Axis::x, left, band.dim(1).extent());
    Func pixels{"pixels"};
    pixels(c, x, y) = columns(c, x, y, 0);
    out(x, c, y) = normalized_value(pixels(source_channel(c, resized_channels, swap_rb), x, y),
                                    scale, mean(c), deviation(c));
    start_at_zero(band, mean, deviation, out);
    schedule_resized_columns_cpu(columns, pixels, out, get_target());
  }
};

}  // namespace
}  // namespace sylvite

HALIDE_REGISTER_GENERATOR(sylvite::ImageToTensor, image_to_tensor)
HALIDE_REGISTER_GENERATOR(sylvite::DensePixels, dense_pixels)
HALIDE_REGISTER_GENERATOR(sylvite::ResizeRows, resize_rows)
HALIDE_REGISTER_GENERATOR(sylvite::ResizeColumns, resize_columns)
