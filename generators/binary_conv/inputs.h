// The arguments of the kernels that read images in place, on the CPU and the GPU alike, and the
// generator of the generic ones. An absent input is read but not used.
#pragma once

#include <Halide.h>

#include <array>
#include <cstdint>
#include <vector>

#include "generators/binary_conv/formula.h"
#include "generators/common.h"
#include "generators/window_axis.h"

namespace sylvite {

struct WindowInputs {
  using Axis = WindowAxis<Halide::Expr>;

  Halide::GeneratorInput<Halide::Buffer<uint32_t, 4>> image{"image"};  // Never empty.
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): Halide's form for several scalars.
  Halide::GeneratorInput<int32_t[window_axis_fields]> down{"down"}, across{"across"};
};

struct LayerInputs : WindowInputs {
  Halide::GeneratorInput<int32_t> group_channels{"group_channels"}, group_filters{"group_filters"};
  Halide::GeneratorInput<int32_t> pad_value{"pad_value"};

  ConvLayer layer() {
    start_at_zero(image);
    return {image, Axis::of(down), Axis::of(across), {group_channels, group_filters}, pad_value};
  }
};

struct IntegerInputs {
  using Element = int32_t;

  static Halide::Expr element(ConvFormula& f) { return f.dot(f.o, f.x, f.y, f.n); }
};

struct FloatInputs {
  using Element = float;

  Halide::GeneratorInput<bool> has_scale{"has_scale"}, has_bias{"has_bias"};
  Halide::GeneratorInput<bool> has_residual{"has_residual"};
  Halide::GeneratorInput<Halide::Buffer<float, 1>> scale{"scale"}, bias{"bias"};
  Halide::GeneratorInput<Halide::Buffer<float, 4>> residual{"residual"};

  /// `at` is (o, x, y, n).
  Halide::Expr scaled(const Halide::Expr& dot, const std::vector<Halide::Expr>& at) {
    start_at_zero(scale, bias, residual);
    return scaled_with_residual(dot, select(has_scale, scale(at[0]), 1.0F),
                                select(has_bias, bias(at[0]), no_addend()), has_residual,
                                residual(at));
  }

  Halide::Expr element(ConvFormula& f) {
    return scaled(f.dot(f.o, f.x, f.y, f.n), {f.o, f.x, f.y, f.n});
  }
};

struct ThresholdInputs {
  using Element = uint8_t;

  Halide::GeneratorInput<int32_t> pool_y{"pool_y", 1, 1, INT32_MAX};
  Halide::GeneratorInput<int32_t> pool_x{"pool_x", 1, 1, INT32_MAX};
  Halide::GeneratorInput<Halide::Buffer<int32_t, 1>> thresholds{"thresholds"};
  Halide::GeneratorInput<bool> has_flip{"has_flip"};
  Halide::GeneratorInput<Halide::Buffer<uint8_t, 1>> flip{"flip"};

  Halide::Expr flips(const Halide::Expr& byte) {
    start_at_zero(thresholds, flip);
    return select(has_flip, Halide::cast<int32_t>(flip(byte)), 0);
  }

  Halide::Expr element(ConvFormula& f) {
    define_bits(f, pool_x, pool_y, thresholds, flips(f.o));
    return Halide::cast<uint8_t>(f.bytes(f.o, f.x, f.y, f.n));
  }
};

/// The formula as a kernel. `Filters` reads the weights where BinaryFilters put them: it defines
/// `place(o)`, and finds each word from that. `Result` is one of the three structs above.
template <class Filters, class Result,
          void (*Schedule)(ConvFormula&, const Halide::Func&, Halide::Func)>
class GenericConv : public Halide::Generator<GenericConv<Filters, Result, Schedule>> {
 public:
  LayerInputs inputs;
  Filters filters;
  Result result;
  Halide::GeneratorOutput<Halide::Buffer<typename Result::Element, 4>> out{"out"};

  void generate() {
    start_at_zero(out);
    const ConvLayer layer = inputs.layer();
    ConvFormula f;
    f.first_channel(f.o) = layer.groups.first_channel(f.o);
    Halide::Func place{"place"};
    place(f.o) = filters.place(f.o, layer);
    define_dot(f, layer, [&](const auto& c, const auto& kx, const auto& ky) {
      return filters.weights(place(f.o), c, ky * layer.across.taps + kx, layer);
    });
    out(f.o, f.x, f.y, f.n) = result.element(f);
    Schedule(f, place, out);
  }
};

struct BitPoolInputs : WindowInputs {
  Halide::GeneratorInput<bool> has_flip{"has_flip"};
  Halide::GeneratorInput<Halide::Buffer<uint32_t, 1>> flip{"flip"};

  BitPoolFormula pool(const std::vector<Halide::Var>& at,
                      const std::array<Halide::Expr, 4>& place) {
    start_at_zero(image, flip);
    return pool_bits(image, select(has_flip, flip(place[0]), 0), Axis::of(across), Axis::of(down),
                     at, place);
  }
};

}  // namespace sylvite
