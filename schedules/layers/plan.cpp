// The layers that treat each row of a matrix on its own. Each has just one way to do a call.
#include "schedules/layers/plan.h"

#include <algorithm>
#include <bit>
#include <span>

#include "generators/layers/layout.h"
#include "kernels/layers.h"
#include "runtime/call.h"
#include "schedules/plan/scratch.h"
#include "schedules/plan/tiling.h"
#include "wrappers/layers/checks.h"

namespace sylvite::layers {
namespace {

using runtime::ShapeClass;

constexpr double nanoseconds_per_element = 0.1;
constexpr double nanoseconds_per_exponential = 0.55;

/// Starting a row takes as long as 16 elements.
template <class T>
double elements(const View<T, 2>& x) {
  return static_cast<double>(x.extent(0)) * static_cast<double>(x.extent(1) + 16);
}

/// For a kernel that takes `x` first, and shares its rows among the threads itself.
template <class Kernel, class T, class... Arguments>
void run_on_rows(const Context& context, Kernel kernel, const View<T, 2>& x,
                 const Arguments&... arguments) {
  runtime::Call call(context, nanoseconds_per_element * elements(x));
  if (!is_empty(x)) {
    call.run(kernel, ShapeClass::general, x, arguments...);
  }
}

}  // namespace

bool all_finite(std::span<const float> values, const Context& context) {
  uint32_t seen = 0;
  runtime::Call(context, /*nanoseconds=*/0)
      .run(kernels::survey_finite, ShapeClass::general,
           View<const float, 1>(values.data(), {std::ssize(values)}),
           View<uint32_t, 1>(&seen, {1}));
  return std::bit_cast<float>(seen) == 0;
}

void run_pointwise(const FloatRows& x, const PointwiseSteps& steps, const View<float, 2>& out,
                   const Context& context) {
  // The kernel reads every operand, so x stands in for those that are absent.
  const View<const float, 1> row(x.data(), {x.extent(1)});
  run_on_rows(context, kernels::pointwise, x, steps.scale.value_or(row), steps.scale.has_value(),
              steps.divide, steps.bias.value_or(row), steps.bias.has_value(),
              steps.residual.value_or(x), steps.residual.has_value(), steps.slope.value_or(row),
              steps.slope.has_value(), steps.lowest, steps.highest, out);
}

void run_thresholds(const FloatRows& x, const Thresholds& thresholds, const View<uint32_t, 2>& out,
                    const Context& context) {
  run_on_rows(context, kernels::threshold_bits, x, thresholds.levels, thresholds.flip, out);
}

void run_to_floats(const View<const uint8_t, 2>& x, bool is_signed, const View<float, 2>& out,
                   const Context& context) {
  const uint8_t zero_point = is_signed ? 128 : 0;
  run_on_rows(context, kernels::bytes_to_floats, x, zero_point, out);
}

void run_softmax(const FloatRows& x, bool logarithm, const View<float, 2>& out,
                 const Context& context) {
  const int64_t rows = x.extent(0), columns = x.extent(1);
  // Neither set of kernels takes the other's rows.
  const bool is_narrow = columns <= narrow_softmax_columns;
  // An element of a narrow row takes twice as long, but nothing is spent on starting the row.
  const double work = is_narrow ? 2 * static_cast<double>(rows * columns) : elements(x);
  runtime::Call call(context, nanoseconds_on(context, nanoseconds_per_exponential * work));
  if (is_empty(out)) {
    return;
  }
  if (is_narrow) {
    return call.run(kernels::softmax, ShapeClass::general, x, logarithm, out);
  }
  const int64_t block = std::min<int64_t>(
      thresholds::layers::softmax_block_elements(call.isa()) / columns, softmax_block_rows);
  Tiling<1>({rows}, {block}).for_each(call, [&](const auto& tile, runtime::Call& inner) {
    const auto [first, count] = tile[0];
    const FloatRows in = x.slice(0, first, count);
    const View<float, 2> powers = out.slice(0, first, count);
    Scratch<float, softmax_block_rows> peaks(count), totals(count);
    const View<float, 1> peak(peaks.data(), {count}), total(totals.data(), {count});
    inner.run(kernels::softmax_powers, ShapeClass::general, in, peak, powers, total);
    inner.run(kernels::softmax_finish, ShapeClass::general, in, peak, total, logarithm, powers);
  });
}

}  // namespace sylvite::layers
