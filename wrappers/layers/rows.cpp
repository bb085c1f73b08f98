// The layers that treat each row of a matrix on its own.

#include <algorithm>
#include <array>
#include <bit>
#include <span>

#include "generators/layers/layout.h"
#include "kernels/layers.h"
#include "runtime/call.h"
#include "schedules/layers/plan/estimate.h"
#include "schedules/plan/rounding.h"
#include "sylvite/layers.h"
#include "wrappers/layers/checks.h"

namespace sylvite {
namespace {

using runtime::ShapeClass;

constexpr double nanoseconds_per_element = 0.1;
constexpr double nanoseconds_per_exponential = 0.55;
/// With their powers, these stay in the L1 cache.
constexpr int64_t softmax_block_elements = 4096;

template <class T, class U>
Checks check_rows(const char* name, const View<T, 2>& x, const View<U, 2>& out, int64_t out_width,
                  const Context& context) {
  Checks checks(name, context);
  checks.require_cpu();
  checks.shape({"out", out}, std::array{x.extent(0), out_width});
  checks.output({"out", out});
  checks.input({"x", x});
  return checks;
}

/// Starting a row takes as long as 16 elements.
template <class T>
double elements(const View<T, 2>& x) {
  return static_cast<double>(x.extent(0)) * static_cast<double>(x.extent(1) + 16);
}

void bytes_to_floats(const View<const uint8_t, 2>& x, uint8_t zero_point, const View<float, 2>& out,
                     const Context& context) {
  check_rows("to_floats", x, out, x.extent(1), context);
  runtime::Call call(context, nanoseconds_per_element * elements(x));
  if (!is_empty(out)) {
    call.run(kernels::bytes_to_floats, ShapeClass::general, x, zero_point, out);
  }
}

void run_softmax(const char* name, const FloatRows& x, bool logarithm, const View<float, 2>& out,
                 const Context& context) {
  check_rows(name, x, out, x.extent(1), context);
  const int64_t rows = x.extent(0), columns = x.extent(1);
  const bool is_narrow = columns <= narrow_softmax_columns;
  // An element of a narrow row takes twice as long, but nothing is spent on starting the row.
  const double work = is_narrow ? 2 * static_cast<double>(rows * columns) : elements(x);
  runtime::Call call(context, layers::nanoseconds_on(context, nanoseconds_per_exponential * work));
  if (is_empty(out)) {
    return;
  }
  if (is_narrow) {
    return call.run(kernels::softmax, ShapeClass::general, x, logarithm, out);
  }
  const int64_t block =
      std::clamp<int64_t>(softmax_block_elements / columns, 1, softmax_block_rows);
  call.for_each_task(ceil_div(rows, block), [&](int64_t index, runtime::Call& its_call) {
    const int64_t first = index * block, count = std::min(block, rows - first);
    const FloatRows in = x.slice(0, first, count);
    const View<float, 2> powers = out.slice(0, first, count);
    std::array<float, softmax_block_rows> peaks{}, totals{};
    const View<float, 1> peak(peaks.data(), {count}), total(totals.data(), {count});
    its_call.run(kernels::softmax_powers, ShapeClass::general, in, peak, powers, total);
    its_call.run(kernels::softmax_finish, ShapeClass::general, in, peak, total, logarithm, powers);
  });
}

}  // namespace

bool layers::all_finite(std::span<const float> values, const Context& context) {
  uint32_t seen = 0;
  runtime::Call(context, /*nanoseconds=*/0)
      .run(kernels::survey_finite, ShapeClass::general,
           View<const float, 1>(values.data(), {std::ssize(values)}),
           View<uint32_t, 1>(&seen, {1}));
  return std::bit_cast<float>(seen) == 0;
}

void pointwise(const FloatRows& x, const PointwiseSteps& steps, const View<float, 2>& out,
               const Context& context) {
  const Checks checks = check_rows("pointwise", x, out, x.extent(1), context);
  // The kernel reads every operand, so x stands in for those that are absent.
  const auto operand = [&](const char* name, const std::optional<View<const float, 1>>& vector) {
    if (!vector.has_value()) {
      return View<const float, 1>(x.data(), {x.extent(1)});
    }
    layers::check_vector(checks, name, *vector, x.extent(1));
    return *vector;
  };
  const View<const float, 1> scale = operand("scale", steps.scale);
  const View<const float, 1> bias = operand("bias", steps.bias);
  const View<const float, 1> slope = operand("slope", steps.slope);
  if (steps.residual.has_value()) {
    checks.shape({"residual", *steps.residual}, x.extents());
    checks.input({"residual", *steps.residual});
  }
  if (!(steps.lowest <= steps.highest)) {
    checks.fail(ErrorCode::bad_value, "lowest is ", steps.lowest, " but must be at most highest, ",
                steps.highest);
  }
  runtime::Call call(context, nanoseconds_per_element * elements(x));
  if (!is_empty(out)) {
    call.run(kernels::pointwise, ShapeClass::general, x, scale, steps.scale.has_value(),
             steps.divide, bias, steps.bias.has_value(), steps.residual.value_or(x),
             steps.residual.has_value(), slope, steps.slope.has_value(), steps.lowest,
             steps.highest, out);
  }
}

void threshold_bits(const FloatRows& x, const Thresholds& thresholds, const View<uint32_t, 2>& out,
                    const Context& context) {
  const Checks checks = check_rows("threshold_bits", x, out, packed_words(x.extent(1)), context);
  layers::check_thresholds(checks, thresholds, x.extent(1));
  runtime::Call call(context, nanoseconds_per_element * elements(x));
  if (!is_empty(out)) {
    call.run(kernels::threshold_bits, ShapeClass::general, x, thresholds.levels, thresholds.flip,
             out);
  }
}

void to_floats(const View<const uint8_t, 2>& x, const View<float, 2>& out, const Context& context) {
  bytes_to_floats(x, 0, out, context);
}

void to_floats(const View<const int8_t, 2>& x, const View<float, 2>& out, const Context& context) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(x.data());
  bytes_to_floats({bytes, x.extents(), x.strides(), x.memory()}, 128, out, context);
}

void softmax(const FloatRows& x, const View<float, 2>& out, const Context& context) {
  run_softmax("softmax", x, false, out, context);
}

void log_softmax(const FloatRows& x, const View<float, 2>& out, const Context& context) {
  run_softmax("log_softmax", x, true, out, context);
}

}  // namespace sylvite
