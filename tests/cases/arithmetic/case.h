#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "schedules/arithmetic/plan.h"
#include "tests/cases/case.h"
#include "tests/cases/guarded_array.h"

namespace sylvite::cases {

/// The names of the enumerators of Combination, Function and Reduction, in their order.
inline constexpr std::array<std::string_view, 6> combination_names = {
    "add", "subtract", "multiply", "divide", "maximum", "minimum"};
inline constexpr std::array<std::string_view, 11> function_names = {
    "sigmoid",  "tanh", "silu", "gelu", "gelu_tanh", "hard_swish",
    "softplus", "erf",  "exp",  "log",  "sqrt"};
inline constexpr std::array<std::string_view, 4> reduction_names = {"sum", "mean", "max", "min"};

/// The greatest error that docs/layers.md allows, in last places.
double allowed_error(std::string_view name);

struct ArithmeticSpec {
  /// One of the names above, "power", "top_k" or "top_k_indices".
  std::string name;
  Shape shape;  ///< [N, H, W, C], before any broadcasting or reduction.
  /// For a combination: bit i is set if that input's axis i has an extent of 1.
  int a_repeats = 0, b_repeats = 0;
  float exponent = 1;
  int64_t results = 1;  ///< For each pixel: the groups of a reduction, or k.
  bool largest = true;
  /// Whether some inputs are zeros, infinities or NaN, and many are equal.
  bool has_extremes = true;
  Placement in = Placement::at_end, out = Placement::at_end;
};

class ArithmeticCase : public Case {
 public:
  /// Throws std::invalid_argument if the name is unknown, or the results do not fit.
  explicit ArithmeticCase(const ArithmeticSpec& spec);

  void run(const Context& context) override;
  [[nodiscard]] std::string check(const Context& context) override;
  [[nodiscard]] double work() const override;

 private:
  [[nodiscard]] std::vector<double> expected_pixel(const Shape& index) const;

  ArithmeticSpec spec_;
  GuardedArray a_, b_, out_;
};

}  // namespace sylvite::cases
