// The output step on floats, and at the end of each kind of convolution.

#include <Halide.h>

#include <cstdint>

#include "generators/binary_conv/kernels.h"
#include "generators/common.h"
#include "generators/layers/kernels.h"
#include "generators/output_step/formula.h"
#include "schedules/output_step/cpu.h"

namespace sylvite {
namespace {

using namespace Halide;

/// An operand that no wanted slot reads may have any shape. `out` may be one of the inputs.
template <class Source>
// NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): Halide constructs the sources.
class Finish : public Generator<Source> {
 public:
  /// Takes fewer than output_step_channels channels, and otherwise a multiple of that.
  GeneratorParam<bool> edge{"edge", false};
  OutputStepParameters parameters;

  GeneratorInput<uint32_t> wanted{"wanted"};
  GeneratorInput<Buffer<float, 2>> constants{"constants"};
  GeneratorInput<Buffer<float, 2>> first{"first"}, second{"second"}, factor{"factor"};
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

  Expr element(const ImageParam& array) {
    const Expr value = read(array, c, row_in_range());
    // This is Halide's masked load.
    return edge ? Internal::Call::make(value.type(), Internal::Call::if_then_else,
                                       {c < out_->width(), value}, Internal::Call::PureIntrinsic)
                : value;
  }

  void finish(const Expr& start) {
    auto& out = *out_;
    auto& bits = *bits_;
    start_at_zero(constants, first, second, factor, levels, flip, out, bits);
    if (!edge) {
      out.dim(0).set_extent(out.width() / output_step_channels * output_step_channels);
    }
    bits.dim(0).set_extent(edge ? 1 : out.width() / word_bits).dim(1).set_extent(out.height());
    values(c, row) = start;
    take_output_steps(
        values, wanted, [&](const Expr& index) { return read(constants, c, index); },
        [&](Arithmetic step) {
          if (step == Arithmetic::multiply_by_pixel) {
            return read(factor, 0, row_in_range());
          }
          const ImageParam addend = step == Arithmetic::add_first ? first : second;
          return element(step == Arithmetic::multiply ? factor : addend);
        });
    out(c, row) = values(c, row);
    const Var word{"word"}, plane{"plane"};
    const auto of_word = [&](const auto& element) {
      return side_by_side(word_bits, [&](int i) { return element(word * word_bits + i); });
    };
    bits(word, row, plane) =
        flip(word, plane) ^ bits_above(of_word([&](const Expr& i) { return values(i, row); }),
                                       of_word([&](const Expr& i) { return levels(i, plane); }));
  }

  OutputTile schedule_tiles() {
    return schedule_cpu(values, *out_, *bits_, edge, parameters, this->get_target());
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
    finish(element(x));
    schedule_tiles();
  }
};

/// The inputs are those of a binary convolution's own output steps, and cover whole panels.
class FinishCounts : public Finish<FinishCounts> {
 public:
  Input<Buffer<uint16_t, 3>> counts{"counts"};  // (c, row, part)
  Input<int32_t> depth{"depth"};
  Input<bool> twice{"twice"};
  Input<Buffer<int32_t, 2>> tap_sums{"tap_sums"};  // (c, entry)
  Input<Buffer<int32_t, 2>> corners{"corners"};    // (corner, row)

  void generate() {
    start_at_zero(counts, tap_sums, corners);
    const Var part{"part"};
    Func tile_counts{"tile_counts"}, tile_corners{"tile_corners"};
    tile_counts(c, row, part) = counts(c, row_in_range(), part);
    tile_corners(c, row) = corners(c, row_in_range());
    ConvStages s;
    define_dots(s, tile_counts, counts.dim(2).extent(), depth, twice);
    correct_padding(s, tap_sums, tap_sums.dim(1).max(), tile_corners);
    finish(cast<float>(s.dots(c, row)));
    schedule_tiles().hold(s.dots);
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
class FinishMismatches : public Finish<FinishMismatches> {
 public:
  Input<Buffer<uint32_t, 2>> image{"image"};
  Input<Buffer<int32_t, 1>> row_offsets{"row_offsets"};
  /// Those of each plane of the input in turn. The result is the mean over the planes.
  Input<Buffer<int32_t, 1>> depth_offsets{"depth_offsets"};
  Input<Buffer<uint32_t, 3>> weights{"weights"};  // (filter of the panel, step, panel)
  /// (c, border): the dot product where no bits differ, for each way to overlap the padding.
  Input<Buffer<float, 2>> peaks{"peaks"};
  Input<Buffer<int32_t, 1>> borders{"borders"};  // (row)

  void generate() {
    start_at_zero(weights, peaks, borders);
    weights.dim(0).set_extent(panel_filters).dim(1).set_stride(panel_filters);
    const Patches patches{image, row_offsets, depth_offsets};
    const Expr steps = weights.height(), planes = select(depth_offsets.width() > steps, 2, 1);
    const RDom r(0, steps, 0, planes, "depth");
    const Expr step = unsafe_promise_clamped(r.y * steps + r.x, 0, depth_offsets.width() - 1);
    Func mismatches{"mismatches"};
    mismatches(c, row) += cast<int32_t>(
        popcount(patches.tap(step, row) ^ weights(c % panel_filters, r.x, c / panel_filters)));
    // Every term is an integer that a float holds, so a fused product changes nothing.
    const Expr border = unsafe_promise_clamped(borders(row_in_range()), 0, peaks.height() - 1);
    finish(peaks(c, border) + cast<float>(mismatches(c, row)) * select(planes == 1, -2.0F, -1.0F));
    schedule_tiles().hold(mismatches);
  }
};

}  // namespace
}  // namespace sylvite

HALIDE_REGISTER_GENERATOR(sylvite::FinishFloats, finish_floats)
HALIDE_REGISTER_GENERATOR(sylvite::FinishCounts, finish_counts)
HALIDE_REGISTER_GENERATOR(sylvite::FinishSums, finish_sums)
HALIDE_REGISTER_GENERATOR(sylvite::FinishMismatches, finish_mismatches)
