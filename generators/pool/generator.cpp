#include <Halide.h>

#include <algorithm>
#include <cstdint>
#include <vector>

#include "generators/common.h"
#include "generators/pool/inputs.h"
#include "generators/pool/kernels.h"
#include "generators/pool/running.h"
#include "schedules/pool/cpu.h"

namespace sylvite {
namespace {

using namespace Halide;

class PoolFormula : public Generator<PoolFormula> {
 public:
  GenericPool kernel;

  void generate() {
    const Var channel{"channel"}, column{"column"}, row{"row"}, image{"image"};
    const std::vector<Var> index = {channel, column, row, image};
    PoolStages s = kernel.define({channel, column, row, image, index});
    kernel.out(index) = s.code;
    schedule_formula_cpu(s, kernel.out, kernel.x, kernel.scalars.requantizes, kernel.reduction);
  }
};

class Pool : public Generator<Pool> {
 public:
  GeneratorParam<Reduction> reduction{
      "reduction", Reduction::max, {{"max", Reduction::max}, {"sum", Reduction::sum}}};
  /// The lanes that requantization works in, or 0 to store the totals as they are.
  GeneratorParam<int> requantize_bits{"requantize_bits", 0};
  /// `two_outputs` is for sums, an even number of them; `tap` swaps dimensions 0 and 1 of x.
  GeneratorParam<LaneForm> lane{"lane",
                                LaneForm::one_output,
                                {{"one_output", LaneForm::one_output},
                                 {"two_outputs", LaneForm::two_outputs},
                                 {"tap", LaneForm::tap}}};
  /// 2 or 3 for a kernel that takes only such windows, with an unchanged quantization.
  GeneratorParam<int> square{"square", 0};
  PoolParameters parameters;

  Input<Buffer<void, 6>> x{"x"};  // Codes as uint8, or sums of unsigned codes as uint16.
  Input<uint8_t> flip{"flip"};    // 0x80 turns an int8 code into a uint8 one, and back.
  Input<int32_t> bias{"bias"}, numerator{"numerator"}, denominator{"denominator"};
  Input<int32_t> limit{"limit"}, gain{"gain"}, multiplier{"multiplier"};
  Input<uint8_t> out_zero{"out_zero"}, lowest{"lowest"}, highest{"highest"};
  Output<Buffer<void, 4>> out{"out"};

  void generate() {
    start_at_zero(x, out);
    if (lane == LaneForm::two_outputs) {
      out.dim(0).set_extent(out.dim(0).extent() / 2 * 2);
    }
    stages_ = reduce();
    const OutputStep step{requantizer(), out_zero, lowest, highest, flip};
    out(stages_.totals.args()) =
        out.type() == UInt(8) ? output_code(stages_, step, square) : output_total(stages_);
  }

  void schedule() {
    if (lane == LaneForm::tap) {
      schedule_long_runs_cpu(stages_, out, parameters);
    } else {
      const Shortcuts shortcuts{x.type() == UInt(8) ? flip == 0 : Expr(),
                                requantize_bits != 0 ? requantizer().needs_no_limit() : Expr()};
      schedule_windows_cpu(stages_, out, x, shortcuts, parameters);
    }
  }

 private:
  [[nodiscard]] Requantizer requantizer() const {
    return {bias, numerator, denominator, limit, gain, multiplier, requantize_bits, reduction};
  }

  WindowStages reduce() {
    const bool is_sum = reduction == Reduction::sum;
    const Type type = UInt(is_sum ? std::max<int>(requantize_bits, 16) : 8);
    // No window is empty; saying so saves a copy of each loop.
    const auto taps = [&](int d) { return square != 0 ? Expr(square) : max(x.dim(d).extent(), 1); };
    const Var i{"i"};
    Func codes("codes");
    if (lane == LaneForm::two_outputs) {
      codes(i, _) = concat_bits({x(2 * i, _), x(2 * i + 1, _)}) ^ (cast<uint16_t>(flip) * 0x101);
      return sum_pairs(codes, taps(1), taps(2), type);
    }
    codes(i, _) = x.type() == UInt(8) ? x(i, _) ^ flip : x(i, _);
    return lane == LaneForm::tap ? reduce_long_runs(codes, taps(0), taps(2), reduction)
                                 : reduce_windows(codes, taps(1), taps(2), reduction, type);
  }

  WindowStages stages_;
};

/// Averages windows along rows of columns that are already summed, in one or more parts.
class RunningMean : public Generator<RunningMean> {
 public:
  Input<Buffer<uint16_t, 5>> totals{"totals"};  // (channel, column, part, row, image)
  AxisInput windows{"windows"};
  Input<int32_t> right{"right"};
  /// The codes in each column's total, and the factor of the divisor down the image.
  Input<int32_t> rows{"rows"}, counted_rows{"counted_rows"};
  RuleInputs scalars;
  Output<Buffer<uint8_t, 4>> out{"out"};

  void generate() {
    start_at_zero(totals, out);
    RunningStages s = running_sums(totals);
    PaddedAxis<Expr> across{WindowAxis<Expr>::of(windows), right};
    across.dilation = 1;  // A difference of running sums can skip no column.
    const Expr width = totals.dim(1).extent();
    const Expr first = clamp(across.cell(s.column, 0), 0, width);
    const Expr end = clamp(across.cell(s.column, across.taps), 0, width);
    const Expr total =
        s.before(s.channel, end, s.row, s.image) - s.before(s.channel, first, s.row, s.image);
    PoolRule rule = scalars.rule(UInt(8));
    rule.requantizes =
        Internal::const_true();  // That is right for any call, and the schedule has one form.
    out(s.channel, s.column, s.row, s.image) = scalars.flipped(
        rule.code(total, rows * (end - first), counted_rows * rule.counted(across, s.column)));
    schedule_running_cpu(s, out);
  }
};

/// Copies pixels from one spacing to another.
class PickPixels : public Generator<PickPixels> {
 public:
  Input<Buffer<uint8_t, 4>> x{"x"};
  Output<Buffer<uint8_t, 4>> out{"out"};

  void generate() {
    start_at_zero(x, out);
    const Var channel{"channel"}, column{"column"}, row{"row"}, image{"image"};
    out(channel, column, row, image) = x(channel, column, row, image);
  }

  void schedule() { schedule_pick_pixels_cpu(out, x); }
};

}  // namespace
}  // namespace sylvite

HALIDE_REGISTER_GENERATOR(sylvite::PoolFormula, pool_formula)
HALIDE_REGISTER_GENERATOR(sylvite::Pool, pool)
HALIDE_REGISTER_GENERATOR(sylvite::RunningMean, running_mean)
HALIDE_REGISTER_GENERATOR(sylvite::PickPixels, pick_pixels)
