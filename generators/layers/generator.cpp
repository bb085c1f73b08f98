// The first layer and the float layers of a binary network on the CPU.

#include <Halide.h>

#include <cstdint>

#include "generators/common.h"
#include "generators/layers/kernels.h"
#include "generators/layers/layout.h"
#include "generators/layers/pool.h"
#include "generators/layers/softmax.h"
#include "schedules/layers/cpu.h"

namespace sylvite {
namespace {

using namespace Halide;

/// Arguments: image, row_offsets, depth_offsets, weights, with `bits` levels and flip, out.
class FloatConv : public Generator<FloatConv> {
 public:
  /// The filters in each element of a thresholded output, from 8 to 32, or 0 for floats.
  GeneratorParam<int> bits{"bits", 0};
  /// Whether each filter reads its own channel.
  GeneratorParam<bool> depthwise{"depthwise", false};
  FilterParameters parameters;

  Input<Buffer<float, 2>> image{"image"};
  Input<Buffer<int32_t, 1>> row_offsets{"row_offsets"};
  Input<Buffer<int32_t, 1>> depth_offsets{"depth_offsets"};
  Input<Buffer<float, 3>> weights{"weights"};  // (filter of the panel, step, panel)
  Output<Buffer<void, 2>> out{"out"};          // (filter or group of filters, row)

  void configure() {
    if (bits > 0) {
      levels_ = add_input<Buffer<float, 1>>("levels");
      flip_ = add_input<Buffer<>>("flip", UInt(bits > 16 ? 32 : bits), 1);
    }
  }

  void generate() {
    start_at_zero(out);
    const Var row = stages_.row, filter = stages_.filter;
    sum_products(stages_, {image, row_offsets, depth_offsets}, weights, depthwise);
    if (bits > 0) {
      start_at_zero(*levels_, *flip_);
      if (bits < out.type().bits()) {
        out.dim(0).set_extent(1);  // Only a last element may have spare bits.
      }
      out(stages_.group, row) = threshold_group(stages_, *levels_, bits) ^ (*flip_)(stages_.group);
    } else {
      out(filter, row) = stages_.sums(filter, row);
    }
  }

  void schedule() { schedule_cpu(stages_, out, parameters, get_target()); }

 private:
  Input<Buffer<float, 1>>* levels_ = nullptr;
  Input<Buffer<>>* flip_ = nullptr;
  FilterStages stages_;
};

/// The first layer on pairs of pixels. Row offsets count bytes, and depth offsets pairs.
class PixelConv : public Generator<PixelConv> {
 public:
  FilterParameters parameters;
  Tunable<bool> byte_pairs{"byte_pairs", false};

  Input<Buffer<uint8_t, 2>> image{"image"};
  Input<Buffer<int32_t, 1>> row_offsets{"row_offsets"};
  Input<Buffer<int32_t, 1>> depth_offsets{"depth_offsets"};
  Input<Buffer<int8_t, 3>> weights{"weights"};  // (half, filter, step)
  Input<Buffer<int16_t, 1>> start{"start"};
  Input<Buffer<int16_t, 1>> levels{"levels"};
  Input<Buffer<void, 1>> flip{"flip"};
  Output<Buffer<void, 2>> out{"out"};  // (group of filters, row)

  void generate() {
    start_at_zero(weights, start, levels, flip, out);
    weights.dim(0).set_extent(2).dim(1).set_stride(2);

    const Var filter = stages_.filter, row = stages_.row, step = stages_.step;
    const Var byte{"byte"};
    stages_.depth = RDom(0, depth_offsets.width(), "depth");
    Func taps{"taps"};
    taps(byte, row, step) =
        Patches{image, row_offsets, depth_offsets}.tap(step, row, byte, pixel_pair_bytes);
    sum_pixels(stages_, taps, weights, start(filter), byte_pairs);
    out(stages_.group, row) =
        threshold_group(stages_, levels, out.type().bits()) ^ flip(stages_.group);
  }

  void schedule() { schedule_cpu(stages_, out, parameters, get_target()); }

 private:
  FilterStages stages_;
};

/// With `pixels`, out(0) is below 256 if every element is a uint8, and out(1) if every one is an
/// int8. Without, out(0) is the bits of a float that is 0 if every element is finite.
class Survey : public Generator<Survey> {
 public:
  GeneratorParam<bool> pixels{"pixels", false};

  Input<Buffer<float, 1>> x{"x"};
  Output<Buffer<uint32_t, 1>> out{"out"};

