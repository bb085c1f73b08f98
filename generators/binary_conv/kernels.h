// The formula in steps that each take one tile on the CPU: the counts of a depthwise part, and the
// way from any counts to dot products and bits. Other parts count with mismatch_count.h.
#pragma once

#include <Halide.h>

#include <cstdint>

#include "generators/binary_conv/layout.h"
#include "generators/side_by_side.h"

namespace sylvite {

/// The bit of its byte that holds each channel of a word.
inline Halide::Func channel_masks() {
  const Halide::Var channel{"channel"};
  Halide::Func masks{"masks"};
  masks(channel) = Halide::cast<uint8_t>(1 << channel % 8);
  return masks;
}

struct DepthwiseStages {
  Halide::Var channel{"channel"}, m{"m"}, tap{"tap"};
  Halide::RDom taps;
  Halide::Func masks = channel_masks();
  Halide::Func weights{"weights"};  ///< (channel, tap): all ones for +1, and 0 for -1.
  Halide::Func start{"start"};      ///< (channel)
  Halide::Func counts{"counts"};    ///< (channel, m), in a byte.
};

/// The taps less the dot product, for channels that each have a filter of their own. That is twice
/// the mismatches, where padding of 0 is half of one. `sign(channel, tap, m)` is a byte of -1, 0 or
/// 1, and `filters` is (byte, tap).
///
/// With w as in `weights`, a tap adds 1 - sign * weight = (sign ^ w) + (1 - w), of which only the
/// first term depends on the image.
template <class Sign>
DepthwiseStages count_depthwise(const Sign& sign, const Halide::Func& filters,
                                const Halide::Expr& taps) {
  using namespace Halide;
  DepthwiseStages s;
  s.weights(s.channel, s.tap) = cast<uint8_t>(
      select((filters(s.channel / 8, s.tap) & s.masks(s.channel)) == 0, 0, UINT8_MAX));
  s.taps = RDom(0, taps, "taps");
  s.start(s.channel) += 1 - s.weights(s.channel, s.taps);
  s.counts(s.channel, s.m) = s.start(s.channel);
  s.counts(s.channel, s.m) +=
      cast<uint8_t>(sign(s.channel, s.taps, s.m)) ^ s.weights(s.channel, s.taps);
  return s;
}

struct ConvStages {
  Halide::Var n{"n"}, m{"m"};
  Halide::RDom part, border, cell;
  Halide::Func dots{"dots"};      ///< (n, m), for filter n and patch m.
  Halide::Func pooled{"pooled"};  ///< (n, pixel); defined only for thresholded outputs.
};

/// Defines `dots` from counts(n, m, part). The parts add up to the mismatches among `depth` bits,
/// or if `twice` to twice as many.
inline void define_dots(ConvStages& s, const Halide::Func& counts, const Halide::Expr& parts,
                        const Halide::Expr& depth, const Halide::Expr& twice) {
  using namespace Halide;
  const auto term = [&](const Expr& part) {
    return cast<int32_t>(counts(s.n, s.m, part)) << cast<uint32_t>(!twice);
  };
  s.dots(s.n, s.m) = depth - term(0);
  s.part = RDom(1, parts - 1, "part");
  s.dots(s.n, s.m) -= term(s.part);
}

/// Turns padding of -1 into padding of 0, by adding the weights that lie on it: those of the whole
/// window, which the last entry of `tap_sums` holds, less those of the rectangle in the image.
/// There is nothing to correct if the only entry is the empty sum.
inline void correct_padding(ConvStages& s, const Halide::Func& tap_sums,
                            const Halide::Expr& last_entry, const Halide::Func& corners) {
  using namespace Halide;
  s.border = RDom(0, 1, "border");
  s.border.where(last_entry > 0 && corners(s.border, s.m) != no_corner);
  const auto sum = [&](int corner) {
    return tap_sums(s.n, unsafe_promise_clamped(corners(s.border + corner, s.m), 0, last_entry));
  };
  s.dots(s.n, s.m) += tap_sums(s.n, last_entry) - (sum(0) - sum(1) - sum(2) + sum(3));
}

/// Defines `pooled`. The patches of a pooling window are consecutive.
inline void define_pooled(ConvStages& s, const Halide::Expr& cells) {
  using namespace Halide;
  s.cell = RDom(0, cells, "cell");
  s.pooled(s.n, s.m) = INT32_MIN;
  s.pooled(s.n, s.m) = max(s.pooled(s.n, s.m), s.dots(s.n, s.m * cells + s.cell));
}

/// Bit i tells whether dot(32 * word + i) is above that filter's threshold.
template <class Dot, class Threshold>
Halide::Expr threshold_word(const Halide::Expr& word, const Dot& dot, const Threshold& threshold) {
  return Halide::reinterpret<uint32_t>(
      side_by_side(word_bits, [&](int i) { return dot(word * word_bits + i); }) >
      side_by_side(word_bits, [&](int i) { return threshold(word * word_bits + i); }));
}

}  // namespace sylvite
