// The arguments that each kind of output adds to a GEMM generator, and their use.
#pragma once

#include <Halide.h>

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "generators/binary_gemm/formula.h"

namespace sylvite {

enum class OutputKind : uint8_t { i32, f32, q8_8 };

inline const std::map<std::string, OutputKind> output_kinds = {
    {"i32", OutputKind::i32}, {"f32", OutputKind::f32}, {"q8_8", OutputKind::q8_8}};

/// Everything between the counts and the output.
struct BinaryGemmOutput {
  Halide::Func out;
  /// Functions of the column alone, each with the condition under which it reads its input.
  std::vector<std::pair<Halide::Func, Halide::Expr>> optional_columns;
  /// Whether the old output is read; undefined if it never is.
  Halide::Expr accumulate;
};

class OutputStep {
 public:
  /// Adds the inputs: row_scale for q8_8, and for f32 a flag and a buffer for each of row_scale,
  /// column_scale, bias and previous. Returns the output's type.
  Halide::Type configure(Halide::Internal::GeneratorBase& generator, OutputKind kind) {
    kind_ = kind;
    if (kind == OutputKind::q8_8) {
      row_scale_.values = generator.add_input<Halide::Buffer<float, 1>>("row_scale");
      return Halide::Int(16);
    }
    if (kind == OutputKind::f32) {
      row_scale_ = {generator, "row_scale"};
      column_scale_ = {generator, "column_scale"};
      bias_ = {generator, "bias"};
      previous_ = {generator, "previous"};
      return Halide::Float(32);
    }
    return Halide::Int(32);
  }

  /// Defines out(n, m) from the dot product there.
  template <class Out>
  BinaryGemmOutput define(Out& out, const Halide::Var& n, const Halide::Var& m,
                          const Halide::Expr& dot) {
    using namespace Halide;
    BinaryGemmOutput stages;
    const auto optional_column = [&](const OptionalInput<1>& input, const Expr& absent) {
      Func column{"optional_column"};
      column(n) = select(*input.present, (*input.values)(n), absent);
      stages.optional_columns.emplace_back(column, *input.present);
      return Expr(column(n));
    };
    if (kind_ == OutputKind::i32) {
      out(n, m) = dot;
    } else if (kind_ == OutputKind::q8_8) {
      out(n, m) = scaled_q8_8(dot, (*row_scale_.values)(m));
    } else {
      row_scale_.values->dim(0).set_stride(Expr());  // One float stands in for an absent scale.
      const Expr row_scale = select(*row_scale_.present, (*row_scale_.values)(m), 1.0F);
      const Expr column_scale = optional_column(column_scale_, 1.0F);
      const Expr value =
          scaled_float(dot, row_scale, column_scale, optional_column(bias_, no_addend()));
      stages.accumulate = *previous_.present;
      out(n, m) = select(stages.accumulate, strict_float((*previous_.values)(n, m) + value), value);
    }
    stages.out = out;
    return stages;
  }

 private:
  /// A float buffer whose values matter only if `present` is set.
  template <int Rank>
  struct OptionalInput {
    OptionalInput() = default;
    OptionalInput(Halide::Internal::GeneratorBase& generator, const std::string& name)
        : present(generator.add_input<bool>("has_" + name)),
          values(generator.add_input<Halide::Buffer<float, Rank>>(name)) {}

    Halide::GeneratorInput<bool>* present = nullptr;
    Halide::GeneratorInput<Halide::Buffer<float, Rank>>* values = nullptr;
  };

  OutputKind kind_ = OutputKind::i32;
  OptionalInput<1> row_scale_, column_scale_, bias_;
  OptionalInput<2> previous_;
};

}  // namespace sylvite