  void generate() {
    start_at_zero(x, out);
    out.dim(0).set_extent(kinds());
    constexpr int parts = 16;
    const Var part{"part"}, kind{"kind"};
    const auto mark = [&](const Expr& index) {
      const Expr value = pixels ? integer_or_misfit(x(index)) : unless_finite(x(index));
      return value + cast<uint32_t>(128 * kind);
    };
    // Most steps are taken in twos, so that they need not wait for each other.
    const RDom two(0, x.width() / (2 * parts), "two");
    const RDom rest(x.width() / (2 * parts) * 2, ceil_div(x.width() % (2 * parts), parts), "rest");
    const auto of_two = [&](int step) {
      return mark(unsafe_promise_clamped((2 * two + step) * parts + part, 0, x.width() - 1));
    };
    seen_(part, kind) = cast<uint32_t>(0);
    seen_(part, kind) = seen_(part, kind) | (of_two(0) | of_two(1));
    seen_(part, kind) = seen_(part, kind) | mark(at_most(rest * parts + part, x.width() - 1));
    Expr all = seen_(0, kind);
    for (int i = 1; i < parts; ++i) {
      all = all | seen_(i, kind);
    }
    out(kind) = all;
  }

  void schedule() { schedule_survey_cpu(seen_, out, kinds()); }

 private:
  [[nodiscard]] int kinds() const { return pixels ? 2 : 1; }

  Func seen_{"seen"};
};

/// Each element with the next. The last is paired with itself.
class PairPixels : public Generator<PairPixels> {
 public:
  ElementParameters parameters;

  Input<Buffer<float, 2>> x{"x"};
  Input<uint32_t> zero_point{"zero_point"};
  Output<Buffer<uint32_t, 2>> out{"out"};

  void generate() {
    start_at_zero(x, out);
    const Var i{"i"}, row{"row"};
    out(i, row) = pixel_pair(x(i, row), x(at_most(i + 1, x.width() - 1), row), zero_point);
  }

  void schedule() { schedule_elements_cpu(out, parameters, get_target()); }
};

/// With a zero_point of 128, the bytes are int8.
class BytesToFloats : public Generator<BytesToFloats> {
 public:
  ElementParameters parameters;

  Input<Buffer<uint8_t, 2>> x{"x"};
  Input<uint8_t> zero_point{"zero_point"};
  Output<Buffer<float, 2>> out{"out"};

  void generate() {
    start_at_zero(x, out);
    const Var i{"i"}, row{"row"};
    out(i, row) = cast<float>(cast<int32_t>(x(i, row) ^ zero_point) - zero_point);
  }

  void schedule() { schedule_elements_cpu(out, parameters, get_target()); }
};

/// An operand that is not wanted is read all the same.
class Pointwise : public Generator<Pointwise> {
 public:
  ElementParameters parameters;

  Input<Buffer<float, 2>> x{"x"};
  Input<Buffer<float, 1>> scale{"scale"};
  Input<bool> has_scale{"has_scale"};
  Input<bool> divide{"divide"};
  Input<Buffer<float, 1>> bias{"bias"};
  Input<bool> has_bias{"has_bias"};
  Input<Buffer<float, 2>> residual{"residual"};
  Input<bool> has_residual{"has_residual"};
  Input<Buffer<float, 1>> slope{"slope"};
  Input<bool> has_slope{"has_slope"};
  Input<float> lowest{"lowest"};
  Input<float> highest{"highest"};
  Output<Buffer<float, 2>> out{"out"};

  void generate() {
    start_at_zero(x, scale, bias, residual, slope, out);
    const Var c{"c"}, row{"row"};
    out(c, row) =
        pointwise(x(c, row), {has_scale, scale(c)}, divide, {has_bias, bias(c)},
                  {has_residual, residual(c, row)}, {has_slope, slope(c)}, lowest, highest);
  }

  void schedule() { schedule_elements_cpu(out, parameters, get_target(), {divide, has_slope}); }
};

class ThresholdBits : public Generator<ThresholdBits> {
 public:
  TaskParameters parameters;

  Input<Buffer<float, 2>> x{"x"};
  Input<Buffer<float, 1>> levels{"levels"};
  Input<Buffer<uint32_t, 1>> flip{"flip"};
  Output<Buffer<uint32_t, 2>> out{"out"};

  void generate() {
    start_at_zero(x, levels, flip, out);
    const Var word{"word"}, row{"row"};
    out(word, row) = threshold_word(x, levels, x.width(), word, row) ^ flip(word);
  }

  void schedule() { schedule_threshold_cpu(out, x.width(), parameters); }
};

/// A max pool of bits, whose cells the convolution has written as separate planes.
class PoolPlanes : public Generator<PoolPlanes> {
 public:
  ElementParameters parameters;

  Input<Buffer<uint32_t, 3>> planes{"planes"};  // (word, plane, image)
  Input<Buffer<uint32_t, 1>> flip{"flip"};
  Output<Buffer<uint32_t, 2>> out{"out"};

