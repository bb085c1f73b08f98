// The output step on floats, and at the end of each kind of convolution.

#include <Halide.h>

#include <array>
#include <cstdint>

#include "generators/binary_conv/layout.h"
#include "generators/common.h"
#include "generators/layers/kernels.h"
#include "generators/output_step/formula.h"
#include "schedules/output_step/cpu.h"

namespace sylvite {
namespace {

using namespace Halide;

/// An operand that no step reads may have any shape. `out` may be one of the inputs.
template <class Source>
// NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): Halide constructs the sources.
class Finish : public Generator<Source> {
 public:
  /// The channels of a tile. A narrow one is all there are.
  GeneratorParam<int> channels{"channels", output_step_channels};
  /// Takes fewer channels than a tile has, and otherwise a multiple of that.
  GeneratorParam<bool> edge{"edge", false};
  OutputStepParameters parameters;

  GeneratorInput<Buffer<uint8_t, 1>> steps{"steps"};
  GeneratorInput<Buffer<float, 2>> constants{"constants"};  // (c, step)
  /// (c, row * pitch). With strides in place of `pitches`, LLVM would work out the addresses of all
  /// three for each tile, even if no step reads them.
  GeneratorInput<Buffer<float, 2>> first{"first"}, second{"second"}, factor{"factor"};
  GeneratorInput<Buffer<int32_t, 1>> pitches{"pitches"};
  GeneratorInput<Buffer<float, 2>> levels{"levels"};  // (c, plane)
  GeneratorInput<Buffer<uint32_t, 2>> flip{"flip"};   // (word, plane)

  /// Outputs must be declared after all the inputs, which include those of the source.
  void configure() {
    out_ = this->template add_output<Buffer<float, 2>>("out");
    // (word, row, plane), with any number of planes.
    bits_ = this->template add_output<Buffer<uint32_t, 3>>("bits");
  }

 protected:
  /// An edge tile repeats the last row in place of those that are missing.
  Expr row_in_range() { return at_most(row, out_->dim(1).max()); }

  Expr element(const ImageParam& array, const Expr& y) {
    const Expr value = read(array, c, y);
    // This is Halide's masked load.
    return edge ? Internal::Call::make(value.type(), Internal::Call::if_then_else,
                                       {c < out_->width(), value}, Internal::Call::PureIntrinsic)
                : value;
  }

  void finish(const Expr& start) {
    auto& out = *out_;
    auto& bits = *bits_;
    start_at_zero(steps, constants, first, second, factor, pitches, levels, flip, out, bits);
    pitches.dim(0).set_extent(3);
    const int tile = channels;
    const bool is_narrow = tile < word_bits;
    if (!edge) {
      out.dim(0).set_extent(is_narrow ? Expr(tile) : out.width() / tile * tile);
    }
    bits.dim(0).set_extent(edge || is_narrow ? 1 : out.width() / word_bits);
    bits.dim(1).set_extent(out.height());
    values(c, row) = start;
    take_output_steps(values, steps, [&](Arithmetic step, const Expr& index) {
      if (takes_constants(step)) {
        return read(constants, c, index);
      }
      // Both kinds of product read the factor.
      const int which =
          std::min(static_cast<int>(step) - static_cast<int>(Arithmetic::add_first), 2);
      ImageParam array = std::array<ImageParam, 3>{first, second, factor}.at(which);
      array.dim(1).set_stride(1);
      const Expr offset = row_in_range() * pitches(which);
      return step == Arithmetic::multiply_by_pixel ? read(array, 0, offset)
                                                   : element(array, offset);
    });
    out(c, row) = values(c, row);
    const Var word{"word"}, plane{"plane"};
    const auto of_word = [&](const auto& element) {
      return side_by_side(tile, [&](int i) { return element(word * tile + i); });
    };
    bits(word, row, plane) =
        flip(word, plane) ^ bits_above(of_word([&](const Expr& i) { return values(i, row); }),
                                       of_word([&](const Expr& i) { return levels(i, plane); }));
  }

  OutputTile schedule_tiles() {
    return schedule_cpu(values, *out_, *bits_, channels, edge, parameters, this->get_target());
  }

  Var c{"c"}, row{"row"};
  Func values{"values"};

 private:
  static Expr read(const ImageParam& array, const Expr& x, const Expr& y) {
    return array(unsafe_promise_clamped(x, 0, array.dim(0).max()),
                 unsafe_promise_clamped(y, 0, array.dim(1).max()));
  }

