#include "schedules/arithmetic/plan.h"

#include <array>
#include <cmath>
#include <limits>

#include "generators/arithmetic/layout.h"
#include "kernels/arithmetic.h"
#include "schedules/arithmetic/plan/elements.h"

namespace sylvite::arithmetic {
namespace {

using runtime::Call;
constexpr auto general = runtime::ShapeClass::general;

/// The nanoseconds of an element: for one step, for a polynomial or two, and for those in double.
constexpr double step_time = 0.1, function_time = 0.3, power_time = 1;

template <class Kernel, class... Scalars>
void run_function(Kernel kernel, double time, const FloatImages& x, const View<float, 4>& out,
                  const Context& context, Scalars... scalars) {
  for_each_part(std::array{x}, out, time, context, [&](Call& call, const Elements<1>& part) {
    call.run(kernel, general, part.inputs[0], scalars..., part.out);
  });
}

}  // namespace

void combine(Combination combination, const FloatImages& a, const FloatImages& b,
             const View<float, 4>& out, const Context& context) {
  using namespace kernels;
  static constexpr std::array in_order = {combine_add,    combine_subtract, combine_multiply,
                                          combine_divide, combine_maximum,  combine_minimum};
  const auto kernel = in_order.at(static_cast<size_t>(combination));
  for_each_part(std::array{a, b}, out, step_time, context, [&](Call& call, const auto& part) {
    call.run(kernel, general, part.inputs[0], part.inputs[1], part.out);
  });
}

void apply(Function function, const FloatImages& x, const View<float, 4>& out,
           const Context& context) {
  using namespace kernels;
  static constexpr std::array in_order = {
      apply_sigmoid,  apply_tanh, apply_silu, apply_gelu, apply_gelu_tanh, apply_hard_swish,
      apply_softplus, apply_erf,  apply_exp,  apply_log,  apply_sqrt};
  const bool is_quick = function == Function::hard_swish || function == Function::sqrt;
  run_function(in_order.at(static_cast<size_t>(function)), is_quick ? step_time : function_time, x,
               out, context);
}

void power(const FloatImages& x, float exponent, const View<float, 4>& out,
           const Context& context) {
  constexpr float one = 1;
  const FloatImages ones(&one, {1, 1, 1, 1});
  if (exponent == 1 || exponent == 2) {
    combine(Combination::multiply, x, exponent == 1 ? ones : x, out, context);
  } else if (exponent == -1) {
    combine(Combination::divide, ones, x, out, context);
  } else if (exponent == 0.5F) {
    apply(Function::sqrt, x, out, context);
  } else if (exponent == -0.5F || exponent == 3) {
    run_function(exponent == 3 ? kernels::apply_cube : kernels::apply_inverse_sqrt, step_time, x,
                 out, context);
  } else {
    const float parity = std::abs(std::fmod(exponent, 2.0F));
    const float of_minus_one =
        parity == std::trunc(parity) ? 1 - 2 * parity : std::numeric_limits<float>::quiet_NaN();
    run_function(kernels::apply_power, power_time, x, out, context, exponent, of_minus_one);
  }
}

void reduce(Reduction reduction, const FloatRows& x, const View<float, 2>& out,
            const Context& context) {
  using namespace kernels;
  static constexpr std::array for_short = {reduce_short_add, reduce_short_add, reduce_short_maximum,
                                           reduce_short_minimum};
  static constexpr std::array for_long = {reduce_long_add, reduce_long_add, reduce_long_maximum,
                                          reduce_long_minimum};
  if (is_empty(out)) {
    return;
  }
  const auto [rows, runs] = out.extents();
  const int64_t length = x.extent(1) / runs;
  const auto kernel =
      (length < reduction_parts ? for_short : for_long).at(static_cast<size_t>(reduction));
  const auto divisor = static_cast<double>(reduction == Reduction::mean ? length : 1);

  // The kernels want many runs in a row, so evenly spaced ones all go into one.
  View<const float, 3> terms(x.data(), {rows, runs, length}, {x.stride(0), length, 1});
  View<float, 2> results = out;
  if (runs == 1) {
    terms = {x.data(), {1, rows, length}, {0, x.stride(0), 1}};
    results = {out.data(), {1, rows}, {0, out.stride(0)}};
  } else if (x.stride(0) == x.extent(1) && out.stride(0) == runs) {
    terms = {x.data(), {1, rows * runs, length}};
    results = {out.data(), {1, rows * runs}};
  }

  Call call(context, step_time * static_cast<double>(rows * x.extent(1)));
  const int64_t room = thresholds::arithmetic::tile_elements(call.isa()) / length;
  Tiling<2>(results.extents(), {room / results.extent(1), room})
      .for_each(call, [&](const auto& tile, Call& inner) {
        const auto part = [&](const auto& array) {
          return array.slice(0, tile[0].first, tile[0].count)
              .slice(1, tile[1].first, tile[1].count);
        };
        inner.run(kernel, general, part(terms), divisor, part(results));
      });
}

}  // namespace sylvite::arithmetic
