// Arithmetic on floats, element by element and along runs. Under strict_float every step is one of
// IEEE 754's, so every target gives the same bits. A NaN gives a NaN.
#pragma once

#include <Halide.h>

#include <functional>
#include <map>
#include <numbers>
#include <string>

#include "generators/arithmetic/elementary.h"
#include "generators/arithmetic/layout.h"
#include "generators/output_step/formula.h"

namespace sylvite::arithmetic {

using Binary = std::function<Expr(const Expr&, const Expr&)>;

inline const std::map<std::string, Binary> combinations = {
    {"add", std::plus()},
    {"subtract", std::minus()},
    {"multiply", std::multiplies()},
    {"divide", std::divides()},
    {"maximum", [](const Expr& a,
                   const Expr& b) { return select(is_not_a_number(b), b, no_less_than(a, b)); }},
    {"minimum", [](const Expr& a,
                   const Expr& b) { return select(is_not_a_number(b), b, no_more_than(a, b)); }},
};

inline Expr bounded(const Expr& x, float reach) {
  const Expr bound = Halide::Internal::make_const(x.type(), reach);
  return no_more_than(no_less_than(x, -bound), bound);
}

/// e^-|x|, which cannot overflow.
inline Exponential decay(const Expr& x) {
  return Exponential(no_less_than(float_of(bits_of(x) | INT32_MIN), -Exponential::reach));
}

/// factor / (1 + e^-z), given e^-|z| and an `x` with the sign of z.
inline Expr gated(const Expr& factor, const Expr& x, const Exponential& decayed) {
  const Expr quotient = factor / (1 + decayed.value());
  return select(x < 0, decayed.times(quotient), quotient);
}

inline Expr sigmoid(const Expr& x) {
  const Expr decayed = decay(x).value();
  return select(x < 0, decayed, 1.0F) / (1 + decayed);
}

inline Expr silu(const Expr& x) { return gated(no_less_than(x, -Exponential::reach), x, decay(x)); }

/// m / (m + 2), where m = e^2x - 1 is found with no cancellation. From 10 on it rounds to 1.
inline Expr hyperbolic_tangent(const Expr& x) {
  const Exponential grown(2 * no_more_than(magnitude(x), 10.0F));
  const Expr scale = Exponential::two_to(grown.k);
  const Expr m = scale * grown.excess + (scale - 1);
  return with_sign_of(x, m / (m + 2));
}

/// x (1 + tanh(u)) / 2 = x / (1 + e^-2u). Below -11 it rounds to 0.
inline Expr gelu_tanh(const Expr& x) {
  constexpr float reach = 11;
  constexpr double slope = -2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const Expr a = Halide::cast<double>(no_more_than(magnitude(x), reach));
  const Expr exponent = a * polynomial(a * a, {slope, 0.044715 * slope});
  return gated(no_less_than(x, -reach), x, Exponential::of_double(exponent));
}

/// The normal distribution's tail beyond a is e^(-a^2 / 2) times a ratio of polynomials, with a
/// relative error of 7e-9. From 15 on its product with a rounds to 0.
inline Expr gelu(const Expr& x) {
  const Expr a = no_more_than(magnitude(x), 15.0F);
  const Expr ratio = polynomial(a, {0.5, 0.43857774, 0.18341814, 0.04068717, 0.00412199}) /
                     polynomial(a, {1, 1.6750404, 1.203321, 0.4699467, 0.10199386, 0.010332182});
  // With 12 bits, its square is exact.
  const Expr head = float_of(bits_of(a) & ~0xFFF);
  const Exponential bell(-0.5F * (head * head), 0.5F * ((head - a) * (head + a)));
  return no_less_than(x, 0.0F) - bell.times(a * ratio);
}

/// Both polynomials have the least error in the result, 2e-8. From 4 on it rounds to 1.
inline Expr error_function(const Expr& x) {
  const Expr a = no_more_than(magnitude(x), 4.0F);
  const Expr near = a + a * polynomial(a * a, {0.12837917, -0.37612626, 0.112835854, -0.026853813,
                                               0.00518833, -0.00080102135, 7.8539226e-05});
  const Exponential rest(polynomial(
      a - 1, {-1.8496056, -2.6389585, -0.84322697, -0.04102591, 0.009026004, -0.0011504198}));
  return with_sign_of(x, select(a < 1, near, 1 - (1 + rest.excess) * Exponential::two_to(rest.k)));
}

inline Expr hard_swish(const Expr& x) {
  const Expr above = no_less_than(x, -3.0F);
  return select(x > 3, x, above * ((above + 3) / 6));
}

inline Expr softplus(const Expr& x) {
  return no_less_than(x, 0.0F) + log_of_one_plus(decay(x).value(), 7);
}

inline Expr logarithm(const Expr& x) {
  return select(x < 0, std::numeric_limits<float>::quiet_NaN(),
                log_of_magnitude(magnitude(x), x.type()));
}

inline const std::map<std::string, std::function<Expr(const Expr&)>> functions = {
    {"sigmoid", sigmoid},
    {"tanh", hyperbolic_tangent},
    {"silu", silu},
    {"gelu", gelu},
    {"gelu_tanh", gelu_tanh},
    {"hard_swish", hard_swish},
    {"softplus", softplus},
    {"erf", error_function},
    {"exp", [](const Expr& x) { return Exponential(bounded(x, Exponential::reach)).value(); }},
    {"log", logarithm},
    {"sqrt", [](const Expr& x) { return Halide::sqrt(x); }},
    {"inverse_sqrt", [](const Expr& x) { return 1 / Halide::sqrt(x); }},
    {"cube", [](const Expr& x) { return x * x * x; }},
};

/// C's pow, for a finite exponent. `of_minus_one` is -1 to that exponent: 1, -1 or NaN.
inline Expr power(const Expr& x, const Expr& exponent, const Expr& of_minus_one) {
  const Expr z = Halide::cast<double>(exponent) * log_of_magnitude(magnitude(x), Halide::Float(64));
  const Expr positive = Exponential::of_double(bounded(z, Exponential::reach)).value();
  // Minus zero and minus infinity have every power.
  const Expr has_sign = bits_of(x) < 0 && (of_minus_one < 0 || (x < 0 && x > -infinity));
  return select(bits_of(magnitude(exponent)) == 0, 1.0F, has_sign, positive * of_minus_one,
                positive);
}

/// `x`, of channel `c`, after a scale, a bias and a PReLU, whose constants are terms(c, step).
inline Expr as_term(Expr x, const Halide::Func& terms, const Expr& c) {
  int row = 0;
  for (const Arithmetic step : {Arithmetic::scale, Arithmetic::offset, Arithmetic::prelu}) {
    x = rounded_step(step, x, terms(c, row++));
  }
  return x;
}

struct Reducer {
  Binary start;  ///< What an element and its index count as.
  Binary combine;
  std::function<Expr(const Expr&)> finish;
  bool may_repeat = true;  ///< Whether an element may count twice.
};

/// A sum is taken in double, divided, and rounded once.
inline Reducer summing(const Expr& divisor) {
  return {
      [](const Expr& x, const Expr& /*index*/) { return strict_float(Halide::cast<double>(x)); },
      [](const Expr& a, const Expr& b) { return strict_float(a + b); },
      [=](const Expr& sum) { return strict_float(Halide::cast<float>(sum / divisor)); }, false};
}

inline Reducer choosing(const std::string& combination) {
  return {[](const Expr& x, const Expr& /*index*/) { return x; },
          [=](const Expr& a, const Expr& b) {
            return strict_float(combinations.at(combination)(a, b));
          },
          [](const Expr& x) { return x; }};
}

/// The first index of the greatest, or with a `flip` of -1 the least. A NaN is above any number,
/// and both zeros are equal. A rank is the order of the value, and below that the index, reversed.
inline Reducer ranking(const Expr& flip) {
  using namespace Halide;
  constexpr int last = (1 << ranked_index_bits) - 1;
  const auto rank = [=](const Expr& x, const Expr& index) {
    const Expr size = bits_of(magnitude(x));
    const Expr order = select(is_not_a_number(x), INT32_MAX, bits_of(x) < 0, -size, size);
    return (cast<int64_t>(order ^ flip) << ranked_index_bits) | cast<int64_t>(last - index);
  };
  return {rank, [](const Expr& a, const Expr& b) { return max(a, b); },
          [=](const Expr& best) { return cast<float>(last - cast<int32_t>(best & last)); }};
}

/// The reduction of x(i, run, row) over i.
struct ReductionStages {
  Halide::Var part{"part"}, run{"run"}, row{"row"};
  Halide::Func partial{"partial"};  ///< (part, run, row), or (run, row) for short runs.
  Halide::Func result{"reduced"};   ///< (run, row)
};

inline ReductionStages reduction(const Halide::Func& x, const Expr& length, const Reducer& reducer,
                                 bool is_long) {
  using namespace Halide;
  constexpr int parts = reduction_parts;
  ReductionStages s;
  const auto& [part, run, row, partial, result] = s;
  const Binary& combine = reducer.combine;
  const auto term = [&](const Expr& i) {
    return reducer.start(x(unsafe_promise_clamped(i, 0, length - 1), s.run, s.row), i);
  };

  Expr whole;
  if (is_long) {
    // The parts start on the last elements. A sum leaves out those that a step will reach.
    const Expr steps = (length - 1) / parts, last = length - parts + part;
    const RDom step(0, steps, "step");
    partial(part, run, row) =
        reducer.may_repeat ? term(last) : select(last >= steps * parts, term(last), Expr(0.0));
    partial(part, run, row) = combine(partial(part, run, row), term(step * parts + part));
    const auto pair = [&](int first) {
      return combine(s.partial(first, s.run, s.row), s.partial(first + 4, s.run, s.row));
    };
    whole = combine(combine(pair(0), pair(2)), combine(pair(1), pair(3)));
  } else {
    const RDom next(1, length - 1, "next");
    partial(run, row) = term(0);
    partial(run, row) = combine(partial(run, row), term(next));
    whole = partial(run, row);
  }
  result(run, row) = reducer.finish(whole);
  return s;
}

/// The mean of x(run, i, row) over i. It is summed in order and divided in `type`, as a pool's is.
inline ReductionStages mean_in_order(const Halide::Func& x, const Expr& length, Halide::Type type) {
  using namespace Halide;
  ReductionStages s;
  const auto& [part, run, row, partial, result] = s;
  const RDom next(0, length, "next");
  partial(run, row) = cast(type, 0);
  partial(run, row) = strict_float(partial(run, row) + cast(type, x(run, next, row)));
  result(run, row) = strict_float(cast<float>(partial(run, row) / cast(type, length)));
  return s;
}

}  // namespace sylvite::arithmetic
