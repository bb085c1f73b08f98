#include "schedules/arithmetic/plan.h"

#include <array>
#include <cmath>
#include <limits>

#include "generators/arithmetic/layout.h"
#include "generators/layers/layout.h"
#include "kernels/arithmetic.h"
#include "schedules/arithmetic/plan/elements.h"
#include "schedules/arithmetic/plan/runs.h"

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

double divisor_of(Reduction reduction, int64_t length) {
  return static_cast<double>(reduction == Reduction::mean ? length : 1);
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
  const int64_t length = x.extent(1) / out.extent(1);
  const auto kernel =
      (length < reduction_parts ? for_short : for_long).at(static_cast<size_t>(reduction));
  reduce_runs(kernel, x, out, context, divisor_of(reduction, length));
}

void sum_terms(Reduction reduction, const FloatRows& x, const FloatRows& terms,
               const View<float, 2>& out, const Context& context) {
  reduce_runs(kernels::sum_terms, x, out, context, terms, divisor_of(reduction, x.extent(1)));
}

void pool_terms(const View<const float, 3>& x, const FloatRows& terms, const View<float, 2>& out,
                const Context& context) {
  if (is_empty(out)) {
    return;
  }
  const auto [images, pixels, channels] = x.extents();
  const auto kernel = pixels > longest_float_sum ? kernels::pool_terms_long : kernels::pool_terms;
  Call call(context, step_time * static_cast<double>(images * pixels * channels));
  const int64_t room = thresholds::arithmetic::tile_elements(call.isa()) / pixels;
  Tiling<2>({images, channels / fewest_term_channels},
            {room / channels, room / fewest_term_channels})
      .for_each(call, [&](const auto& tile, Call& inner) {
        // The last tile also takes the channels that are left over.
        const int64_t first = tile[1].first * fewest_term_channels, left = x.extent(2) - first;
        const int64_t whole = tile[1].count * fewest_term_channels;
        const int64_t count = left < whole + fewest_term_channels ? left : whole;
        inner.run(kernel, general, x.slice(0, tile[0].first, tile[0].count).slice(2, first, count),
                  terms.slice(1, first, count),
                  out.slice(0, tile[0].first, tile[0].count).slice(1, first, count));
      });
}

}  // namespace sylvite::arithmetic
