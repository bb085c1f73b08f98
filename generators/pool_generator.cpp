#include <Halide.h>

#include <cstdint>

#include "generators/common.h"
#include "generators/pool.h"
#include "schedules/pool.h"

namespace sylvite {
namespace {

using namespace Halide;

class Pool : public Generator<Pool> {
 public:
  GeneratorParam<Reduction> reduction{
      "reduction", Reduction::max, {{"max", Reduction::max}, {"sum", Reduction::sum}}};
  /// The lanes that requantization works in, or 0 to store the totals as they are.
  GeneratorParam<int> requantize_bits{"requantize_bits", 0};
  /// Whether dimensions 0 and 1 of x are swapped, for reduce_long_runs.
  GeneratorParam<bool> long_runs{"long_runs", false};
  PoolParameters parameters;

  Input<Buffer<void, 6>> x{"x"};  // Codes as uint8, or sums of unsigned codes as uint16.
  Input<uint8_t> flip{"flip"};    // 0x80 turns an int8 code into a uint8 one, and back.
  Input<int32_t> bias{"bias"}, numerator{"numerator"}, denominator{"denominator"};
  Input<int32_t> limit{"limit"}, gain{"gain"}, multiplier{"multiplier"};
  Input<uint8_t> out_zero{"out_zero"}, lowest{"lowest"}, highest{"highest"};
  Output<Buffer<void, 4>> out{"out"};

  void generate() {
    start_at_zero(x, out);
    Func codes("codes");
    codes(_) = x.type() == UInt(8) ? x(_) ^ flip : x(_);

    const bool is_sum = reduction == Reduction::sum;
    // No window is empty; saying so saves a copy of each loop.
    const Expr width = max(x.dim(long_runs ? 0 : 1).extent(), 1);
    const Expr height = max(x.dim(2).extent(), 1);
    stages_ = long_runs ? reduce_long_runs(codes, width, height, reduction)
                        : reduce_windows(codes, width, height, reduction,
                                         UInt(is_sum ? std::max<int>(requantize_bits, 16) : 8));

    const std::vector<Var> position = stages_.totals.args();
    Expr result = stages_.totals(position);
    if (requantize_bits != 0) {
      const Requantizer requantize{bias, numerator, denominator, limit, gain, multiplier};
      result = saturating_cast<uint8_t>(requantize(result, requantize_bits) + out_zero);
    }
    out(position) = result.type() == UInt(8) ? clamp(result, lowest, highest) ^ flip : result;
  }

  void schedule() {
    if (long_runs) {
      schedule_long_runs_cpu(stages_, out);
    } else {
      schedule_windows_cpu(stages_, out, x, flip == 0, requantize_bits == 0 ? Expr() : gain == 1,
                           parameters, get_target());
    }
  }

 private:
  WindowStages stages_;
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

HALIDE_REGISTER_GENERATOR(sylvite::Pool, pool)
HALIDE_REGISTER_GENERATOR(sylvite::PickPixels, pick_pixels)
