// The formula for a GPU's tuned kernels. It differs from formula.h in two ways: the weights are
// shifted beforehand to where their channels lie in a pixel's words, and a thread takes several
// filters.
#pragma once

#include <Halide.h>

#include <cstdint>

#include "generators/binary_conv/formula.h"
#include "generators/binary_conv/layout.h"
#include "generators/binary_gemm/formula.h"

namespace sylvite {

/// One word of the filters in the layout of layout.h. `source` is (word, x, y, filter).
inline Halide::Expr aligned_filter_word(const Halide::ImageParam& source, const ConvGroups& groups,
                                        const Halide::Expr& filter, const Halide::Expr& entry,
                                        const Halide::Expr& word) {
  using namespace Halide;
  const Expr width = source.dim(1).extent(), taps = width * source.dim(2).extent();
  const Expr o = clamp(filter, 0, source.dim(3).max());
  const Expr first = word * word_bits - groups.first_channel(o) % word_bits;
  const auto load = [&](const Expr& index) {
    return source(clamp(index, 0, source.dim(0).max()), clamp(entry % width, 0, width - 1),
                  clamp(entry / width, 0, source.dim(2).max()), o);
  };
  const auto before = [&](const Expr& channel) {
    return (cast<uint64_t>(1) << cast<uint64_t>(clamp(channel - first, 0, word_bits))) - 1;
  };
  return select(entry < taps, word_at(load, first),
                cast<uint32_t>(before(groups.channels) & ~before(0)));
}

/// What a thread computes: a part of one pixel, which for a convolution is some filters of a panel.
/// Neighbouring threads share the pixel, and the panel changes slowest, so the blocks that run
/// together share its weights.
struct ThreadPlace {
  Halide::Expr lane, x, y, n, panel;
};

/// The threads that write `out`, which is (element, x, y, n).
struct PixelThreads {
  Halide::OutputImageParam out;
  Halide::Expr lanes, panels;

  [[nodiscard]] Halide::Expr count() const {
    return lanes * out.dim(1).extent() * out.dim(2).extent() * out.dim(3).extent() * panels;
  }

  [[nodiscard]] ThreadPlace place(const Halide::Expr& thread) const {
    using namespace Halide;
    Expr rest = cast<uint32_t>(thread);
    const auto next = [&](const Expr& extent) {
      const Expr quotient = rest / cast<uint32_t>(max(extent, 1));
      const Expr digit = cast<int32_t>(rest - quotient * cast<uint32_t>(extent));
      rest = quotient;
      return unsafe_promise_clamped(digit, 0, extent - 1);
    };
    return {next(lanes), next(out.dim(1).extent()), next(out.dim(2).extent()),
            next(out.dim(3).extent()), unsafe_promise_clamped(cast<int32_t>(rest), 0, panels - 1)};
  }
};

struct DirectConvStages {
  Halide::Var slot{"slot"};  ///< Numbers a thread's filters.
  Halide::Var thread{"thread"}, cell{"cell"}, word{"word"}, tap{"tap"};
  Halide::RDom step;                                    ///< x and y: taps, z: words.
  Halide::RDom window;                                  ///< The cells of a pooling window.
  Halide::RDom store;                                   ///< x: a thread's results, y: the threads.
  Halide::Func weights{"weights"}, masks{"masks"};      ///< (slot, thread, word), and the tap.
  Halide::Func mismatches{"mismatches"}, dots{"dots"};  ///< (slot, thread, cell)
  Halide::Func pooled{"pooled"};  ///< (slot, thread); defined only for thresholded outputs.
};

struct DirectConv : ConvLayer {
  Halide::Expr words;  ///< Of a pixel, that a filter reads.
  Halide::Expr is_grouped;

  /// Defines `dots`, for the window at `place` and the filter in `column` of its panel.
  /// `filters` is (word of a quad, quad, row), with the outer axes of their layout joined.
  void define(DirectConvStages& s, const Halide::ImageParam& filters, const ThreadPlace& place,
              const Halide::Expr& column) const {
    using namespace Halide;
    s.step = RDom(0, across.taps, 0, down.taps, 0, words, "step");
    const Expr x = across.cell(place.x, s.step.x), y = down.cell(place.y, s.step.y);
    // WindowAxis::has, in one comparison for each axis.
    const Expr inside = cast<uint32_t>(x) < cast<uint32_t>(across.cells) &&
                        cast<uint32_t>(y) < cast<uint32_t>(down.cells);

    const Expr first = groups.first_channel(place.panel * gpu_panel_filters + column) / word_bits;
    const Expr word = select(is_grouped, clamp(first + s.step.z, 0, image.dim(0).max()),
                             unsafe_promise_clamped(s.step.z, 0, image.dim(0).max()));
    const Expr bits = padded(inside, word, x, y, place.n);
    const Expr all_taps = across.taps * down.taps;
    const auto entry = [&](const Expr& index) {
      const Expr row = (place.panel * words + s.word) * (all_taps + 1) + index;
      return filters(column % quad_words, column / quad_words,
                     unsafe_promise_clamped(row, 0, filters.dim(2).max()));
    };
    s.weights(s.slot, s.thread, s.word, s.tap) = entry(s.tap);
    s.masks(s.slot, s.thread, s.word) = entry(all_taps);

    const Expr differing =
        bits ^ s.weights(s.slot, s.thread, s.step.z, s.step.y * across.taps + s.step.x);
    s.step.where(inside || pad_value != 0);
    s.mismatches(s.slot, s.thread, s.cell) +=
        cast<int32_t>(popcount(differing & s.masks(s.slot, s.thread, s.step.z)));

    const Expr taps =
        select(pad_value == 0, across.taps_inside(place.x).count * down.taps_inside(place.y).count,
               all_taps);
    s.dots(s.slot, s.thread, s.cell) =
        signed_dot(s.mismatches(s.slot, s.thread, s.cell), taps * groups.channels);
  }
};

inline void define_pooled(DirectConvStages& s, const Halide::Expr& cells) {
  using namespace Halide;
  s.window = RDom(0, cells, "window");
  s.pooled(s.slot, s.thread) = INT32_MIN;
  s.pooled(s.slot, s.thread) = max(s.pooled(s.slot, s.thread), s.dots(s.slot, s.thread, s.window));
}

}  // namespace sylvite
