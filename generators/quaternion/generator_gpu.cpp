// The quaternion kernels for the GPU: the formula, and the same sums as matrix products in blocks.

#include <Halide.h>

#include <cstdint>
#include <utility>
#include <vector>

#include "generators/common.h"
#include "generators/float_bits.h"
#include "generators/quaternion/formula_generator.h"
#include "generators/quaternion/kernels_gpu.h"
#include "schedules/quaternion/gpu.h"

namespace sylvite {
namespace {

using namespace Halide;
using quaternion::Axis;
using quaternion::undilated_axis;

/// The indices of a float that is known to be in the array.
std::vector<Expr> within(const OutputImageParam& array, const Expr& c,
                         const std::vector<Expr>& quaternion) {
  std::vector<Expr> indices = {c};
  for (int axis = 1; const Expr& index : quaternion) {
    indices.push_back(unsafe_promise_clamped(index, 0, array.dim(axis++).max()));
  }
  return indices;
}

/// The results are numbered, and each has a thread. By max_gpu_quaternions, they fit 32 bits.
class QuaternionFormulaGpu : public quaternion::FormulaGenerator<QuaternionFormulaGpu> {
 public:
  void generate() {
    const Var c("c"), thread("thread");
    out(c, _0, _1, _2, _3) = undef<float>();
    const OutputImageParam array = Func(out).output_buffer();
    const std::vector<Expr> extents = {array.dim(1).extent(), array.dim(2).extent(),
                                       array.dim(3).extent()};
    const std::vector<Expr> at = within(array, c, digits(thread, extents));
    define_sum({at[1], at[2], at[3], at[4]}, {thread});
    stores_ = RDom(0, extents[0] * extents[1] * extents[2] * array.dim(4).extent(), "store");
    out(within(array, c, digits(stores_, extents))) = sum.result(c, stores_);
  }

  void schedule() { schedule_gpu(sum, out, stores_); }

 private:
  RDom stores_;
};

/// One axis of a convolution. If that is transposed, only of the pixels `phase`, `phase` + stride,
/// ..., which the same taps reach.
struct AxisPhase {
  AxisPhase(const Axis& axis, const Expr& transposed, const Expr& phase, const Expr& extent)
      : first_pixel(phase),
        spacing(select(transposed, axis.stride, 1)),
        advance(select(transposed, 1, axis.stride)),
        direction(select(transposed, -1, 1)) {
    const std::vector<Expr> shifted = digits(phase + axis.before, {spacing});
    first_tap = shifted[0];
    origin = select(transposed, shifted[1], -axis.before);
    pixels = count_from(first_pixel, extent);
    taps = count_from(first_tap, axis.taps);
  }

  [[nodiscard]] Expr count_from(const Expr& first, const Expr& end) const {
    return select(first < end, digits(end - 1 - first, {spacing})[1] + 1, 0);
  }
  [[nodiscard]] Expr pixel(const Expr& p) const { return first_pixel + p * spacing; }
  [[nodiscard]] Expr tap(const Expr& t) const { return first_tap + t * spacing; }
  [[nodiscard]] Expr source(const Expr& p, const Expr& t) const {
    return (origin + p * advance) + t * direction;
  }

  Expr first_pixel, spacing, advance, direction, first_tap, origin, pixels, taps;
};

/// With `correlates`, factor is (c, co, ox, oy, n) and out is (c, co, ci and tap, part, 0): a
/// weight gradient, with the pixels shared among the parts. Otherwise factor is (c, ci, co, kx, ky)
/// and out is (c, co, x, y, n): a convolution, which may be transposed.
class QuaternionProductGpu : public Generator<QuaternionProductGpu> {
 public:
  GeneratorParam<bool> correlates{"correlates", false};
  GeneratorParam<Type> sum_type{"sum_type", Float(32)};
  QuaternionGpuParameters parameters;

  Input<Buffer<float, 5>> image{"image"};  // (c, ci, x, y, n)
  Input<Buffer<float, 5>> factor{"factor"};
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): Halide's way to declare several inputs.
  Input<int32_t[window_axis_fields]> down{"down"}, across{"across"};
  Input<bool> transposed{"transposed"};
  Input<bool> factor_on_left{"factor_on_left"}, conjugate_factor{"conjugate_factor"},
      conjugate_result{"conjugate_result"};
  Input<Buffer<void, 5>> out{"out"};
  // The three arrays above give only their layouts. These are their memory, aligned to 16 bytes.
  Input<Buffer<float, 2>> image_memory{"image_memory"}, factor_memory{"factor_memory"};
  Output<Buffer<void, 2>> out_memory{"out_memory"};

