// The output step on floats, and on the counts of a binary convolution.

#include <Halide.h>

#include <cstdint>

#include "generators/binary_conv/kernels.h"
#include "generators/common.h"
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
  GeneratorOutput<Buffer<float, 2>> out{"out"};

 protected:
  /// An edge tile repeats the last row in place of those that are missing.
  Expr row_in_range() { return at_most(row, out.dim(1).max()); }

  Expr element(const ImageParam& array) {
    const Expr value = read(array, c, row_in_range());
    // This is Halide's masked load.
    return edge ? Internal::Call::make(value.type(), Internal::Call::if_then_else,
                                       {c < out.width(), value}, Internal::Call::PureIntrinsic)
                : value;
  }

  void finish(const Expr& start) {
    start_at_zero(constants, first, second, factor, out);
    if (!edge) {
      out.dim(0).set_extent(out.width() / output_step_channels * output_step_channels);
    }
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
  }

  Var c{"c"}, row{"row"};
  Func values{"values"};

 private:
  static Expr read(const ImageParam& array, const Expr& x, const Expr& y) {
    return array(unsafe_promise_clamped(x, 0, array.dim(0).max()),
                 unsafe_promise_clamped(y, 0, array.dim(1).max()));
  }
};

class FinishFloats : public Finish<FinishFloats> {
 public:
  Input<Buffer<float, 2>> x{"x"};

  void generate() {
    start_at_zero(x);
    finish(element(x));
    schedule_cpu(values, {}, out, edge, parameters, get_target());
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
    schedule_cpu(values, s.dots, out, edge, parameters, get_target());
  }
};

}  // namespace
}  // namespace sylvite

HALIDE_REGISTER_GENERATOR(sylvite::FinishFloats, finish_floats)
HALIDE_REGISTER_GENERATOR(sylvite::FinishCounts, finish_counts)
