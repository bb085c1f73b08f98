#include <Halide.h>

#include <cstdint>
#include <utility>
#include <vector>

#include "generators/common.h"
#include "generators/float_bits.h"
#include "generators/quaternion/kernels_gpu.h"
#include "schedules/quaternion/gpu.h"

namespace sylvite {
namespace {

using namespace Halide;

/// Tap t of position p lies at p * stride - before + t.
struct Slide {
  Expr taps, stride, before;
};

/// One axis of a convolution. If that is transposed, only of the pixels `phase`, `phase` + stride,
/// ..., which the same taps reach.
struct AxisPhase {
  AxisPhase(const Slide& slide, const Expr& transposed, const Expr& phase, const Expr& extent)
      : first_pixel(phase),
        spacing(select(transposed, slide.stride, 1)),
        advance(select(transposed, 1, slide.stride)),
        direction(select(transposed, -1, 1)) {
    const std::vector<Expr> shifted = digits(phase + slide.before, {spacing});
    first_tap = shifted[0];
    origin = select(transposed, shifted[1], -slide.before);
    pixels = count_from(first_pixel, extent);
    taps = count_from(first_tap, slide.taps);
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
  Input<int32_t> taps_y{"taps_y"}, stride_y{"stride_y"}, before_y{"before_y"};
  Input<int32_t> taps_x{"taps_x"}, stride_x{"stride_x"}, before_x{"before_x"};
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
    const Slide slide_y{taps_y, stride_y, before_y}, slide_x{taps_x, stride_x, before_x};
    const AxisPhase first_y(slide_y, transposed, 0, height), first_x(slide_x, transposed, 0, width);
    const Expr phases_x = min(first_x.spacing, width);
    const auto at = [=, this](const Expr& index) -> MatrixProduct {
      const std::vector<Expr> start = digits(index, {phases_x});
      const AxisPhase y(slide_y, transposed, start[1], height),
          x(slide_x, transposed, start[0], width);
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
            first_y.count_from(0, taps_y) * first_x.count_from(0, taps_x) * channels, at};
  }

  /// Rows run over the window, and k over a run of pixels.
  MatrixProducts parts() {
    const Expr channels = image.dim(1).extent(), rows = out.dim(2).extent();
    const std::vector<Expr> plane = {factor.dim(2).extent(), factor.dim(3).extent()};
    const Expr pixels = plane[0] * plane[1] * factor.dim(4).extent();
    const Expr count = out.dim(3).extent(), run = digits(pixels - 1, {count})[1] + 1;
    const auto at = [=, this](const Expr& part) -> MatrixProduct {
      return {rows, min(run, pixels - part * run),
              [=, this](const Expr& row, const Expr& k) {
                const auto t = digits(row, {channels, taps_x}), p = digits(part * run + k, plane);
                return in_image(t[0], (p[0] * stride_x - before_x) + t[1],
                                (p[1] * stride_y - before_y) + t[2], p[2]);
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
/// summed again, from the taps that reach it alone. Arrays are as in QuaternionProductGpu.
class RepairBorderGpu : public Generator<RepairBorderGpu> {
 public:
  Input<Buffer<float, 5>> image{"image"}, factor{"factor"};
  Input<int32_t> stride_y{"stride_y"}, before_y{"before_y"};
  Input<int32_t> stride_x{"stride_x"}, before_x{"before_x"};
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
      return within(previous, component, Tuple(s_.place(of_thread)).as_vector());
    };
    s_.is_spoiled(c, thread) = !has_finite_bits(previous(at(c, thread)));
    define_sums();

    RDom& store = s_.stores;
    store = RDom(0, channels * pixels * previous.dim(4).extent(), "store");
    store.where(s_.is_spoiled(c, store));
    out(c, _0, _1, _2, _3) = undef<float>();
    out(at(c, store)) = cast<float>(s_.sums(c, store));
  }

  void schedule() { schedule_gpu(s_, out); }

 private:
  Expr width() { return previous.dim(2).extent(); }
  Expr height() { return previous.dim(3).extent(); }

  /// In double precision, which meets the error bounds of both.
  void define_sums() {
    const Tuple place = s_.place(s_.thread);
    const Expr taps_x = factor.dim(3).extent(), taps_y = factor.dim(4).extent();
    const Expr transposed = Internal::const_true();
    const AxisPhase x({taps_x, stride_x, before_x}, transposed, place[1], width());
    const AxisPhase y({taps_y, stride_y, before_y}, transposed, place[2], height());
    RDom& r = s_.depth;
    r = RDom(0, image.dim(1).extent(), 0, (taps_x - 1) / stride_x + 1, 0,
             (taps_y - 1) / stride_y + 1, "depth");
    const std::vector<Expr> source = {r.x, x.source(0, r.y), y.source(0, r.z), place[3]};
    r.where(is_below(r.y, x.taps) && is_below(source[1], image.dim(2).extent()));
    r.where(is_below(r.z, y.taps) && is_below(source[2], image.dim(3).extent()));

    const Func blocks =
        expand_factor(factor, Float(64), factor_on_left, conjugate_factor, conjugate_result).result;
    const auto term = [&](int j) {
      std::vector<Expr> weight = within(factor, j, {r.x, place[0], x.tap(r.y), y.tap(r.z)});
      weight.insert(weight.begin(), s_.c);
      return cast<double>(image(within(image, j, source))) * blocks(weight);
    };
    s_.sums(s_.c, s_.thread) += term(0) + term(1) + term(2) + term(3);
  }

  /// The indices of a float that is known to be in the array.
  static std::vector<Expr> within(const ImageParam& array, const Expr& c,
                                  const std::vector<Expr>& quaternion) {
    std::vector<Expr> indices = {c};
    for (int axis = 1; const Expr& index : quaternion) {
      indices.push_back(unsafe_promise_clamped(index, 0, array.dim(axis++).max()));
    }
    return indices;
  }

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

HALIDE_REGISTER_GENERATOR(sylvite::QuaternionProductGpu, quaternion_product_gpu)
HALIDE_REGISTER_GENERATOR(sylvite::RepairBorderGpu, repair_border_gpu)
HALIDE_REGISTER_GENERATOR(sylvite::SumPartsGpu, sum_parts_gpu)
