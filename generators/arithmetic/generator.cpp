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

template <class Kind>
// NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): Halide constructs the kinds.
class Runs : public Generator<Kind> {
 public:
  /// Whether the runs have at least reduction_parts elements.
  GeneratorParam<bool> is_long{"is_long", false};

  GeneratorInput<Buffer<float, 3>> in{"in"};

 protected:
  void reduce(const Func& elements, const Reducer& reducer,
              GeneratorOutput<Buffer<float, 2>>& out) {
    ReductionStages stages = reduction(elements, in.width(), reducer, is_long);
    out = stages.result;
    start_at_zero(in, out);
    out.dim(0).set_stride(Expr());
    if (is_long) {
      schedule_long_runs_cpu(stages, this->get_target());
    } else {
      schedule_short_runs_cpu(stages, in.width(), in.dim(1).stride());
    }
  }
};

class Reduce : public Runs<Reduce> {
 public:
  GeneratorParam<std::string> combination{"combination", "add"};

  Input<double> divisor{"divisor"};
  Output<Buffer<float, 2>> out{"out"};

  void generate() {
    reduce(in, combination.value() == "add" ? summing(divisor) : choosing(combination), out);
  }
};

class IndexOfBest : public Runs<IndexOfBest> {
 public:
  Input<int32_t> flip{"flip"};
  Output<Buffer<float, 2>> out{"out"};

  void generate() { reduce(in, ranking(flip), out); }
};

Func terms_of(const Func& in, GeneratorInput<Buffer<float, 2>>& terms) {
  start_at_zero(terms);
  Func elements{"elements"};
  elements(c, x, y) = as_term(in(c, x, y), terms, c);
  return elements;
}

class SumTerms : public Runs<SumTerms> {
 public:
  Input<Buffer<float, 2>> terms{"terms"};
  Input<double> divisor{"divisor"};
  Output<Buffer<float, 2>> out{"out"};

  void generate() { reduce(terms_of(in, terms), summing(divisor), out); }
};

class PoolTerms : public Generator<PoolTerms> {
 public:
  GeneratorParam<Type> accumulator{"accumulator", Float(32)};

  Input<Buffer<float, 3>> in{"in"};
  Input<Buffer<float, 2>> terms{"terms"};
  Output<Buffer<float, 2>> out{"out"};

  void generate() {
    ReductionStages stages = mean_in_order(terms_of(in, terms), in.height(), accumulator);
    out = stages.result;
    start_at_zero(in, out);
    schedule_runs_side_by_side_cpu(stages, fewest_term_channels);
  }
};

}  // namespace
}  // namespace sylvite::arithmetic

HALIDE_REGISTER_GENERATOR(sylvite::arithmetic::Combine, combine)
HALIDE_REGISTER_GENERATOR(sylvite::arithmetic::Apply, apply)
HALIDE_REGISTER_GENERATOR(sylvite::arithmetic::ApplyPower, apply_power)
HALIDE_REGISTER_GENERATOR(sylvite::arithmetic::CopyFloats, copy_floats)
HALIDE_REGISTER_GENERATOR(sylvite::arithmetic::Reduce, reduce)
HALIDE_REGISTER_GENERATOR(sylvite::arithmetic::IndexOfBest, index_of_best)
HALIDE_REGISTER_GENERATOR(sylvite::arithmetic::SumTerms, sum_terms)
HALIDE_REGISTER_GENERATOR(sylvite::arithmetic::PoolTerms, pool_terms)
