// Quantized pooling: the maximum or the sum of each window, and its exact requantization.
//
// The input lists the cells of every window: x(lane, tap_x, tap_y, column, row, image). The wrapper
// cuts the output into regions whose windows have one size, so padding never reaches a kernel.
#pragma once

#include <Halide.h>

#include <cstdint>

#include "generators/common.h"
#include "generators/pool_layout.h"

namespace sylvite {

enum class Reduction : uint8_t { max, sum };

/// round((total - bias) * numerator / denominator), with ties to even, in lanes of 16 or 32 bits.
/// wrappers/pool_rounding.h chooses the constants, and shows that they fit the lanes.
struct Requantizer {
  Halide::Expr bias, numerator, denominator;
  Halide::Expr limit;             ///< A sum past this saturates the output.
  Halide::Expr gain, multiplier;  ///< Their product is about 2^bits * numerator / denominator.

  [[nodiscard]] Halide::Expr operator()(const Halide::Expr& total, int bits) const {
    using namespace Halide;
    const auto as_signed = [&](const Expr& value) { return cast(Int(bits), value); };
    const auto wrapping = [&](const Expr& value) { return cast(UInt(bits), value); };

    // The limit only keeps sum * gain from overflowing, so a gain of 1 needs none.
    const Expr least = select(gain == 1, Int(bits).min(), as_signed(-limit));
    const Expr most = select(gain == 1, Int(bits).max(), as_signed(limit));
    const Expr sum = clamp(as_signed(wrapping(total) - wrapping(bias)), least, most);

    // The estimate is the floor of a value within 1/2 of the quotient, so the result is either it
    // or the next integer. The remainder decides. It is small, so its products may wrap.
    const Expr estimate = mul_shift_right(sum * as_signed(gain), as_signed(multiplier), bits);
    const Expr remainder =
        as_signed(wrapping(sum) * wrapping(numerator) - wrapping(estimate) * wrapping(denominator));
    const Expr ties_go_up = estimate & as_signed(1 - denominator % 2);
    return select(remainder + ties_go_up > as_signed(denominator / 2), estimate + 1, estimate);
  }
};

struct WindowStages {
  Halide::Var lane{"lane"}, column{"column"}, row{"row"}, image{"image"}, part{"part"};
  Halide::RDom taps;
  Halide::Func parts{"parts"};    ///< Where it is defined, it reduces the taps and `totals` it.
  Halide::Func totals{"totals"};  ///< (lane, column, row, image)
};

inline Halide::Expr combine(Reduction reduction, const Halide::Expr& total,
                            const Halide::Expr& value) {
  const Halide::Expr widened = Halide::cast(total.type(), value);
  return reduction == Reduction::max ? Halide::max(total, widened) : total + widened;
}

/// Reduces each window of `codes`, which is `width` by `height` taps, to the unsigned `type`.
inline WindowStages reduce_windows(const Halide::Func& codes, const Halide::Expr& width,
                                   const Halide::Expr& height, Reduction reduction,
                                   Halide::Type type) {
  using namespace Halide;
  WindowStages s;
  const auto cell = [&](const Expr& tap_x, const Expr& tap_y) {
    return codes(s.lane, tap_x, tap_y, s.column, s.row, s.image);
  };
  FuncRef total = s.totals(s.lane, s.column, s.row, s.image);
  total = cast(type, 0);
  if (type.bits() <= 2 * codes.type().bits()) {
    s.taps = RDom(0, width, 0, height, "taps");
    total = combine(reduction, total, cell(s.taps.x, s.taps.y));
    return s;
  }

  // Bytes are first added in 16 bits, which have twice the lanes of 32.
  const Var tap_y{"tap_y"};
  s.taps = RDom(0, max_16_bit_terms, "taps");
  s.taps.where(s.taps < width - s.part * max_16_bit_terms);
  const Expr tap_x = unsafe_promise_clamped(s.part * max_16_bit_terms + s.taps, 0, width - 1);
  s.parts(s.lane, s.part, tap_y, s.column, s.row, s.image) += cast<uint16_t>(cell(tap_x, tap_y));
  const RDom parts(0, ceil_div(width, max_16_bit_terms), 0, height, "part");
  total = combine(reduction, total, s.parts(s.lane, parts.x, parts.y, s.column, s.row, s.image));
  return s;
}

/// The same for bytes whose taps along x are adjacent, at least long_run_taps of them, and come
/// first: codes(tap_x, lane, tap_y, ...). Each step reads long_run_taps and folds them into parts.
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
  return s;
}

}  // namespace sylvite
