#include "generators/arithmetic/formula.h"
#include "generators/common.h"
#include "schedules/arithmetic/cpu.h"

namespace sylvite::arithmetic {
namespace {

using namespace Halide;

const Var c{"c"}, x{"x"}, y{"y"}, n{"n"};

/// An input that may be broadcast along its rows, with a stride of 0.
void allow_broadcast(GeneratorInput<Buffer<float, 4>>& input) { input.dim(0).set_stride(Expr()); }

class Combine : public Generator<Combine> {
 public:
  GeneratorParam<std::string> combination{"combination", "add"};

  Input<Buffer<float, 4>> a{"a"}, b{"b"};
  Output<Buffer<float, 4>> out{"out"};

  void generate() {
    start_at_zero(a, b, out);
    allow_broadcast(a);
    allow_broadcast(b);
    out(c, x, y, n) = strict_float(combinations.at(combination)(a(c, x, y, n), b(c, x, y, n)));
  }

  void schedule() { schedule_combination_cpu(out, a.dim(0).stride(), b.dim(0).stride()); }
};

class Apply : public Generator<Apply> {
 public:
  GeneratorParam<std::string> function{"function", "exp"};

  Input<Buffer<float, 4>> in{"in"};
  Output<Buffer<float, 4>> out{"out"};

  void generate() {
    start_at_zero(in, out);
    out(c, x, y, n) = strict_float(functions.at(function)(in(c, x, y, n)));
  }

  void schedule() { schedule_function_cpu(out); }
};

class ApplyPower : public Generator<ApplyPower> {
 public:
  Input<Buffer<float, 4>> in{"in"};
  Input<float> exponent{"exponent"}, of_minus_one{"of_minus_one"};
  Output<Buffer<float, 4>> out{"out"};

  void generate() {
    start_at_zero(in, out);
    out(c, x, y, n) = strict_float(power(in(c, x, y, n), exponent, of_minus_one));
  }

  void schedule() { schedule_function_cpu(out); }
};

/// Takes rows of any length, which the plan joins into ones that the other kernels take.
class CopyFloats : public Generator<CopyFloats> {
 public:
  Input<Buffer<float, 4>> in{"in"};
  Output<Buffer<float, 4>> out{"out"};

  void generate() {
    start_at_zero(in, out);
    allow_broadcast(in);
    out(c, x, y, n) = in(c, x, y, n);
  }

  void schedule() { schedule_copy_cpu(out, in.dim(0).stride(), in.dim(1).stride()); }
};

class Reduce : public Generator<Reduce> {
 public:
  GeneratorParam<std::string> combination{"combination", "add"};
  /// Whether the runs have at least reduction_parts elements.
  GeneratorParam<bool> is_long{"is_long", false};

  Input<Buffer<float, 3>> in{"in"};
  Input<double> divisor{"divisor"};
  Output<Buffer<float, 2>> out{"out"};

  void generate() {
    stages_ = reduction(in, in.width(), combination, divisor, is_long);
    out = stages_.result;
    start_at_zero(in, out);
    out.dim(0).set_stride(Expr());
  }

  void schedule() {
    if (is_long) {
      schedule_long_runs_cpu(stages_);
    } else {
      schedule_short_runs_cpu(stages_, in.width(), in.dim(1).stride());
    }
  }

 private:
  ReductionStages stages_;
};

}  // namespace
}  // namespace sylvite::arithmetic

HALIDE_REGISTER_GENERATOR(sylvite::arithmetic::Combine, combine)
HALIDE_REGISTER_GENERATOR(sylvite::arithmetic::Apply, apply)
HALIDE_REGISTER_GENERATOR(sylvite::arithmetic::ApplyPower, apply_power)
HALIDE_REGISTER_GENERATOR(sylvite::arithmetic::CopyFloats, copy_floats)
HALIDE_REGISTER_GENERATOR(sylvite::arithmetic::Reduce, reduce)
