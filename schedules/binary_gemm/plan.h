// The plan of the XNOR GEMM. All arguments have been checked.
#pragma once

#include <cstdint>
#include <optional>

#include "generators/window_axis.h"
#include "sylvite/binary_gemm.h"

namespace sylvite::xnor_gemm {

template <class T>
View<T, 2> part_of(const View<T, 2>& out, Range rows, Range columns) {
  return out.slice(0, rows.first, rows.count).slice(1, columns.first, columns.count);
}

// The three kinds of output. For a part of the output, `pass` calls `run` with the arguments that
// its kernels take after the depth; see generators/binary_gemm/output.h.

struct Dots {
  const View<int32_t, 2>& out;

  template <class Run>
  void pass(Range rows, Range columns, const Run& run) const {
    run(part_of(out, rows, columns));
  }
};

struct ScaledFloats {
  const View<float, 2>& out;
  const FloatOutput& options;

  template <class Run>
  void pass(Range rows, Range columns, const Run& run) const {
    using Floats = View<const float, 1>;
    const View<float, 2> part = part_of(out, rows, columns);
    // A kernel checks the shape of an absent vector, so a row of the output stands in. It may even
    // read an absent row scale, which on a CPU must then be nothing that another thread writes.
    static constexpr float one = 1;
    const Floats no_row_scale(out.memory() == Memory::host ? &one : out.data(), {rows.count}, {0},
                              out.memory());
    const Floats no_columns(out.data(), {columns.count}, out.memory());
    const auto slice = [](const std::optional<Floats>& values, Range range, const Floats& absent) {
      return values.has_value() ? values->slice(0, range.first, range.count) : absent;
    };
    run(options.row_scale.has_value(), slice(options.row_scale, rows, no_row_scale),
        options.column_scale.has_value(), slice(options.column_scale, columns, no_columns),
        options.bias.has_value(), slice(options.bias, columns, no_columns), options.accumulate,
        part, part);
  }
};

struct FixedPoint {
  const View<int16_t, 2>& out;
  const View<const float, 1>& row_scale;

  template <class Run>
  void pass(Range rows, Range columns, const Run& run) const {
    run(row_scale.slice(0, rows.first, rows.count), part_of(out, rows, columns));
  }
};

template <class Output>
void multiply(const Words& a, const Weights& b, int64_t depth, const Output& output,
              const Context& context);

/// The part of multiply() for a CUDA context.
template <class Output>
void multiply_on_gpu(const Words& a, const Weights& b, int64_t depth, const Output& output,
                     const Context& context);

}  // namespace sylvite::xnor_gemm
