// A call on a volume is several on its slices, which take any route that an image can.
#pragma once

#include <array>
#include <cstdint>

#include "runtime/call.h"
#include "schedules/patches/plan/generic.h"
#include "schedules/patches/plan/geometry.h"

namespace sylvite::patches {

/// `slice` is the job for z = 0 and the first tap of the first window. Calls `unfold(call, job)`
/// for each tap along `z`, with the windows as its planes, or the other way round.
template <class Unfold>
void unfold_slices(runtime::Call& call, const Unfolding& slice, const SlidingAxis& z,
                   const Unfold& unfold) {
  // A CPU keeps the outer of the two outside, so that its writes stay close. A GPU saves launches.
  const bool by_taps = call.isa() == Isa::cuda ? z.taps <= z.positions : slice.geometry.planar;
  const int64_t groups = by_taps ? z.taps : z.positions, members = by_taps ? z.positions : z.taps;
  const int64_t group_step = by_taps ? z.tap_step : z.window_step;
  const int64_t member_step = by_taps ? z.window_step : z.tap_step;
  const std::array<Loop, 2> loops = outer_and_planes(slice.geometry);
  const Loop &outer = loops[0], &images = loops[1];

  call.for_each(outer.extent * groups, [&](int64_t index, runtime::Call& inner) {
    const int64_t image = index / groups, group = index % groups;
    const Range inside = by_taps ? z.positions_inside(group) : z.taps_inside(group);
    const auto run = [&](Range part, bool is_padding) {
      if (part.count == 0) {
        return;
      }
      Unfolding job = slice;
      Geometry& g = job.geometry;
      job.patches += image * outer.out + group * group_step + part.first * member_step;
      g.images = images;
      g.planes = {part.count, 0, member_step};
      if (is_padding) {
        g.y.cells = g.y.image_step = g.x.image_step = g.images.in = 0;  // An image with no rows.
      } else {
        const int64_t cell = by_taps ? z.cell(part.first, group) : z.cell(group, part.first);
        job.image += image * outer.in + cell * z.image_step;
        g.planes.in = part.count == 1 ? 0 : (by_taps ? z.stride : z.dilation) * z.image_step;
      }
      unfold(inner, job);
    };
    run({0, inside.first}, /*is_padding=*/true);
    run(inside, /*is_padding=*/false);
    run({inside.end(), members - inside.end()}, /*is_padding=*/true);
  });
}

/// Calls `fold(call, job)` for each cell along `z`. Its layers are the taps that fall on that cell,
/// which are found as by TapsOnCell in generators/patches/formula.h.
template <class Fold>
void fold_slices(runtime::Call& call, const Folding& slice, const SlidingAxis& z,
                 const Fold& fold) {
  const Periods periods(z);
  const int64_t period = periods.window_period;
  const int64_t inverse = modular_inverse(periods.tap_period, period);
  call.for_each(z.cells, [&](int64_t cell, runtime::Call& inner) {
    const int64_t padded = cell + z.before;
    const Range over = z.positions_over(cell);
    const int64_t any_solution = padded / periods.common * inverse % period;
    const int64_t skipped = (over.end() - 1 - any_solution + period) % period;
    Folding job = slice;
    job.image = static_cast<uint8_t*>(slice.image) +
                cell * z.image_step * static_cast<int64_t>(job.result_bytes);
    job.layers = 0;
    if (padded % periods.common == 0 && skipped < over.count) {
      const int64_t window = over.end() - 1 - skipped;
      const int64_t tap = (padded - window * z.stride) / z.dilation;
      job.patches = static_cast<const uint8_t*>(slice.patches) +
                    (window * z.window_step + tap * z.tap_step) * job.part.bytes;
      job.layers = ceil_div(over.count - skipped, period);
      job.layer_step =
          job.layers > 1 ? periods.tap_period * z.tap_step - period * z.window_step : 0;
    }
    fold(inner, job);
  });
}

}  // namespace sylvite::patches
