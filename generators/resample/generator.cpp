#include "generators/common.h"
#include "generators/resample/formula.h"
#include "schedules/resample/cpu.h"

namespace sylvite::resample {
namespace {

using namespace Halide;

class PickPixels : public Generator<PickPixels> {
 public:
  Input<Buffer<float, 4>> in{"in"};
  Input<Buffer<int32_t, 1>> rows{"rows"}, columns{"columns"};
  Input<float> fill{"fill"};
  Output<Buffer<float, 4>> out{"out"};

  void generate() {
    out = picked(picked(in, Axis::y, {in.dim(2).extent(), rows}, fill), Axis::x,
                 {in.dim(1).extent(), columns}, fill);
    start_at_zero(in, rows, columns, out);
  }

  void schedule() { schedule_cpu(out, get_target()); }
};

/// The first pass of an interpolation, over just the listed rows.
class BlendColumns : public Generator<BlendColumns> {
 public:
  Input<Buffer<float, 4>> in{"in"};
  Input<Buffer<int32_t, 1>> rows{"rows"}, first{"first"}, second{"second"};
  Input<Buffer<float, 1>> weight{"weight"};
  Output<Buffer<float, 4>> out{"out"};

  void generate() {
    out = blended(picked(in, Axis::y, {in.dim(2).extent(), rows}), Axis::x,
                  {in.dim(1).extent(), first, second, weight});
    start_at_zero(in, rows, first, second, weight, out);
  }

  void schedule() { schedule_cpu(out, get_target()); }
};

/// The second pass. `in` is a band, whose top row is number `top` in the tables.
class BlendRows : public Generator<BlendRows> {
 public:
  Input<Buffer<float, 4>> in{"in"};
  Input<int32_t> top{"top"};
  Input<Buffer<int32_t, 1>> first{"first"}, second{"second"};
  Input<Buffer<float, 1>> weight{"weight"};
  Output<Buffer<float, 4>> out{"out"};

  void generate() {
    const Var y{"y"};
    Func upper{"upper"}, lower{"lower"};
    upper(y) = first(y) - top;
    lower(y) = second(y) - top;
    out = blended(in, Axis::y, {in.dim(2).extent(), upper, lower, weight});
    start_at_zero(in, first, second, weight, out);
  }

  void schedule() { schedule_cpu(out, get_target()); }
};

}  // namespace
}  // namespace sylvite::resample

HALIDE_REGISTER_GENERATOR(sylvite::resample::PickPixels, pick_pixels)
HALIDE_REGISTER_GENERATOR(sylvite::resample::BlendColumns, blend_columns)
HALIDE_REGISTER_GENERATOR(sylvite::resample::BlendRows, blend_rows)
