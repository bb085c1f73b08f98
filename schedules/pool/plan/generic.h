// The generic route, which runs generators/pool/formula.h on the CPU or on a GPU.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "kernels/pool.h"
#include "runtime/call.h"
#include "schedules/plan/tiling.h"
#include "schedules/plan/window.h"
#include "schedules/pool/plan.h"

namespace sylvite::pooling {

/// One tile of a job's output, with the input that it reads.
template <class Code>
JobOf<Code> part_of(JobOf<Code> job, const Tiling<4>::Tile& tile) {
  Tiling<4>::Tile read = tile;
  read[row_axis] = job.down.crop(tile[row_axis]);
  read[column_axis] = job.across.crop(tile[column_axis]);
  for (int axis = 0; axis < 4; ++axis) {
    job.x = job.x.slice(axis, read[axis].first, read[axis].count);
    job.out = job.out.slice(axis, tile[axis].first, tile[axis].count);
  }
  return job;
}

/// Runs a kernel whose arguments are `inputs`, the RuleInputs of generators/pool/inputs.h and
/// `out`.
template <class Kernel, class Code, class... Inputs>
void run_with_rule(runtime::Call& call, Kernel kernel, const ArithmeticOf<Code>& a,
                   const Images<Code>& out, const Inputs&... inputs) {
  // Beyond these exponents every sum gives 0, or every sum but 0 saturates.
  const auto exponent = static_cast<int>(std::clamp<int64_t>(a.exact.exponent, -75, 52));
  const auto shifted = [](int64_t term, int by) {
    return by < 64 ? static_cast<uint64_t>(term) << std::max(by, 0) : 0;
  };
  const double ratio = std::ldexp(
      static_cast<double>(a.exact.numerator) / static_cast<double>(a.exact.denominator), exponent);
  run_with_axes(call, kernel, runtime::ShapeClass::general, inputs..., a.counts_padding,
                a.given_divisor, a.requantizes(), uint16_t{a.flip}, uint16_t{a.zero},
                uint16_t{a.out_zero}, uint16_t{a.lowest}, uint16_t{a.highest}, ratio,
                shifted(a.exact.numerator, exponent), shifted(a.exact.denominator, -exponent), out);
}

/// Each run of the kernel has up to `most_outputs`.
template <class Code, class Kernel>
void pool_generically(runtime::Call& call, const JobOf<Code>& job, const ArithmeticOf<Code>& a,
                      Kernel kernel, int64_t most_outputs) {
  routes::pool::generic.note();
  Tiling<4> tiling(job.out.extents());
  for (int axis = channel_axis; axis >= 0; most_outputs /= tiling.tile()[axis--]) {
    tiling.cut(axis, most_outputs);
  }
  tiling.for_each(call, [&](const Tiling<4>::Tile& tile, runtime::Call& inner) {
    const JobOf<Code> part = part_of(job, tile);
    const WindowAxis<int64_t>& down = part.down;
    const WindowAxis<int64_t>& across = part.across;
    run_with_rule(inner, kernel, a, part.out, part.x, down, across,
                  static_cast<int32_t>(part.down.after), static_cast<int32_t>(part.across.after));
  });
}

}  // namespace sylvite::pooling
