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

/// The pixels along one axis that the taps `phase`, `phase` + stride, ... reach.
struct Phase {
  Phase(const Slide& whole, int64_t phase, int64_t extent)
      : first(((phase - whole.before) % whole.stride + whole.stride) % whole.stride),
        count(ceil_div(extent - first, whole.stride)),
        slide{ceil_div(whole.taps - phase, whole.stride), 1,
              (first + whole.before) / whole.stride} {}

  int64_t first, count;
  Slide slide;
};

/// A transposed convolution is one of stride 1 for each pair of phases. There may be as many as the
/// kernel has taps, so `visit` gets them a batch at a time.
void for_each_batch_of_phases(const Problem& problem, const auto& visit) {
  constexpr size_t batch = 1024;
  const auto& [result, image, weights, out, slides, form] = problem;
  const auto [y, x] = slides;
  std::vector<Problem> phases;
  for (int64_t phase_y = 0; phase_y < packed_stride(y); ++phase_y) {
    for (int64_t phase_x = 0; phase_x < packed_stride(x); ++phase_x) {
      const Phase rows(y, phase_y, out.extent(1)), columns(x, phase_x, out.extent(2));
      if (rows.count > 0 && columns.count > 0) {
        phases.push_back({result,
                          image,
                          stepped(stepped(weights, 0, phase_y, rows.slide.taps, y.stride), 1,
                                  phase_x, columns.slide.taps, x.stride),
                          stepped(stepped(out, 1, rows.first, rows.count, y.stride), 2,
                                  columns.first, columns.count, x.stride),
                          {rows.slide, columns.slide},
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

/// One of stride 1 is a plain convolution with its taps reversed.
inline Convolution as_convolution(const Problem& phase) {
  const auto [y, x] = phase.slides;
  const Quaternions reversed =
      stepped(stepped(phase.factor, 0, y.taps - 1, y.taps, -1), 1, x.taps - 1, x.taps, -1);
  return {swapped(reversed, 2, 3),
          phase.out,
          {{y.taps, 1, y.taps - 1 - y.before}, {x.taps, 1, x.taps - 1 - x.before}}};
}

constexpr Slide enclosing(const Slide& a, const Slide& b) {
  const int64_t before = std::max(a.before, b.before);
  return {before + std::max(a.taps - a.before, b.taps - b.before), a.stride, before};
}

/// Through the zeros, a weight that is not finite spoils its channel at every pixel of its zone. In
/// the first image, this looks at a pixel of each. Zones that are cut both ways have no zeros,
/// since x ends with its last window.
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

/// A problem of stride 1 is its own only phase.
template <class T>
void convolve_phases(Call& call, const Problem& problem, std::span<const Problem> phases) {
  const auto repair = [&](const Convolution& convolution, Cuts cuts) {
    if (may_be_spoiled(convolution.out, cuts)) {
      Zones(problem.image, convolution).convolve_each<T>(call, {true, true}, problem.form);
    }
  };
  std::vector<Convolution> uncut;
  Slides slides{};
  for (const Problem& phase : phases) {
    const Convolution convolution = as_convolution(phase);
    const Zones zones(problem.image, convolution);
    if (const Cuts cuts = zones.quickest_cuts(std::ssize(phases)); cuts.any()) {
      zones.convolve_each<T>(call, cuts, problem.form);
      repair(convolution, cuts);
      continue;
    }
    const auto [y, x] = uncut.emplace_back(zones.uncut()).window;
    slides =
        uncut.size() == 1 ? Slides{y, x} : Slides{enclosing(slides.y, y), enclosing(slides.x, x)};
  }
  if (!uncut.empty()) {
    const Size2d spacing = {problem.slides.y.stride, problem.slides.x.stride};
    convolve_all<T>(call, {problem.image, uncut, problem.out, spacing, slides, problem.form});
  }
  for (const Convolution& convolution : uncut) {
    repair(convolution, {});
  }
}

/// Each image[n][oy][ox][co] * factor[ky][kx][co][ci] lands on its pixel. `out` ends with the last
/// window, or before.
template <class T>
void convolve_transposed(Call& call, const Problem& problem) {
  const auto [y, x] = problem.slides;
  if (y.stride > y.taps || x.stride > x.taps) {
    fill_with_zeros(call, problem.out);
  }
  for_each_batch_of_phases(problem, [&](std::span<const Problem> phases) {
    if (!has_fewer_pixels_than_taps(problem)) {
      return convolve_phases<T>(call, problem, phases);
    }
    call.for_each(std::ssize(phases), [&](int64_t index, Call& inner) {
      const Problem exchanged = with_roles_exchanged(phases[index]);
      convolve_phases<T>(inner, exchanged, {&exchanged, 1});
    });
  });
}

}  // namespace sylvite::quaternion
