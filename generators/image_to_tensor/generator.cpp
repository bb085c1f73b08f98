#include <Halide.h>

#include <cstdint>
#include <vector>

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
    rows_ = tables.resized(pixel_values(image, flip), resample::Axis::y, 0, image.dim(2).extent());
    band(rows_.args()) = rows_(rows_.args());
    start_at_zero(image, band);
    image.dim(0).set_stride(Expr());
  }

  void schedule() { schedule_resized_rows_cpu(get_pipeline(), rows_, image, get_target()); }

 private:
  Func rows_;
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
    Func padded{"padded"};
    padded(c, x, y, _) = band(c, x, min(y, band.dim(2).max()), _);
    const Func columns = tables.resized(padded, resample::Axis::x, left, band.dim(1).extent());
    Func pixels{"pixels"};
    pixels(c, x, y) = columns(c, x, y, 0);
    out(x, c, y) = normalized_value(pixels(source_channel(c, resized_channels, swap_rb), x, y),
                                    scale, mean(c), deviation(c));
    start_at_zero(band, mean, deviation, out);
    schedule_resized_columns_cpu(columns, pixels, out, get_target());
  }
};

/// Both passes of bilinear sampling for dense pixels of bytes. One load takes a pixel and the next,
/// so the rows are read only where they count.
class PickPairs : public Generator<PickPairs> {
 public:
  Input<Buffer<int32_t, 1>> upper{"upper"}, lower{"lower"};
  Input<Buffer<float, 2>> lower_weight{"lower_weight"};
  Input<Buffer<int32_t, 1>> left{"left"};  // The offset in a row of each pair.
  Input<Buffer<float, 1>> right_weight{"right_weight"};
  Input<Buffer<uint8_t, 2>> image{"image"};  // (byte, y)
  Input<float> scale{"scale"};
  Input<Buffer<float, 1>> mean{"mean"}, deviation{"deviation"};
  Input<bool> swap_rb{"swap_rb"};
  Output<Buffer<float, 3>> out{"out"};  // (x, c, y)

  void generate() {
    start_at_zero(upper, lower, lower_weight, left, right_weight, image, mean, deviation, out);
    const Var x{"x"}, c{"c"}, y{"y"};
    const auto pair_in = [&](const Expr& row) {
      const Expr first = unsafe_promise_clamped(left(x), 0, image.width() - pair_bytes);
      std::vector<Expr> bytes(pair_bytes);
      for (int i = 0; i < pair_bytes; ++i) {
        bytes[i] = image(first + i, unsafe_promise_clamped(row, 0, image.height() - 1));
      }
      return concat_bits(bytes);
    };
    Func pairs{"pairs"}, corners{"corners"};
    pairs(x, y) = {pair_in(upper(y)), pair_in(lower(y))};
    const auto pixel = [&](int row, const Expr& skipped_bytes) {
      return cast<uint32_t>(pairs(x, y)[row] >> cast<uint64_t>(8 * skipped_bytes & 63));
    };
    const Expr channels = out.dim(1).extent();
    corners(x, y) = {pixel(0, 0), pixel(1, 0), pixel(0, channels), pixel(1, channels)};
    const Expr shift = cast<uint32_t>(8 * source_channel(c, resized_channels, swap_rb));
    const auto value = [&](int corner) {
      return cast<float>(cast<int>((corners(x, y)[corner] >> shift) & 0xFF));
    };
    using resample::blend;
    const Expr down = lower_weight(0, y);
    const Expr blended =
        blend(blend(value(0), value(1), down), blend(value(2), value(3), down), right_weight(x));
    out(x, c, y) = normalized_value(blended, scale, mean(c), deviation(c));
    schedule_picked_pairs_cpu(pairs, corners, out, get_target());
  }
};

}  // namespace
}  // namespace sylvite

HALIDE_REGISTER_GENERATOR(sylvite::ImageToTensor, image_to_tensor)
HALIDE_REGISTER_GENERATOR(sylvite::DensePixels, dense_pixels)
HALIDE_REGISTER_GENERATOR(sylvite::PickPairs, pick_pairs)
HALIDE_REGISTER_GENERATOR(sylvite::ResizeRows, resize_rows)
HALIDE_REGISTER_GENERATOR(sylvite::ResizeColumns, resize_columns)
