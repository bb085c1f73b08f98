// formula.h for a region whose windows all have the same number of taps in the image. One divisor
// then serves every output, so sums and rounding fit narrow lanes.
//
// The input lists the cells of every window: x(lane, tap_x, tap_y, column, row, image). The plan
// puts the window's stride into that buffer's strides, and leaves the padding out.
#pragma once

#include <Halide.h>

#include <cstdint>
#include <vector>

#include "generators/common.h"
#include "generators/pool/formula.h"
#include "generators/pool/layout.h"
#include "generators/pool/quotient.h"

namespace sylvite {

/// What a lane of a vector holds while a window is reduced.
enum class LaneForm : uint8_t { one_output, two_outputs, tap };

/// round((total - bias) * numerator / denominator), with ties to even, in lanes of 16 or 32 bits.
/// schedules/pool/plan/requantizer.h chooses the constants, and shows that they fit the lanes.
struct Requantizer {
  Halide::Expr bias, numerator, denominator;
  Halide::Expr limit;             ///< A sum past this saturates the output.
  Halide::Expr gain, multiplier;  ///< Their product is about 2^bits * numerator / denominator.
  int bits;
  Reduction reduction;

  /// The limit only keeps sum * gain from overflowing, which a small gain cannot make it do.
  [[nodiscard]] Halide::Expr needs_no_limit() const {
    return reduction == Reduction::max ? gain <= INT16_MAX / UINT8_MAX : gain == 1;
  }

  [[nodiscard]] Halide::Expr operator()(const Halide::Expr& total) const {
    using namespace Halide;
    const auto as_signed = [&](const Expr& value) { return cast(Int(bits), value); };
    const auto wrapping = [&](const Expr& value) { return cast(UInt(bits), value); };

    const Expr least = select(needs_no_limit(), Int(bits).min(), as_signed(-limit));
    const Expr most = select(needs_no_limit(), Int(bits).max(), as_signed(limit));
    const Expr sum = clamp(as_signed(wrapping(total) - wrapping(bias)), least, most);
    const Expr estimate = mul_shift_right(sum * as_signed(gain), as_signed(multiplier), bits);
    return corrected(estimate, sum, numerator, denominator, Int(bits));
  }
};

/// round(sum / 4) or round(sum / 9), for a window of 2x2 or 3x3 whose scale does not change.
inline Halide::Expr mean_of_square(const Halide::Expr& sum, int size) {
  // A ninth is at least 1/18 from a tie, and 3641 / 2^15 moves it by less than 1/100.
  return size == 3 ? Halide::rounding_mul_shift_right(sum, Halide::cast<int16_t>(3641), 15)
                   : (sum + 1 + ((sum >> 2) & 1)) >> 2;
}

struct WindowStages {
  Halide::Var lane{"lane"}, column{"column"}, row{"row"}, image{"image"}, part{"part"};
  Halide::RDom taps;
  Halide::Func parts{"parts"};    ///< Partial totals, in the kernels that reduce in two steps.
  Halide::Func totals{"totals"};  ///< (lane, column, row, image)
  /// The maximum or the sum of the window at (lane, column, row, image); two if a lane is a pair.
  std::vector<Halide::Expr> results;
  Halide::Func pairs{"pairs"};  ///< The two outputs of a lane that is a pair.
  Halide::Func bytes{"bytes"};  ///< Pairs of codes, read one at a time.
};

/// Reduces each window of `codes`, which is `width` by `height` taps, to the unsigned `type`.
inline WindowStages reduce_windows(const Halide::Func& codes, const Halide::Expr& width,
                                   const Halide::Expr& height, Reduction reduction,
                                   Halide::Type type) {
  using namespace Halide;
  WindowStages s;
  s.taps = RDom(0, width, 0, height, "taps");
  FuncRef total = s.totals(s.lane, s.column, s.row, s.image);
  total = cast(type, 0);
  total = combine(reduction, total, codes(s.lane, s.taps.x, s.taps.y, s.column, s.row, s.image));
  s.results = {total};
  return s;
}

/// The sums of two neighbouring lanes, whose codes are the bytes of one 16-bit word.
/// Adding the words and their upper bytes gives both sums, with no shuffle to widen the codes.
inline WindowStages sum_pairs(const Halide::Func& words, const Halide::Expr& width,
                              const Halide::Expr& height, Halide::Type type) {
  using namespace Halide;
  WindowStages s;
  const auto add_words = [&](FuncRef sums, const Expr& tap_x, const Expr& tap_y) {
    const Expr word = words(s.lane, tap_x, tap_y, s.column, s.row, s.image);
    sums += Tuple(word, word >> 8);
  };
  const auto separate = [](const FuncRef& sums) {
    return std::vector<Expr>{sums[0] - (sums[1] << 8), sums[1]};
  };
  FuncRef totals = s.totals(s.lane, s.column, s.row, s.image);
  if (type == UInt(16)) {
    s.taps = RDom(0, width, 0, height, "taps");
    add_words(totals, s.taps.x, s.taps.y);
    s.results = separate(totals);
    return s;
  }

  // A row of taps is added in parts that 16 bits can hold.
  const Var tap_y{"tap_y"};
  s.taps = RDom(0, max_16_bit_terms, "taps");
  s.taps.where(s.taps < width - s.part * max_16_bit_terms);
  add_words(s.parts(s.lane, s.part, tap_y, s.column, s.row, s.image),
            unsafe_promise_clamped(s.part * max_16_bit_terms + s.taps, 0, width - 1), tap_y);
  const RDom parts(0, ceil_div(width, max_16_bit_terms), 0, height, "part");
  const auto sums = separate(s.parts(s.lane, parts.x, parts.y, s.column, s.row, s.image));
  totals += Tuple(cast(type, sums[0]), cast(type, sums[1]));
  s.results = {totals[0], totals[1]};
  return s;
}

/// As reduce_windows, for bytes whose taps along x are adjacent, at least long_run_taps of them,
/// and come first: codes(tap_x, lane, tap_y, ...). Each step reads long_run_taps and folds them
/// into parts.
inline WindowStages reduce_long_runs(const Halide::Func& codes, const Halide::Expr& width,
                                     const Halide::Expr& height, Reduction reduction) {
  using namespace Halide;
  WindowStages s;
  const bool is_sum = reduction == Reduction::sum;
  const int part_taps = is_sum ? 8 : 1;
  FuncRef part = s.parts(s.part, s.lane, s.column, s.row, s.image);
  part = cast(is_sum ? UInt(64) : UInt(8), 0);
  const auto fold = [&](const Expr& code) {
    // Stated as a distance from zero, a sum of eight bytes is one instruction on x86.
    part = combine(reduction, part, is_sum ? absd(code, cast<uint8_t>(0)) : code);
  };
  const auto cell = [&](const Expr& tap_x, const Expr& tap_y) {
    return codes(tap_x, s.lane, tap_y, s.column, s.row, s.image);
  };

  const Expr whole_steps = (width - 1) / long_run_taps;
  s.taps = RDom(0, part_taps, 0, whole_steps, 0, height, "taps");
  fold(cell(s.taps.y * long_run_taps + s.part * part_taps + s.taps.x, s.taps.z));

  // The last step ends with the run, and drops the taps that the one before it has read.
  const RDom last(0, part_taps, 0, height, "last");
  const Expr tap = s.part * part_taps + last.x;
  const Expr repeated = (whole_steps + 1) * long_run_taps - width;
  fold(select(cast<int8_t>(tap) < cast<int8_t>(repeated), cast<uint8_t>(0),
              cell(width - long_run_taps + tap, last.y)));

  const RDom parts(0, long_run_taps / part_taps, "part");
  FuncRef total = s.totals(s.lane, s.column, s.row, s.image);
  total = cast(is_sum ? UInt(32) : UInt(8), 0);
  total = combine(reduction, total, s.parts(parts, s.lane, s.column, s.row, s.image));
  s.results = {total};
  return s;
}

/// The step from a total to an output. Its codes are unsigned until the last flip.
struct OutputStep {
  Requantizer requantize;  ///< Not used if it has no bits.
  Halide::Expr zero, lowest, highest, flip;

