// What binary_conv2d and max_pool_bits compute. Images are (word, x, y, n), and channel c of a
// pixel is bit c % 32 of word c / 32.
#pragma once

#include <Halide.h>

#include <array>
#include <cstdint>
#include <vector>

#include "generators/binary_gemm/formula.h"
#include "generators/bit_layout.h"
#include "generators/common.h"
#include "generators/window_axis.h"

namespace sylvite {

/// The 32 bits that start at bit `first` of the string whose words are `word(index)`.
template <class Word>
Halide::Expr word_at(const Word& word, const Halide::Expr& first) {
  using namespace Halide;
  const Expr low = cast<uint64_t>(word(first / word_bits));
  const Expr high = cast<uint64_t>(word(first / word_bits + 1));
  return cast<uint32_t>((low | high << word_bits) >> cast<uint64_t>(first % word_bits));
}

struct ConvGroups {
  Halide::Expr channels, filters;  ///< Of one group.

  [[nodiscard]] Halide::Expr first_channel(const Halide::Expr& filter) const {
    return filter / filters * channels;
  }
};

struct ConvLayer {
  Halide::ImageParam image;
  WindowAxis<Halide::Expr> down, across;
  ConvGroups groups;
  Halide::Expr pad_value;

  /// A word of a pixel. Padding of 0 has no bits, so its taps must be left out.
  [[nodiscard]] Halide::Expr padded(const Halide::Expr& is_inside, const Halide::Expr& word,
                                    const Halide::Expr& x, const Halide::Expr& y,
                                    const Halide::Expr& n) const {
    using namespace Halide;
    const Expr stored =
        image(word, clamp(x, 0, image.dim(1).max()), clamp(y, 0, image.dim(2).max()), n);
    return select(is_inside, stored, pad_value > 0, UInt(32).max(), 0);
  }
};

struct ConvFormula {
  Halide::Var o{"o"}, x{"x"}, y{"y"}, n{"n"};
  Halide::RDom tap, cell, bit;
  Halide::Func first_channel{"first_channel"};  ///< (o)
  Halide::Func dot{"dot"}, pooled{"pooled"};    ///< (o, x, y, n)
  Halide::Func bytes{"bytes"};                  ///< (o / 8, x, y, n)
};

/// dot(o, x, y, n) = the sum over kx, ky and the channels c of a group of
///     image(first_channel(o) + c, x * stride - left + kx * dilation, the same for y, n)
///     * filter(c, kx, ky, o),
/// 32 channels at a time. `filter(c, kx, ky)` gives the word of filter o's weights from c on.
template <class Filter>
void define_dot(ConvFormula& f, const ConvLayer& layer, const Filter& filter) {
  using namespace Halide;
  const Expr words = ceil_div(layer.groups.channels, word_bits);
  f.tap = RDom(0, words, 0, layer.across.taps, 0, layer.down.taps, "tap");
  const Expr c = f.tap.x * word_bits, kx = f.tap.y, ky = f.tap.z;

  const Expr column = layer.across.cell(f.x, kx), row = layer.down.cell(f.y, ky);
  const Expr is_inside = layer.across.has(column) && layer.down.has(row);
  const auto pixel = [&](const Expr& word) {
    return layer.padded(is_inside, clamp(word, 0, layer.image.dim(0).max()), column, row, f.n);
  };

  // The shift drops the bits beyond the group's last channel.
  const Expr channels = min(layer.groups.channels - c, word_bits);
  const Expr differing = word_at(pixel, f.first_channel(f.o) + c) ^ filter(c, kx, ky);
  const Expr mismatches = popcount(differing << cast<uint32_t>(word_bits - channels));
  f.dot(f.o, f.x, f.y, f.n) +=
      select(is_inside || layer.pad_value != 0, signed_dot(cast<int32_t>(mismatches), channels), 0);
}

/// (dot * scale) + bias, and then the residual if there is one, each step rounded to float32.
inline Halide::Expr scaled_with_residual(const Halide::Expr& dot, const Halide::Expr& scale,
                                         const Halide::Expr& bias, const Halide::Expr& has_residual,
                                         const Halide::Expr& residual) {
  using namespace Halide;
  const Expr value = strict_float(unfused(cast<float>(dot) * scale) + bias);
  return select(has_residual, strict_float(value + residual), value);
}

/// Bit o = (the greatest dot of a pooling window > thresholds(o)) xor flip, and spare bits are 0.
/// `flips` is the flip's byte number f.o.
inline void define_bits(ConvFormula& f, const Halide::Expr& pool_x, const Halide::Expr& pool_y,
                        const Halide::ImageParam& thresholds, const Halide::Expr& flips) {
  using namespace Halide;
  const std::vector<Var> at = {f.o, f.x, f.y, f.n};
  f.cell = RDom(0, pool_x, 0, pool_y, "cell");
  f.pooled(at) = INT32_MIN;
  f.pooled(at) =
      max(f.pooled(at), f.dot(f.o, f.x * pool_x + f.cell.x, f.y * pool_y + f.cell.y, f.n));

  f.bit = RDom(0, 8, "bit");
  const Expr o = f.o * 8 + f.bit, last = thresholds.dim(0).max();
  const Expr is_above = f.pooled(o, f.x, f.y, f.n) > thresholds(clamp(o, 0, last));
  f.bytes(at) += select(o <= last, select(is_above, ~flips, flips) & (1 << f.bit), 0);
}

struct BitPoolFormula {
  Halide::RDom tap;
  Halide::Func any{"any"}, pooled{"pooled"};
};

/// The OR of a window's bits, or the AND where `flip` is set, which is ~OR(~bit). The stages are
/// functions of `at`, and so are `flip` and the output's `place`, which is (word, x, y, n).
inline BitPoolFormula pool_bits(const Halide::ImageParam& image, const Halide::Expr& flip,
                                const WindowAxis<Halide::Expr>& across,
                                const WindowAxis<Halide::Expr>& down,
                                const std::vector<Halide::Var>& at,
                                const std::array<Halide::Expr, 4>& place) {
  using namespace Halide;
  // Padding never wins, so taps start in the image, and any spare ones repeat the last cell.
  const auto cell = [](const WindowAxis<Expr>& axis, const Expr& position, const Expr& tap) {
    const Expr start = axis.cell(position, 0), first = max(start, 0);
    const Expr last = min(start + axis.taps, axis.cells) - 1;
    return unsafe_promise_clamped(first + min(tap, last - first), 0, axis.cells - 1);
  };
  const auto& [word, x, y, n] = place;
  BitPoolFormula f;
  f.tap = RDom(0, min(across.taps, across.cells), 0, min(down.taps, down.cells), "tap");
  f.any(at) = cast<uint32_t>(0);
  f.any(at) = f.any(at) | (image(word, cell(across, x, f.tap.x), cell(down, y, f.tap.y), n) ^ flip);
  f.pooled(at) = f.any(at) ^ flip;
  return f;
}

}  // namespace sylvite
