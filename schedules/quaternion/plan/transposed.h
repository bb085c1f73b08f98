// The transposed convolution on the CPU, as plain convolutions of y with zeros around it.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "schedules/quaternion/plan/zones.h"

namespace sylvite::quaternion {

/// Whether with_roles_exchanged saves work, once a transposed convolution is split into phases.
inline bool has_fewer_positions_than_taps(const WindowAxes& window) {
  const auto& [y, x] = window;
  return 2 * y.positions * x.positions <= ceil_div(y.taps, y.stride) * ceil_div(x.taps, x.stride);
}

/// The same transposed convolution of stride 1, with the weights as its image and the batch as its
/// output channels. Each pixel then sums over the pixels of y rather than over the taps.
inline Problem with_roles_exchanged(const Problem& problem) {
  const auto& [result, y, w, out, window, form] = problem;
  const auto exchanged = [](const Axis& a) {
    return Axis{.cells = a.cells, .positions = a.taps, .taps = a.positions, .before = a.before};
  };
  // The kernels never conjugate the image, but Y * conj(W) = conj(W * conj(Y)).
  const bool conjugates = form.conjugate_factor;
  return {result,
          channel_first(w),
          swapped(swapped(swapped(y, 0, 1), 1, 2), 2, 3),
          swapped(out, 0, 3),
          {exchanged(window.y), exchanged(window.x)},
          {form.factor_on_left == conjugates, conjugates, conjugates}};
}

/// The pixels along one axis that the taps `phase`, `phase` + stride, ... reach.
struct Phase {
  Phase(const Axis& whole, int64_t phase)
      : first(((phase - whole.before) % whole.stride + whole.stride) % whole.stride),
        axis{.cells = ceil_div(whole.cells - first, whole.stride),
             .positions = whole.positions,
             .taps = ceil_div(whole.taps - phase, whole.stride),
             .before = (first + whole.before) / whole.stride} {}

  int64_t first;
  Axis axis;  ///< Of those pixels and taps alone.
};

/// A transposed convolution is one of stride 1 for each pair of phases. There may be as many as the
/// kernel has taps, so `visit` gets them a batch at a time.
void for_each_batch_of_phases(const Problem& problem, const auto& visit) {
  constexpr size_t batch = 1024;
  const auto& [result, image, weights, out, window, form] = problem;
  const auto [y, x] = window;
  std::vector<Problem> phases;
  for (int64_t phase_y = 0; phase_y < packed_stride(y); ++phase_y) {
    for (int64_t phase_x = 0; phase_x < packed_stride(x); ++phase_x) {
      const Phase rows(y, phase_y), columns(x, phase_x);
      if (rows.axis.cells > 0 && columns.axis.cells > 0) {
        phases.push_back({result,
                          image,
                          stepped(stepped(weights, 0, phase_y, rows.axis.taps, y.stride), 1,
                                  phase_x, columns.axis.taps, x.stride),
                          stepped(stepped(out, 1, rows.first, rows.axis.cells, y.stride), 2,
                                  columns.first, columns.axis.cells, x.stride),
                          {rows.axis, columns.axis},
                          form});
      }
      if (phases.size() == batch) {
        visit(phases);
        phases.clear();
      }
    }
  }
  visit(phases);
}

/// A transposed convolution of stride 1 is a plain convolution with its taps reversed.
inline Convolution as_convolution(const Problem& phase) {
  const auto& [y, x] = phase.window;
  const Quaternions reversed =
      stepped(stepped(phase.factor, 0, y.taps - 1, y.taps, -1), 1, x.taps - 1, x.taps, -1);
  const auto inverse = [](const Axis& a) {
    return Axis{.cells = a.positions,
                .positions = a.cells,
                .taps = a.taps,
                .dilation = a.dilation,
                .before = a.span(1) - 1 - a.before};
  };
  return {swapped(reversed, 2, 3), phase.out, {inverse(y), inverse(x)}};
}

/// The smallest window that holds both, on the same image and with the same stride.
constexpr Axis enclosing(Axis a, const Axis& b) {
  const int64_t after = std::max(a.taps - a.before, b.taps - b.before);
  a.positions = std::max(a.positions, b.positions);
  a.before = std::max(a.before, b.before);
  a.taps = a.before + after;
  return a;
}

/// A weight that is not finite, times the zeros around y, makes NaNs in pixels that it does not
/// reach. It then spoils its channel at every pixel of a zone, so this looks at one pixel of each,
/// in the first image. Zones that are cut both ways take no zeros, since x ends with its last
/// window.
inline bool may_be_spoiled(const MutableQuaternions& out, Cuts cuts) {
  if (cuts.y && cuts.x) {
    return false;
  }
  for (int64_t y = 0; y < (cuts.y ? out.extent(1) : 1); ++y) {
    for (int64_t x = 0; x < (cuts.x ? out.extent(2) : 1); ++x) {
      for (int64_t channel = 0; channel < out.extent(3); ++channel) {
        if (!std::isfinite(out(0, y, x, channel, 0))) {
          return true;
        }
      }
    }
  }
  return false;
}

/// `phases` are those of `problem`, or the problem itself if its stride is 1.
template <class T>
void convolve_phases(Call& call, const Problem& problem, std::span<const Problem> phases) {
  const auto repair = [&](const Convolution& convolution, Cuts cuts) {
    if (may_be_spoiled(convolution.out, cuts)) {
      Zones(problem.image, convolution).convolve_each<T>(call, {true, true}, problem.form);
    }
  };
  std::vector<Convolution> uncut;
  WindowAxes window{};
  for (const Problem& phase : phases) {
    const Convolution convolution = as_convolution(phase);
    const Zones zones(problem.image, convolution);
    // Phases that are not cut into zones run together, and share their lifted pixels.
    if (const Cuts cuts = zones.quickest_cuts(std::ssize(phases));
        cuts.any() || (phases.size() > 1 && !routes::quaternion::shared_phases.take())) {
      zones.convolve_each<T>(call, cuts, problem.form);
      repair(convolution, cuts);
      continue;
    }
    const auto [y, x] = uncut.emplace_back(zones.uncut()).window;
    window = uncut.size() == 1 ? WindowAxes{y, x}
                               : WindowAxes{enclosing(window.y, y), enclosing(window.x, x)};
  }
  if (!uncut.empty()) {
    const Size2d spacing = {problem.window.y.stride, problem.window.x.stride};
    convolve_all<T>(call, {problem.image, uncut, problem.out, spacing, window, problem.form});
  }
  for (const Convolution& convolution : uncut) {
    repair(convolution, {});
  }
}

/// Each image[n][oy][ox][co] * factor[ky][kx][co][ci] lands on its pixel. `out` ends with the last
/// window, or before.
template <class T>
void convolve_transposed(Call& call, const Problem& problem) {
  const auto& [y, x] = problem.window;
  if (y.stride > y.taps || x.stride > x.taps) {
    clear_on_cpu(call, problem.out);
  }
  for_each_batch_of_phases(problem, [&](std::span<const Problem> phases) {
    if (!has_fewer_positions_than_taps(problem.window) || !routes::quaternion::exchanged.take()) {
      return convolve_phases<T>(call, problem, phases);
    }
    call.for_each(std::ssize(phases), [&](int64_t index, Call& inner) {
      const Problem exchanged = with_roles_exchanged(phases[index]);
      convolve_phases<T>(inner, exchanged, {&exchanged, 1});
    });
  });
}

}  // namespace sylvite::quaternion