  GeneratorOutput<Buffer<float, 2>>* out_ = nullptr;
  GeneratorOutput<Buffer<uint32_t, 3>>* bits_ = nullptr;
};

class FinishFloats : public Finish<FinishFloats> {
 public:
  Input<Buffer<float, 2>> x{"x"};

  void generate() {
    start_at_zero(x);
    finish(element(x, row_in_range()));
    schedule_tiles();
  }
};

/// The end of a binary convolution. On two planes of bits, the result is the mean over them.
template <class Source>
// NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): Halide constructs the sources.
class FinishDots : public Finish<Source> {
 public:
  /// (c, borders(row)): the dot product where no bits differ, for each way to overlap the padding.
  GeneratorInput<Buffer<float, 2>> peaks{"peaks"};
  GeneratorInput<Buffer<int32_t, 1>> borders{"borders"};
  GeneratorInput<bool> has_both_planes{"has_both_planes"};

 protected:
  void finish_dots(Func& mismatches) {
    start_at_zero(peaks, borders);
    peaks.dim(1).set_stride(1);
    const Var channel = this->c;
    const Expr border =
        unsafe_promise_clamped(borders(this->row_in_range()), 0, peaks.height() - 1);
    // Every term is an integer that a float holds, so a fused product changes nothing.
    this->finish(peaks(channel, border) + cast<float>(mismatches(channel, this->row)) *
                                              select(has_both_planes, -1.0F, -2.0F));
    this->schedule_tiles().hold(mismatches);
  }
};

/// From the counts of gathered patches, which cover whole panels.
class FinishCounts : public FinishDots<FinishCounts> {
 public:
  Input<Buffer<uint16_t, 3>> counts{"counts"};  // (c, row, part)

  void generate() {
    start_at_zero(counts);
    const RDom part(1, counts.dim(2).extent() - 1, "part");
    Func mismatches{"mismatches"};
    mismatches(c, row) = cast<int32_t>(counts(c, row_in_range(), 0));
    mismatches(c, row) += cast<int32_t>(counts(c, row_in_range(), part));
    finish_dots(mismatches);
  }
};

/// A float convolution, whose inputs are those of float_conv.
class FinishSums : public Finish<FinishSums> {
 public:
  GeneratorParam<bool> depthwise{"depthwise", false};

  Input<Buffer<float, 2>> image{"image"};
  Input<Buffer<int32_t, 1>> row_offsets{"row_offsets"}, depth_offsets{"depth_offsets"};
  Input<Buffer<float, 3>> weights{"weights"};

  void generate() {
    FilterStages s;
    sum_products(s, {image, row_offsets, depth_offsets}, weights, depthwise);
    finish(s.sums(c, row));
    schedule_tiles().hold(s);
  }
};

/// A binary convolution that reads its patches where they lie, in padded images of whole words.
class FinishMismatches : public FinishDots<FinishMismatches> {
 public:
  Input<Buffer<uint32_t, 2>> image{"image"};
  Input<Buffer<int32_t, 1>> row_offsets{"row_offsets"};
  /// Those of each plane of the input in turn.
  Input<Buffer<int32_t, 1>> depth_offsets{"depth_offsets"};
  Input<Buffer<uint32_t, 3>> weights{"weights"};  // (filter of the panel, step, panel)

  void generate() {
    start_at_zero(weights);
    weights.dim(0).set_extent(panel_filters).dim(1).set_stride(panel_filters);
    const Patches patches{image, row_offsets, depth_offsets};
    const Expr words = weights.height();
    const RDom r(0, words, 0, select(has_both_planes, 2, 1), "depth");
    const Expr step = unsafe_promise_clamped(r.y * words + r.x, 0, depth_offsets.width() - 1);
    Func mismatches{"mismatches"};
    mismatches(c, row) += cast<int32_t>(
        popcount(patches.tap(step, row) ^ weights(c % panel_filters, r.x, c / panel_filters)));
    finish_dots(mismatches);
  }
};

}  // namespace
}  // namespace sylvite

HALIDE_REGISTER_GENERATOR(sylvite::FinishFloats, finish_floats)
HALIDE_REGISTER_GENERATOR(sylvite::FinishCounts, finish_counts)
HALIDE_REGISTER_GENERATOR(sylvite::FinishSums, finish_sums)
HALIDE_REGISTER_GENERATOR(sylvite::FinishMismatches, finish_mismatches)
