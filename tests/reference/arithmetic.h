// Arithmetic on single numbers, in double.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>
#include <numeric>
#include <string_view>
#include <vector>

namespace sylvite::reference {

/// `name` is that of the builder's method.
inline double combined(std::string_view name, double a, double b) {
  if (name == "add" || name == "subtract") {
    return name == "add" ? a + b : a - b;
  }
  if (name == "multiply" || name == "divide") {
    return name == "multiply" ? a * b : a / b;
  }
  if (std::isnan(a) || std::isnan(b)) {
    return std::numeric_limits<double>::quiet_NaN();
  }
  return name == "maximum" ? std::max(a, b) : std::min(a, b);
}

/// `name` is that of a Function. Those that gate x have their limit, 0, at minus infinity.
inline double applied(std::string_view name, double x) {
  const auto sigmoid = [](double z) { return 1 / (1 + std::exp(-z)); };
  const auto gated = [&](double gate) { return gate == 0 ? 0 : x * gate; };
  if (name == "sigmoid") {
    return sigmoid(x);
  }
  if (name == "silu") {
    return gated(sigmoid(x));
  }
  if (name == "gelu") {
    return gated(std::erfc(-x / std::numbers::sqrt2) / 2);
  }
  if (name == "gelu_tanh") {
    return gated(sigmoid(2 * std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
  }
  if (name == "hard_swish") {
    return gated(std::clamp(x + 3, 0.0, 6.0) / 6);
  }
  if (name == "softplus") {
    return x > 100 ? x : std::log1p(std::exp(x));
  }
  if (name == "tanh" || name == "erf") {
    return name == "tanh" ? std::tanh(x) : std::erf(x);
  }
  if (name == "exp" || name == "log") {
    return name == "exp" ? std::exp(x) : std::log(x);
  }
  return std::sqrt(x);
}

/// `name` is that of a Reduction.
inline double reduced(std::string_view name, const float* values, int64_t count) {
  const bool adds = name == "sum" || name == "mean";
  const std::string_view extreme = name == "max" ? "maximum" : "minimum";
  double result = values[0];
  for (int64_t i = 1; i < count; ++i) {
    result = adds ? result + values[i] : combined(extreme, result, values[i]);
  }
  return name == "mean" ? result / static_cast<double>(count) : result;
}

/// The indices of all the values, best first.
inline std::vector<int64_t> ranked(const float* values, int64_t count, bool largest) {
  const auto is_below = [](float a, float b) { return a < b || (std::isnan(b) && !std::isnan(a)); };
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  const auto precedes = [&](int64_t a, int64_t b) {
    return largest ? is_below(values[b], values[a]) : is_below(values[a], values[b]);
  };
  std::ranges::sort(
      order, [&](int64_t a, int64_t b) { return precedes(a, b) || (!precedes(b, a) && a < b); });
  return order;
}

/// How far `found` is from `exact`, in units of the last place of a float of that size.
inline double last_places(float found, double exact) {
  if (std::isnan(found) || std::isnan(exact)) {
    return std::isnan(found) && std::isnan(exact) ? 0 : std::numeric_limits<double>::infinity();
  }
  // Infinity stands where the float after the greatest would.
  const auto bounded = [](double value) { return std::clamp(value, -0x1p128, 0x1p128); };
  const int exponent = std::clamp(std::ilogb(bounded(exact)), -126, 127);
  return std::ldexp(std::abs(bounded(found) - bounded(exact)), 23 - exponent);
}

}  // namespace sylvite::reference
