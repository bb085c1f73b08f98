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
  /// 0x80 turns an int8 code into a uint8 one, and back.
  Halide::GeneratorInput<uint8_t> flip{"flip"};
  Halide::GeneratorInput<uint8_t> zero{"zero"}, out_zero{"out_zero"};
  Halide::GeneratorInput<uint8_t> lowest{"lowest"}, highest{"highest"};
  Halide::GeneratorInput<int64_t> numerator{"numerator"}, denominator{"denominator"};

  [[nodiscard]] PoolRule rule() const {
    return {counts_padding, zero, out_zero, lowest, highest, numerator, denominator};
  }
};

/// The generic kernels, apart from their schedules. Every stride of `x` and `out` is free.
struct GenericPool {
  Halide::GeneratorParam<Reduction> reduction{
      "reduction", Reduction::max, {{"max", Reduction::max}, {"sum", Reduction::sum}}};

  Halide::GeneratorInput<Halide::Buffer<uint8_t, 4>> x{"x"};
  AxisInput down{"down"}, across{"across"};
  Halide::GeneratorInput<int32_t> bottom{"bottom"}, right{"right"};
  RuleInputs scalars;
  Halide::GeneratorOutput<Halide::Buffer<uint8_t, 4>> out{"out"};

  /// The caller stores the stages' code in `out`.
  PoolStages define(const PoolPlace& at) {
    using namespace Halide;
    start_at_zero(x, out);
    x.dim(0).set_stride(Expr());
    out.dim(0).set_stride(Expr());
    Func codes("unsigned_codes");
    codes(_) = x(_) ^ scalars.flip;
    PoolStages s = pool(codes, reduction, {WindowAxis<Expr>::of(down), bottom},
                        {WindowAxis<Expr>::of(across), right}, scalars.rule(), at);
    s.code = s.code ^ scalars.flip;
    return s;
  }
};

}  // namespace sylvite