  void generate() {
    start_at_zero(planes, flip, out);
    const Var word{"word"}, image{"image"};
    any_ = any_of_planes(planes, planes.height());
    out(word, image) = any_(word, image) ^ flip(word);
  }

  void schedule() {
    schedule_elements_cpu(out, parameters, get_target());
    schedule_planes_cpu(any_, out);
  }

 private:
  Func any_;
};

class FloatPool : public Generator<FloatPool> {
 public:
  GeneratorParam<bool> average{"average", false};
  GeneratorParam<Type> accumulator{"accumulator", Float(32)};
  FloatPoolParameters parameters;

  Input<Buffer<float, 5>> x{"x"};
  // Each has the taps, the stride, the padding before, and both ends of the counted cells.
  Input<int32_t[5]> across{"across"};  // NOLINT(*-c-arrays)
  Input<int32_t[5]> down{"down"};      // NOLINT(*-c-arrays)
  Output<Buffer<float, 5>> out{"out"};

  void generate() {
    const auto axis = [&](int dimension, const auto& fields) {
      return CountedAxis<Expr>{
          {x.dim(dimension).extent(), /*positions=*/0, fields[0], fields[1], 1, fields[2]},
          {fields[3], fields[4] - fields[3]}};
    };
    stages_ = float_pool(x, axis(2, across), axis(3, down), average, accumulator);
    out = stages_.result;
    start_at_zero(x, out);
  }

  void schedule() { schedule_cpu(stages_, parameters, get_target()); }

 private:
  FloatPoolStages stages_;
};

/// For rows of at most narrow_softmax_columns.
class Softmax : public Generator<Softmax> {
 public:
  TaskParameters parameters;

  Input<Buffer<float, 2>> x{"x"};
  Input<bool> logarithm{"logarithm"};
  Output<Buffer<float, 2>> out{"out"};

  void generate() {
    stages_ = narrow_softmax(x, x.width(), x.height(), logarithm);
    out = stages_.result;
    start_at_zero(x, out);
    out.dim(0).set_extent(x.width());
  }

  void schedule() { schedule_cpu(stages_, x.width(), logarithm, parameters); }

 private:
  NarrowSoftmaxStages stages_;
};

/// For at most softmax_block_rows rows that are not narrow.
class SoftmaxPowers : public Generator<SoftmaxPowers> {
 public:
  Input<Buffer<float, 2>> x{"x"};
  Output<Buffer<float, 1>> peak{"peak"};
  Output<Buffer<float, 2>> powers{"powers"};
  Output<Buffer<float, 1>> total{"total"};

  void generate() {
    stages_ = softmax_powers(x, x.width());
    peak = stages_.peak;
    powers = stages_.powers;
    total = stages_.total;
    start_at_zero(x, peak, powers, total);
  }

  void schedule() { schedule_cpu(stages_, get_target()); }

 private:
  SoftmaxPowerStages stages_;
};

/// Takes what SoftmaxPowers gave, with the powers in `out`.
class SoftmaxFinish : public Generator<SoftmaxFinish> {
 public:
  Input<Buffer<float, 2>> x{"x"};
  Input<Buffer<float, 1>> peak{"peak"};
  Input<Buffer<float, 1>> total{"total"};
  Input<bool> logarithm{"logarithm"};
  Output<Buffer<float, 2>> out{"out"};

  void generate() {
    stages_ = softmax_finish(x, peak, total, x.width(), x.height(), logarithm);
    out = stages_.result;
    start_at_zero(x, peak, total, out);
  }

  void schedule() { schedule_cpu(stages_, logarithm); }

 private:
  SoftmaxFinishStages stages_;
};

}  // namespace
}  // namespace sylvite

HALIDE_REGISTER_GENERATOR(sylvite::FloatConv, float_conv)
HALIDE_REGISTER_GENERATOR(sylvite::PixelConv, pixel_conv)
HALIDE_REGISTER_GENERATOR(sylvite::Survey, survey)
HALIDE_REGISTER_GENERATOR(sylvite::PairPixels, pair_pixels)
HALIDE_REGISTER_GENERATOR(sylvite::BytesToFloats, bytes_to_floats)
HALIDE_REGISTER_GENERATOR(sylvite::Pointwise, pointwise)
HALIDE_REGISTER_GENERATOR(sylvite::ThresholdBits, threshold_bits)
HALIDE_REGISTER_GENERATOR(sylvite::PoolPlanes, pool_planes)
HALIDE_REGISTER_GENERATOR(sylvite::FloatPool, float_pool)
HALIDE_REGISTER_GENERATOR(sylvite::Softmax, softmax)
HALIDE_REGISTER_GENERATOR(sylvite::SoftmaxPowers, softmax_powers)
HALIDE_REGISTER_GENERATOR(sylvite::SoftmaxFinish, softmax_finish)
