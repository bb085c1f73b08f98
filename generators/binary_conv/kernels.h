// The steps that a binary convolution adds to the mismatch count.
#pragma once

#include <Halide.h>

#include <array>
#include <cstdint>
#include <vector>

#include "generators/binary_conv/layout.h"
#include "generators/binary_gemm/kernels.h"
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
  Halide::RDom layer, border, cell;
  Halide::Func dots{"dots"};      ///< (n, m), for filter n and patch m.
  Halide::Func pooled{"pooled"};  ///< (n, pixel); defined only for thresholded outputs.
};

/// Defines `dots` from counts(n, m, layer), which add up to the mismatches, or if `twice` to twice
/// the mismatches and the bits of the patch that are not the filter's.
inline void define_dots(ConvStages& s, const Halide::Func& counts, const Halide::Expr& layers,
                        const Halide::Expr& depth, const Halide::Expr& twice) {
  using namespace Halide;
  const auto term = [&](const Expr& layer) {
    return cast<int32_t>(counts(s.n, s.m, layer)) << cast<uint32_t>(!twice);
  };
  s.dots(s.n, s.m) = depth - term(0);
  s.layer = RDom(1, layers - 1, "layer");
  s.dots(s.n, s.m) -= term(s.layer);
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

/// (dot * scale) + bias, and then the residual if there is one, each step rounded to float32.
inline Halide::Expr scaled_with_residual(const Halide::Expr& dot, const Halide::Expr& scale,
                                         const Halide::Expr& bias, const Halide::Expr& has_residual,
                                         const Halide::Expr& residual) {
  using namespace Halide;
  const Expr value = strict_float(unfused(cast<float>(dot) * scale) + bias);
  return select(has_residual, strict_float(value + residual), value);
}

/// Bit i tells whether dot(32 * word + i) is above that filter's threshold.
template <class Dot, class Threshold>
Halide::Expr threshold_word(const Halide::Expr& word, const Dot& dot, const Threshold& threshold) {
  return Halide::reinterpret<uint32_t>(
      side_by_side(word_bits, [&](int i) { return dot(word * word_bits + i); }) >
      side_by_side(word_bits, [&](int i) { return threshold(word * word_bits + i); }));
}

/// One axis of a pooling window. Padding never wins, so a tap on it reads a cell of the window that
/// is in the image.
struct PoolAxis {
  Halide::Expr size, stride, before, image;

  [[nodiscard]] Halide::Expr taps() const { return Halide::min(size, image); }

  [[nodiscard]] Halide::Expr cell(const Halide::Expr& position, const Halide::Expr& tap) const {
    using namespace Halide;
    const Expr start = position * stride - before, first = max(start, 0);
    const Expr last = min(start + size, image) - 1;
    return unsafe_promise_clamped(first + min(tap, last - first), 0, image - 1);
  }
};

struct BitPoolStages {
  Halide::RDom tap;
  Halide::Func any{"any"};
  Halide::Func pooled{"pooled"};
};

/// The OR of a window's bits, or the AND where `flip` is set, which is ~OR(~bit). The stages are
/// functions of `at`, and so are `flip` and the output's `place`, which is (word, x, y, n).
inline BitPoolStages pool_bits(const Halide::ImageParam& image, const Halide::Expr& flip,
                               const PoolAxis& across, const PoolAxis& down,
                               const std::vector<Halide::Var>& at,
                               const std::array<Halide::Expr, 4>& place) {
  using namespace Halide;
  BitPoolStages s;
  const auto& [word, x, y, n] = place;
  s.tap = RDom(0, across.taps(), 0, down.taps(), "tap");
  s.any(at) = cast<uint32_t>(0);
  s.any(at) = s.any(at) | (image(word, across.cell(x, s.tap.x), down.cell(y, s.tap.y), n) ^ flip);
  s.pooled(at) = s.any(at) ^ flip;
  return s;
}

}  // namespace sylvite
