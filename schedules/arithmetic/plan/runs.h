// Cuts a call that reduces runs of columns into runs of a kernel.
#pragma once

#include <cstdint>

#include "kernels/arithmetic.h"
#include "runtime/call.h"
#include "schedules/plan/tiling.h"
#include "sylvite/layers.h"
#include "wrappers/checks.h"

namespace sylvite::arithmetic {

/// Each column of `out` stands for an equal run of the columns of `x`.
template <class Kernel, class... Arguments>
void reduce_runs(Kernel kernel, const FloatRows& x, const View<float, 2>& out,
                 const Context& context, const Arguments&... arguments) {
  constexpr double nanoseconds_per_element = 0.07;
  if (is_empty(out)) {
    return;
  }
  const auto [rows, runs] = out.extents();
  const int64_t length = x.extent(1) / runs;

  // The kernels want many runs in a row, so evenly spaced ones all go into one.
  View<const float, 3> terms(x.data(), {rows, runs, length}, {x.stride(0), length, 1});
  View<float, 2> results = out;
  if (runs == 1) {
    terms = {x.data(), {1, rows, length}, {0, x.stride(0), 1}};
    results = {out.data(), {1, rows}, {0, out.stride(0)}};
  } else if (x.stride(0) == x.extent(1) && out.stride(0) == runs) {
    terms = {x.data(), {1, rows * runs, length}};
    results = {out.data(), {1, rows * runs}};
  }

  runtime::Call call(context, nanoseconds_per_element * static_cast<double>(rows * x.extent(1)));
  const int64_t room = thresholds::arithmetic::tile_elements(call.isa()) / length;
  Tiling<2>(results.extents(), {room / results.extent(1), room})
      .for_each(call, [&](const auto& tile, runtime::Call& inner) {
        const auto part = [&](const auto& array) {
          return array.slice(0, tile[0].first, tile[0].count)
              .slice(1, tile[1].first, tile[1].count);
        };
        inner.run(kernel, runtime::ShapeClass::general, part(terms), arguments..., part(results));
      });
}

}  // namespace sylvite::arithmetic