  [[nodiscard]] Halide::Expr unclamped(const Halide::Expr& total) const {
    return Halide::saturating_cast<int16_t>(requantize(total) + zero);
  }
};

/// The output code at the variables of `s`. `square` is 0, or the size for mean_of_square.
inline Halide::Expr output_code(WindowStages& s, const OutputStep& step, int square) {
  using namespace Halide;
  const auto clamped = [&](const Expr& code) { return clamp(code, step.lowest, step.highest); };
  if (s.results.size() == 1) {
    const Expr& total = s.results[0];
    const bool requantizes = step.requantize.bits != 0;
    return clamped(requantizes ? saturating_cast<uint8_t>(step.unclamped(total)) : total) ^
           step.flip;
  }

  const auto join = [](const Expr& even, const Expr& odd) {
    return cast<uint16_t>(even) + (cast<uint16_t>(odd) << 8);
  };
  FuncRef pair = s.pairs(s.lane, s.column, s.row, s.image);
  if (square == 0) {
    pair = join(clamped(step.unclamped(s.results[0])), clamped(step.unclamped(s.results[1])));
  } else {
    // Such a mean is a code, so it needs no saturation and can be clamped later, as a byte.
    const auto mean = [&](const Expr& total) {
      return mean_of_square(cast<int16_t>(total - cast<uint16_t>(step.requantize.bias)), square);
    };
    pair = join(mean(s.results[0]), mean(s.results[1])) + join(step.zero, step.zero);
  }
  FuncRef code = s.bytes(s.lane, s.column, s.row, s.image);
  code = extract_bits<uint8_t>(s.pairs(s.lane / 2, s.column, s.row, s.image), 8 * (s.lane % 2));
  return (square == 0 ? Expr(code) : clamped(code)) ^ step.flip;
}

/// The sum itself, of at most max_16_bit_terms codes, at the variables of `s`.
inline Halide::Expr output_total(WindowStages& s) {
  if (s.results.size() == 1) {
    return Halide::cast<uint16_t>(s.results[0]);
  }
  s.pairs(s.lane, s.column, s.row, s.image) = Halide::Tuple(s.results);
  const Halide::FuncRef pair = s.pairs(s.lane / 2, s.column, s.row, s.image);
  return Halide::mux(s.lane % 2, {pair[0], pair[1]});
}

}  // namespace sylvite
