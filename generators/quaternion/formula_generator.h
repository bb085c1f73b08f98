// The inputs and the output of the generic kernels, which are the same for the CPUs and the GPU.
#pragma once

#include <Halide.h>

#include <array>
#include <cstdint>
#include <vector>

#include "generators/common.h"
#include "generators/quaternion/formula.h"
#include "generators/quaternion/layout.h"

namespace sylvite::quaternion {

/// From a kernel's input. These operators have no dilation.
template <class Fields>
Axis undilated_axis(const Fields& fields) {
  Axis axis = Axis::of(fields);
  axis.dilation = 1;
  return axis;
}

/// `Derived` stores the results, and schedules them. No array is empty.
template <class Derived>
class FormulaGenerator : public Halide::Generator<Derived> {
 public:
  Halide::GeneratorParam<Result> result{
      "result", Result::y, {{"y", Result::y}, {"x", Result::x}, {"w", Result::w}}};

  Halide::GeneratorInput<Halide::Buffer<float, 5>> image{"image"}, factor{"factor"};
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): Halide's way to declare several inputs.
  Halide::GeneratorInput<int32_t[window_axis_fields]> down{"down"}, across{"across"};
  Halide::GeneratorInput<bool> factor_on_left{"factor_on_left"},
      conjugate_factor{"conjugate_factor"}, conjugate_result{"conjugate_result"};
  Halide::GeneratorOutput<Halide::Buffer<float, 5>> out{"out"};

 protected:
  /// Defines `sum` for the result at `at`, which depends on `results`.
  void define_sum(const Coordinates& at, const std::vector<Var>& results) {
    start_at_zero(image, factor, out);
    out.dim(0).set_extent(4);
    constexpr std::array formulas = {convolution, transposed_convolution, weight_gradient};
    const auto formula = formulas.at(static_cast<size_t>(result.value()));
    sum = hamilton_sum(formula(image, factor, undilated_axis(down), undilated_axis(across), at),
                       {factor_on_left, conjugate_factor, conjugate_result}, results);
  }

  HamiltonSum sum;

 private:
  friend Derived;
  FormulaGenerator() = default;
};

}  // namespace sylvite::quaternion
