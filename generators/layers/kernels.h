// The layers of a binary network that are not binary. Every float step is rounded, in a fixed order
// and never fused, because the next threshold would turn a last bit into a different prediction.
#pragma once

#include <Halide.h>

#include <cstdint>
#include <utility>

#include "generators/bit_layout.h"
#include "generators/common.h"
#include "generators/layers/layout.h"
#include "generators/output_step/formula.h"
#include "generators/side_by_side.h"

namespace sylvite {

/// A bit for each lane of two vectors. Stated so, it compiles to a compare and a mask move.
inline Halide::Expr bits_above(const Halide::Expr& values, const Halide::Expr& levels) {
  using namespace Halide;
  const Expr above = strict_float(values > levels);
  return reinterpret(UInt(above.type().lanes()), above);
}

/// Position `i` of the eight from `first`, which is at most `count` - 8. If `count` is below 8, the
/// positions before 0 repeat that one.
inline Halide::Expr one_of_eight(const Halide::Expr& first, const Halide::Expr& i,
                                 const Halide::Expr& count) {
  using namespace Halide;
  return unsafe_promise_clamped(select(count >= 8, first + i, max(first + i, 0)), 0, count - 1);
}

/// Word `word` of the bits x(c, row) > levels(c), for c below `count`. Spare bits are 0.
inline Halide::Expr threshold_word(const Halide::Func& x, const Halide::Func& levels,
                                   const Halide::Expr& count, const Halide::Expr& word,
                                   const Halide::Expr& row) {
  using namespace Halide;
  Expr bits = cast<uint32_t>(0);
  for (int octet = 0; octet < word_bytes; ++octet) {
    // A partial octet reads the last 8 elements, and shifts out those that it does not own.
    const Expr start = word * word_bits + 8 * octet;
    const Expr first = min(likely(start), count - 8);
    const auto position = [&](int i) { return one_of_eight(first, i, count); };
    const Expr above = bits_above(side_by_side(8, [&](int i) { return x(position(i), row); }),
                                  side_by_side(8, [&](int i) { return levels(position(i)); }));
    const Expr overhang = cast<uint32_t>(min(start - first, 8));
    bits = bits | ((cast<uint32_t>(above) >> overhang) << (8 * octet));
  }
  const auto channel = [&](int i) {
    return unsafe_promise_clamped(word * word_bits + i, 0, count - 1);
  };
  return select(count % word_bits == 0,
                bits_above(side_by_side(word_bits, [&](int i) { return x(channel(i), row); }),
                           side_by_side(word_bits, [&](int i) { return levels(channel(i)); })),
                bits);
}

/// The two tables that stand in for a matrix of patches: tap k of a row's window is at
/// row_offsets(row) + depth_offsets(k). Both axes of `image` have stride 1. Apart, the offsets need
/// no 32-bit addition in the inner loop.
struct Patches {
  Patches(Halide::ImageParam elements, Halide::ImageParam rows, Halide::ImageParam depths)
      : image(std::move(elements)), row_offsets(std::move(rows)), depth_offsets(std::move(depths)) {
    start_at_zero(image, row_offsets, depth_offsets);
    image.dim(1).set_stride(1);
  }

  [[nodiscard]] Halide::Expr tap(const Halide::Expr& step, const Halide::Expr& row,
                                 const Halide::Expr& further = 0, int unit = 1) const {
    using namespace Halide;
    // An edge tile repeats the last row in place of those that are missing.
    const Expr row_offset = row_offsets(min(likely(row), row_offsets.width() - 1));
    const Expr depth_offset = depth_offsets(step) * unit + further;
    return image(unsafe_promise_clamped(depth_offset, 0, image.width() - 1),
                 unsafe_promise_clamped(row_offset, 0, image.height() - 1));
  }