  void configure() {
    const Type type = correlates ? sum_type : Float(32);
    out.set_type(type);
    out_memory.set_type(type);
  }

  void generate() {
    const auto flat = [](auto& memory, const ImageParam& layout) {
      start_at_zero(memory);
      memory.dim(0).set_extent(4).dim(1).set_stride(4);
      return FlatArray{memory, memory.dim(1).extent(), layout};
    };
    stages_ = define_blocks(flat(out_memory, out), flat(image_memory, image),
                            flat(factor_memory, factor), correlates ? parts() : phases(),
                            {factor_on_left, conjugate_factor, conjugate_result}, sum_type,
                            parameters.shape());
  }

  void schedule() { schedule_gpu(stages_, out_memory, parameters, correlates, get_pipeline()); }

 private:
  Place in_image(const Expr& channel, const Expr& x, const Expr& y, const Expr& n) {
    return {{channel, x, y, n},
            is_below(x, image.dim(2).extent()) && is_below(y, image.dim(3).extent())};
  }

  /// Rows are pixels, and k runs over the window.
  MatrixProducts phases() {
    const Expr channels = image.dim(1).extent(), images = image.dim(4).extent();
    const Expr width = out.dim(2).extent(), height = out.dim(3).extent();
    const Axis axis_y = undilated_axis(down), axis_x = undilated_axis(across);
    const AxisPhase first_y(axis_y, transposed, 0, height), first_x(axis_x, transposed, 0, width);
    const Expr phases_x = min(first_x.spacing, width);
    const auto at = [=, this](const Expr& index) -> MatrixProduct {
      const std::vector<Expr> start = digits(index, {phases_x});
      const AxisPhase y(axis_y, transposed, start[1], height),
          x(axis_x, transposed, start[0], width);
      return {images * y.pixels * x.pixels, y.taps * x.taps * channels,
              [=, this](const Expr& row, const Expr& k) {
                const auto p = digits(row, {x.pixels, y.pixels}), t = digits(k, {channels, x.taps});
                return in_image(t[0], x.source(p[0], t[1]), y.source(p[1], t[2]), p[2]);
              },
              [=](const Expr& column, const Expr& k) {
                const auto t = digits(k, {channels, x.taps});
                return Place{{t[0], column, x.tap(t[1]), y.tap(t[2])}};
              },
              [=](const Expr& column, const Expr& row) {
                const auto p = digits(row, {x.pixels, y.pixels});
                return Place{{column, x.pixel(p[0]), y.pixel(p[1]), p[2]}};
              }};
    };
    return {phases_x * min(first_y.spacing, height), images * first_y.pixels * first_x.pixels,
            out.dim(1).extent(),
            first_y.count_from(0, axis_y.taps) * first_x.count_from(0, axis_x.taps) * channels, at};
  }

  /// Rows run over the window, and k over a run of pixels.
  MatrixProducts parts() {
    const Expr channels = image.dim(1).extent(), rows = out.dim(2).extent();
    const Axis y = undilated_axis(down), x = undilated_axis(across);
    const std::vector<Expr> plane = {factor.dim(2).extent(), factor.dim(3).extent()};
    const Expr pixels = plane[0] * plane[1] * factor.dim(4).extent();
    const Expr count = out.dim(3).extent(), run = digits(pixels - 1, {count})[1] + 1;
    const auto at = [=, this](const Expr& part) -> MatrixProduct {
      return {rows, min(run, pixels - part * run),
              [=, this](const Expr& row, const Expr& k) {
                const auto t = digits(row, {channels, x.taps}), p = digits(part * run + k, plane);
                return in_image(t[0], x.cell(p[0], t[1]), y.cell(p[1], t[2]), p[2]);
              },
              [=](const Expr& column, const Expr& k) {
                const auto p = digits(part * run + k, plane);
                return Place{{column, p[0], p[1], p[2]}};
              },
              [=](const Expr& column, const Expr& row) { return Place{{column, row, part, 0}}; }};
    };
    return {count, rows, out.dim(1).extent(), run, at};
  }

