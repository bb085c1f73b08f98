#include "sylvite/binary_gemm.h"

#include <array>
#include <cmath>
#include <cstdint>
#include <optional>

#include "schedules/binary_gemm/plan.h"
#include "sylvite/pack_bits.h"
#include "wrappers/checks.h"
#include "wrappers/pack_weights/checks.h"

namespace sylvite {
namespace {

using Floats = View<const float, 1>;

void check_words(const Checks& checks, const char* name, const Words& words) {
  const int64_t stride = words.extent(0) > 1 && !is_empty(words) ? words.stride(0) : 0;
  if (stride < -max_word_stride || stride > max_word_stride) {
    checks.fail(ErrorCode::too_large, name, " has a row stride of ", stride,
                " words but it must not exceed ", max_word_stride, " in size");
  }
  checks.input({name, words});
}

Words::Extents checked_shape(const Checks& checks, const Words& a, const Weights& b,
                             int64_t depth) {
  check_weights_shape(checks, b, depth);
  if (a.extent(1) != packed_words(depth)) {
    checks.fail(ErrorCode::bad_shape, "a has shape ", to_string(Shape(a.extents())),
                " but a depth of ", depth, " needs ", packed_words(depth), " words in each row");
  }
  return {a.extent(0), b.columns()};
}

template <class T>
void check_operands(Checks& checks, const Words& a, const Weights& b, int64_t depth,
                    const View<T, 2>& out) {
  checks.shape({"out", out}, checked_shape(checks, a, b, depth));
  checks.output({"out", out});
  check_words(checks, "a", a);
  if (b.packed() == nullptr) {
    check_words(checks, "b", b.words());
  } else {
    checks.place("b", b.packed()->memory(), b.packed()->device());
  }
}

void check_floats(const Checks& checks, const char* name, const std::optional<Floats>& values,
                  int64_t count) {
  if (values.has_value()) {
    checks.shape({name, *values}, std::array{count});
    checks.input({name, *values});
  }
}

Words::Extents product_shape(const char* function, const Words& a, const Weights& b,
                             int64_t depth) {
  const Checks checks(function);
  const Words::Extents shape = checked_shape(checks, a, b, depth);
  checks.extents("the product", shape);
  return shape;
}

}  // namespace

Words::Extents binary_gemm_shape(const Words& a, const Weights& b, int64_t depth) {
  return product_shape("binary_gemm", a, b, depth);
}

Words::Extents binary_gemm_q8_8_shape(const Words& a, const Weights& b, int64_t depth) {
  return product_shape("binary_gemm_q8_8", a, b, depth);
}

void binary_gemm(const Words& a, const Weights& b, int64_t depth, const View<int32_t, 2>& out,
                 const Context& context) {
  Checks checks("binary_gemm", context);
  check_operands(checks, a, b, depth, out);
  xnor_gemm::multiply(a, b, depth, xnor_gemm::Dots{out}, context);
}

void binary_gemm(const Words& a, const Weights& b, int64_t depth, const View<float, 2>& out,
                 const FloatOutput& options, const Context& context) {
  Checks checks("binary_gemm", context);
  check_operands(checks, a, b, depth, out);
  check_floats(checks, "row_scale", options.row_scale, out.extent(0));
  check_floats(checks, "column_scale", options.column_scale, out.extent(1));
  check_floats(checks, "bias", options.bias, out.extent(1));
  xnor_gemm::multiply(a, b, depth, xnor_gemm::ScaledFloats{out, options}, context);
}

void binary_gemm_q8_8(const Words& a, const Weights& b, int64_t depth, const Floats& row_scale,
                      const View<int16_t, 2>& out, const Context& context) {
  Checks checks("binary_gemm_q8_8", context);
  check_operands(checks, a, b, depth, out);
  check_floats(checks, "row_scale", row_scale, out.extent(0));
  // The host cannot read a device's scales without a wait.
  for (int64_t m = 0; m < out.extent(0) && context.memory() == Memory::host; ++m) {
    if (const float scale = row_scale(m); !std::isfinite(scale)) {
      checks.fail(ErrorCode::bad_value, "row_scale[", m, "] is ",
                  std::isnan(scale) ? "NaN" : "infinite", " but must be a finite float32");
    }
  }
  xnor_gemm::multiply(a, b, depth, xnor_gemm::FixedPoint{out, row_scale}, context);
}

}  // namespace sylvite