  Halide::ImageParam image, row_offsets, depth_offsets;
};

/// A convolution as a matrix product, whose rows are the output's pixels.
struct FilterStages {
  Halide::Var filter{"filter"}, row{"row"}, step{"step"}, group{"group"};
  Halide::Var run{"run"};
  Halide::RDom depth, pair;
  int group_filters = 0;                ///< Those in each element of a thresholded output.
  Halide::Func pair_sums{"pair_sums"};  ///< (filter, row, step), only with byte pairs.
  Halide::Func run_sums{"run_sums"};    ///< (filter, row, run), only with floats.
  Halide::Func totals{"totals"};        ///< (filter, row), the sums of the runs.
  Halide::Func sums{"sums"};            ///< (filter, row)
};

/// Sums of `count` products(filter, row, step). A long sum would drift in floats, so it is cut into
/// runs, which are added in double. A run of 64 is within about a part in a million, is exact for
/// 16-bit pixels times signs, and takes ten times as long as widening its result.
inline void sum_floats(FilterStages& s, const Halide::Func& products, const Halide::Expr& count) {
  using namespace Halide;
  constexpr int run_length = 64;
  const Var filter = s.filter, row = s.row, run = s.run;
  const auto product = [&](const Expr& step) {
    return products(filter, row, unsafe_promise_clamped(step, 0, count - 1));
  };

  RDom in_run(0, run_length, "in_run");
  in_run.where(run * run_length + in_run < count);
  s.run_sums(filter, row, run) = 0.0F;
  s.run_sums(filter, row, run) =
      strict_float(s.run_sums(filter, row, run) + product(run * run_length + in_run));
  const RDom runs(0, ceil_div(count, run_length), "runs");
  s.totals(filter, row) = Expr(0.0);
  s.totals(filter, row) =
      strict_float(s.totals(filter, row) + cast<double>(s.run_sums(filter, row, runs)));

  // One of these two updates has no steps. Unlike specializations, they share the code after them.
  const Expr is_long = count > longest_float_sum;
  s.depth = RDom(0, select(is_long, 0, count), "depth");
  const RDom once(0, select(is_long, 1, 0), "once");
  s.sums(filter, row) = 0.0F;
  s.sums(filter, row) = strict_float(s.sums(filter, row) + product(s.depth));
  s.sums(filter, row) =
      select(once == 0, strict_float(cast<float>(s.totals(filter, row))), s.sums(filter, row));
}

/// A float convolution. `weights` is (filter of the panel, step, panel). If it is `depthwise`, each
/// filter reads its own channel.
inline void sum_products(FilterStages& s, const Patches& patches, Halide::ImageParam weights,
                         bool depthwise) {
  using namespace Halide;
  constexpr int panel = filter_panel_bytes / sizeof(float);
  start_at_zero(weights);
  weights.dim(0).set_extent(panel).dim(1).set_stride(panel);
  Func products{"products"};
  products(s.filter, s.row, s.step) =
      strict_float(patches.tap(s.step, s.row, depthwise ? Expr(s.filter) : 0) *
                   weights(s.filter % panel, s.step, s.filter / panel));
  sum_floats(s, products, patches.depth_offsets.width());
}

/// Sums of uint8 taps(byte, row, step) times int8 weights(half, filter, step), modulo 2^16. The
/// wrapper chooses `start` so that the true sums fit. With `byte_pairs`, the two products of a step
/// are stated as x86's instruction computes them; weights are too small for that to saturate.
inline void sum_pixels(FilterStages& s, const Halide::Func& taps, const Halide::Func& weights,
                       const Halide::Expr& start, bool byte_pairs) {
  using namespace Halide;
  Expr both;
  if (byte_pairs) {
    s.pair = RDom(0, 2, "pair");
    const Expr tap = taps((2 * s.filter + s.pair) % pixel_pair_bytes, s.row, s.step);
    s.pair_sums(s.filter, s.row, s.step) = cast<int16_t>(0);
    s.pair_sums(s.filter, s.row, s.step) = saturating_add(
        s.pair_sums(s.filter, s.row, s.step), widening_mul(tap, weights(s.pair, s.filter, s.step)));
    both = s.pair_sums(s.filter, s.row, s.depth);
  } else {
    // A pair is first + 256 * second. SSE2 broadcasts 16 bits far faster than it does a byte.
    const Expr pair = concat_bits({taps(0, s.row, s.depth), taps(1, s.row, s.depth)});
    const auto weight = [&](int half) { return cast<uint16_t>(weights(half, s.filter, s.depth)); };
    both = cast<int16_t>(pair * weight(0) + (pair >> 8) * (weight(1) - (weight(0) << 8)));
  }
  s.sums(s.filter, s.row) = start;
  s.sums(s.filter, s.row) += both;
}

/// Group `group` of the bits sums(filter, row) > levels(filter), which has `width` of them.
inline Halide::Expr threshold_group(FilterStages& s, const Halide::Func& levels, int width) {
  s.group_filters = width;
  const auto part = [&](int start, int count) {
    const Halide::Expr first = s.group * width + start;
    return bits_above(side_by_side(count, [&](int i) { return s.sums(first + i, s.row); }),
                      side_by_side(count, [&](int i) { return levels(first + i); }));
  };
  // AVX-512 would build a mask of 24 lanes bit by bit.
  return width == 24 ? Halide::cast<uint32_t>(part(16, 8)) << 16 | part(0, 16) : part(0, width);
}

/// (word, image): the OR of the first `count` planes(word, plane, image).
inline Halide::Func any_of_planes(const Halide::Func& planes, const Halide::Expr& count) {
  using namespace Halide;
  const Var word{"word"}, image{"image"};
  const RDom plane(0, count, "plane");
  Func any{"any"};
  any(word, image) = cast<uint32_t>(0);
  any(word, image) = any(word, image) | planes(word, plane, image);
  return any;
}

/// Adding this to a float below 2^22 in size leaves the nearest integer in the low bits.
inline constexpr float integer_shifter = 0x1.8p23F;

/// The nearest integer, modulo 2^32. Unlike a cast, this gives some number for every float.
inline Halide::Expr nearest_integer(const Halide::Expr& x) {
  using namespace Halide;
  return reinterpret<uint32_t>(strict_float(x + integer_shifter)) -
         reinterpret<uint32_t>(Expr(integer_shifter));
}

/// The value of x if it is a small integer, and otherwise a number that is no uint8 and no int8.
inline Halide::Expr integer_or_misfit(const Halide::Expr& x) {
  using namespace Halide;
  const Expr is_whole = strict_float((x + integer_shifter) - integer_shifter == x);
  return select(is_whole, nearest_integer(x), cast<uint32_t>(256));
}

/// Has an exponent bit set just if x is a NaN or an infinity: x - x is then a NaN, and otherwise 0.
inline Halide::Expr unless_finite(const Halide::Expr& x) {
  return Halide::reinterpret<uint32_t>(Halide::strict_float(x - x));
}

/// Two floats that are bytes once `zero_point` is added, laid out as pixel_pair_bytes describes.
inline Halide::Expr pixel_pair(const Halide::Expr& first, const Halide::Expr& second,
                               const Halide::Expr& zero_point) {
  const Halide::Expr pair =
      (nearest_integer(first) + zero_point) | ((nearest_integer(second) + zero_point) << 8);
  return pair | (pair << 16);
}

/// A step of `pointwise` that applies only if `wanted`.
struct OptionalOperand {
  Halide::Expr wanted, value;
};

inline Halide::Expr pointwise(const Halide::Expr& x, const OptionalOperand& factor,
                              const Halide::Expr& is_division, const OptionalOperand& bias,
                              const OptionalOperand& residual, const OptionalOperand& slope,
                              const Halide::Expr& lowest, const Halide::Expr& highest) {
  using namespace Halide;
  using enum Arithmetic;
  const auto unless_absent = [](Arithmetic step, const Expr& t, const OptionalOperand& operand) {
    return select(operand.wanted, rounded_step(step, t, operand.value), t);
  };
  Expr t = select(is_division, unless_absent(divide, x, factor), unless_absent(scale, x, factor));
  t = unless_absent(offset, unless_absent(offset, t, bias), residual);
  return rounded_step(at_most, rounded_step(at_least, unless_absent(prelu, t, slope), lowest),
                      highest);
}

}  // namespace sylvite