  BlockStages stages_;
};

/// Follows a transposed convolution, which took the taps that miss the image as products with 0.
/// Those are NaN if the factor is not finite. So each result near the border that is not finite is
/// summed again by the formula, whose arrays these are.
class RepairBorderGpu : public Generator<RepairBorderGpu> {
 public:
  Input<Buffer<float, 5>> image{"image"}, factor{"factor"};
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): Halide's way to declare several inputs.
  Input<int32_t[window_axis_fields]> down{"down"}, across{"across"};
  // The pixels that no tap misses, which must not be all of them.
  Input<int32_t> inner_y{"inner_y"}, inner_height{"inner_height"};
  Input<int32_t> inner_x{"inner_x"}, inner_width{"inner_width"};
  Input<bool> factor_on_left{"factor_on_left"}, conjugate_factor{"conjugate_factor"},
      conjugate_result{"conjugate_result"};
  Input<Buffer<float, 5>> previous{"previous"};  // The same array as out.
  Output<Buffer<float, 5>> out{"out"};

  void generate() {
    start_at_zero(image, factor, previous, out);
    out.dim(0).set_extent(4);
    const Var &c = s_.c, &thread = s_.thread;
    const Expr channels = previous.dim(1).extent();
    const Expr pixels = width() * height() - inner_width * inner_height;
    const std::vector<Expr> index = digits(thread, {channels, pixels});
    const auto [x, y] = border_pixel(index[1]);
    s_.place(thread) = {index[0], x, y, index[2]};
    const auto at = [&](const Expr& component, const Expr& of_thread) {
      return within(ImageParam(previous), component, Tuple(s_.place(of_thread)).as_vector());
    };
    s_.is_spoiled(c, thread) = !has_finite_bits(previous(at(c, thread)));
    const std::vector<Expr> pixel = at(c, thread);
    s_.sum =
        quaternion::hamilton_sum(quaternion::transposed_convolution(
                                     image, factor, undilated_axis(down), undilated_axis(across),
                                     {pixel[1], pixel[2], pixel[3], pixel[4]}),
                                 {factor_on_left, conjugate_factor, conjugate_result}, {thread});

    RDom& store = s_.stores;
    store = RDom(0, channels * pixels * previous.dim(4).extent(), "store");
    store.where(s_.is_spoiled(c, store));
    out(c, _0, _1, _2, _3) = undef<float>();
    out(at(c, store)) = s_.sum.result(c, store);
  }

  void schedule() { schedule_gpu(s_, out); }

 private:
  Expr width() { return previous.dim(2).extent(); }
  Expr height() { return previous.dim(3).extent(); }

  /// Counts through the rows above and below the inner pixels, and then the pixels beside them.
  std::pair<Expr, Expr> border_pixel(const Expr& index) {
    const auto skipping = [](const Expr& i, const Expr& first, const Expr& count) {
      return select(i < first, i, i + count);
    };
    const Expr beside = index - width() * (height() - inner_height);
    const std::vector<Expr> at = digits(select(beside < 0, index, beside),
                                        {select(beside < 0, width(), width() - inner_width)});
    return {select(beside < 0, at[0], skipping(at[0], inner_x, inner_width)),
            select(beside < 0, skipping(at[1], inner_y, inner_height), inner_y + at[1])};
  }

  RepairStages s_;
};

/// The second stage of a weight gradient. With a count of 0 it writes zeros.
class SumPartsGpu : public Generator<SumPartsGpu> {
 public:
  GeneratorParam<int> lanes{"lanes", 1};
  GeneratorParam<int> cells{"cells", 64};

  Input<Buffer<void, 3>> parts{"parts"};  // (c, quaternion of out, part)
  Input<int32_t> count{"count"};
  Output<Buffer<float, 5>> out{"out"};

  void generate() {
    start_at_zero(parts, out);
    out.dim(0).set_extent(4);
    stages_ = define_sum_of_parts(out, parts, count, lanes, cells);
  }

  void schedule() { schedule_gpu(stages_, out, lanes, cells); }

 private:
  PartStages stages_;
};

}  // namespace
}  // namespace sylvite

HALIDE_REGISTER_GENERATOR(sylvite::QuaternionFormulaGpu, quaternion_formula_gpu)
HALIDE_REGISTER_GENERATOR(sylvite::QuaternionProductGpu, quaternion_product_gpu)
HALIDE_REGISTER_GENERATOR(sylvite::RepairBorderGpu, repair_border_gpu)
HALIDE_REGISTER_GENERATOR(sylvite::SumPartsGpu, sum_parts_gpu)
