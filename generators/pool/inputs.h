// The inputs of the kernels that are made from formula.h. schedules/pool/plan/generic.h fills them.
#pragma once

#include <Halide.h>

#include <cstdint>

#include "generators/common.h"
#include "generators/pool/formula.h"

namespace sylvite {

using AxisInput = Halide::GeneratorInput<int32_t[window_axis_fields]>;  // NOLINT(*-avoid-c-arrays)

struct RuleInputs {
  Halide::GeneratorInput<bool> counts_padding{"counts_padding"};
  Halide::GeneratorInput<int32_t> given_divisor{"given_divisor"};
  Halide::GeneratorInput<bool> requantizes{"requantizes"};
  /// The sign bit turns a signed code into an unsigned one, and back.
  Halide::GeneratorInput<uint16_t> flip{"flip"};
  Halide::GeneratorInput<uint16_t> zero{"zero"}, out_zero{"out_zero"};
  Halide::GeneratorInput<uint16_t> lowest{"lowest"}, highest{"highest"};
  Halide::GeneratorInput<double> ratio{"ratio"};
  Halide::GeneratorInput<uint64_t> numerator{"numerator"}, denominator{"denominator"};

  /// For codes of an unsigned type.
  [[nodiscard]] PoolRule rule(Halide::Type type) const {
    const auto code = [&](const Halide::Expr& value) { return cast(type, value); };
    return {counts_padding, given_divisor, requantizes,   code(zero),
            code(out_zero), code(lowest),  code(highest), {ratio, numerator, denominator}};
  }

  [[nodiscard]] Halide::Expr flipped(const Halide::Expr& code) const {
    return code ^ Halide::cast(code.type(), flip);
  }
};

/// The generic kernels, apart from their schedules. Every stride of `x` and `out` is free.
struct GenericPool {
  Halide::GeneratorParam<Reduction> reduction{
      "reduction", Reduction::max, {{"max", Reduction::max}, {"sum", Reduction::sum}}};

  Halide::GeneratorInput<Halide::Buffer<void, 4>> x{"x"};  // uint8 or uint16
  AxisInput down{"down"}, across{"across"};
  Halide::GeneratorInput<int32_t> bottom{"bottom"}, right{"right"};
  RuleInputs scalars;
  Halide::GeneratorOutput<Halide::Buffer<void, 4>> out{"out"};

  /// The caller stores the stages' code in `out`.
  PoolStages define(const PoolPlace& at) {
    using namespace Halide;
    start_at_zero(x, out);
    x.dim(0).set_stride(Expr());
    out.dim(0).set_stride(Expr());
    Func codes("unsigned_codes");
    codes(_) = scalars.flipped(x(_));
    PoolStages s = pool(codes, reduction, {WindowAxis<Expr>::of(down), bottom},
                        {WindowAxis<Expr>::of(across), right}, scalars.rule(x.type()), at);
    s.code = scalars.flipped(s.code);
    return s;
  }
};

}  // namespace sylvite
