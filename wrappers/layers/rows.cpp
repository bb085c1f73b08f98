// The layers that treat each row of a matrix on its own.

#include <array>

#include "schedules/layers/plan.h"
#include "sylvite/layers.h"
#include "wrappers/layers/checks.h"

namespace sylvite {
namespace {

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

}  // namespace

void pointwise(const FloatRows& x, const PointwiseSteps& steps, const View<float, 2>& out,
               const Context& context) {
  const Checks checks = check_rows("pointwise", x, out, x.extent(1), context);
  const auto check_operand = [&](const char* name, const auto& vector) {
    if (vector.has_value()) {
      layers::check_vector(checks, name, *vector, x.extent(1));
    }
  };
  check_operand("scale", steps.scale);
  check_operand("bias", steps.bias);
  check_operand("slope", steps.slope);
  if (steps.residual.has_value()) {
    checks.shape({"residual", *steps.residual}, x.extents());
    checks.input({"residual", *steps.residual});
  }
  if (!(steps.lowest <= steps.highest)) {
    checks.fail(ErrorCode::bad_value, "lowest is ", steps.lowest, " but must be at most highest, ",
                steps.highest);
  }
  layers::run_pointwise(x, steps, out, context);
}

void threshold_bits(const FloatRows& x, const Thresholds& thresholds, const View<uint32_t, 2>& out,
                    const Context& context) {
  const Checks checks = check_rows("threshold_bits", x, out, packed_words(x.extent(1)), context);
  layers::check_thresholds(checks, thresholds, x.extent(1));
  layers::run_thresholds(x, thresholds, out, context);
}

void to_floats(const View<const uint8_t, 2>& x, const View<float, 2>& out, const Context& context) {
  check_rows("to_floats", x, out, x.extent(1), context);
  layers::run_to_floats(x, /*is_signed=*/false, out, context);
}

void to_floats(const View<const int8_t, 2>& x, const View<float, 2>& out, const Context& context) {
  check_rows("to_floats", x, out, x.extent(1), context);
  const auto* bytes = reinterpret_cast<const uint8_t*>(x.data());
  layers::run_to_floats({bytes, x.extents(), x.strides()}, /*is_signed=*/true, out, context);
}

void softmax(const FloatRows& x, const View<float, 2>& out, const Context& context) {
  check_rows("softmax", x, out, x.extent(1), context);
  layers::run_softmax(x, /*logarithm=*/false, out, context);
}

void log_softmax(const FloatRows& x, const View<float, 2>& out, const Context& context) {
  check_rows("log_softmax", x, out, x.extent(1), context);
  layers::run_softmax(x, /*logarithm=*/true, out, context);
}

}  // namespace sylvite
