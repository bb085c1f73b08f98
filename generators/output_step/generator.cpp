// The output step on floats, and at the end of each kind of convolution.

#include <Halide.h>

#include <array>
#include <cstdint>

#include "generators/binary_conv/kernels.h"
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
      const int which = step == Arithmetic::add_first ? 0 : step == Arithmetic::add_second ? 1 : 2;
      ImageParam array = std::array<ImageParam, 3>{first, second, factor}.at(which);
      array.dim(1).set_stride(1);
      const Expr offset = row_in_range() * pitches(which);
      return step == Arithmetic::multiply_by_pixel ? read(array, 0, offset) : element(array, offset);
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
  /// (c, borders(row)): the dot product where no bits differ, for each way to overlap the padding.
  Input<Buffer<float, 2>> peaks{"peaks"};
  Input<Buffer<int32_t, 1>> borders{"borders"};  // (row)

  void generate() {
    start_at_zero(weights, peaks, borders);
    peaks.dim(1).set_stride(1);
    weights.dim(0).set_extent(panel_filters).dim(1).set_stride(panel_filters);
    const Patches patches{image, row_offsets, depth_offsets};
    const Expr words = weights.height(), planes = select(depth_offsets.width() > words, 2, 1);
    const RDom r(0, words, 0, planes, "depth");
    const Expr step = unsafe_promise_clamped(r.y * words + r.x, 0, depth_offsets.width() - 1);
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
