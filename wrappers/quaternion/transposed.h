// The transposed convolution on the CPU, as plain convolutions of y with zeros around it.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "wrappers/quaternion/cpu.h"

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

/// Positions along one axis that take the same taps.
struct Zone {
  int64_t first, count, first_tap;
  Slide slide;  ///< Of those taps alone.
};

/// What the zones along one axis add up to.
struct Totals {
  double zones = 0, taps = 0, products = 0, pixels = 0;

  void add(const Zone& zone) {
    zones += 1;
    taps += static_cast<double>(zone.slide.taps);
    products += static_cast<double>(zone.count * zone.slide.taps);
    pixels += static_cast<double>(zone.count + zone.slide.taps - 1);
  }
};

/// The axes that are cut into zones, each with only the taps that lie in the image.
struct Cuts {
  bool y = false, x = false;

  [[nodiscard]] bool any() const { return y || x; }
};

/// A convolution of stride 1, in parts that leave out the zeros around the image. Every position
/// has a tap in the image, as x ends with its last window.
class Zones {
 public:
  Zones(const Quaternions& image, const Convolution& whole) : image_(image), whole_(whole) {}

  /// Each zone saves products, but lifts its own weights and pixels and takes a while to start.
  /// Uncut, it would share its lifted pixels with all the `phases`.
  [[nodiscard]] Cuts quickest_cuts(int64_t phases) const {
    constexpr double products_per_lift = 8, products_per_start = 5000;
    const auto images = static_cast<double>(whole_.out.extent(0));
    const auto columns = static_cast<double>(whole_.out.extent(3));
    const auto channels = static_cast<double>(image_.extent(3));
    const auto cost = [&](Cuts cuts) {
      Totals y, x;
      for_each_zone(1, cuts.y, [&](const Zone& zone) { y.add(zone); });
      for_each_zone(2, cuts.x, [&](const Zone& zone) { x.add(zone); });
      const double sharers = cuts.any() ? 1 : static_cast<double>(phases);
      const double lifts = y.taps * x.taps * columns + y.pixels * x.pixels * images / sharers;
      return channels * (y.products * x.products * images * columns + lifts * products_per_lift) +
             y.zones * x.zones * products_per_start;
    };
    if (cost({}) < 2 * products_per_start) {
      return {};
    }
    return std::ranges::min({Cuts{}, {true, false}, {false, true}, {true, true}}, {}, cost);
  }

  template <class T>
  void convolve_each(Call& call, Cuts cuts, Form form) const {
    const auto convolve_zone = [&](Call& threads, const Zone& y, const Zone& x) {
      convolve<T>(
          threads, image_,
          whole_.weights.slice(0, y.first_tap, y.slide.taps).slice(1, x.first_tap, x.slide.taps),
          whole_.out.slice(1, y.first, y.count).slice(2, x.first, x.count), {y.slide, x.slide},
          form);
    };
    // Small zones are shared out, but one that would keep the other threads waiting gets them all.
    const int64_t most_positions =
        whole_.out.extent(1) * whole_.out.extent(2) / (2 * call.threads());
    std::vector<std::pair<Zone, Zone>> small;
    for_each_zone(1, cuts.y, [&](const Zone& y) {
      for_each_zone(2, cuts.x, [&](const Zone& x) {
        if (call.threads() == 1 || y.count * x.count > most_positions) {
          convolve_zone(call, y, x);
        } else {
          small.emplace_back(y, x);
        }
      });
    });
    call.for_each_task(std::ssize(small), [&](int64_t index, Call& inner) {
      convolve_zone(inner, small[index].first, small[index].second);
    });
  }

 private:
  void for_each_zone(int axis, bool is_cut, const auto& visit) const {
    const Slide& slide = axis == 1 ? whole_.window.y : whole_.window.x;
    const int64_t positions = whole_.out.extent(axis), extent = image_.extent(axis);
    if (!is_cut) {
      return visit(Zone{0, positions, 0, slide});
    }
    for (int64_t at = 0, count = 0; at < positions; at += count) {
      const int64_t origin = at - slide.before, first_tap = std::max<int64_t>(-origin, 0);
      const int64_t taps = std::min(slide.taps, extent - origin) - first_tap;
      count = taps < slide.taps ? 1 : std::min(extent - taps + 1 - origin, positions - at);
      visit(Zone{at, count, first_tap, {taps, 1, -origin - first_tap}});
    }
  }

  Quaternions image_;
  Convolution whole_;
};

/// Through the zeros, a weight that is not finite spoils its channel at every pixel of its zone. In
/// the first image, this looks at a pixel of each, unless the zones have no zeros.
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
    const auto [y, x] = convolution.window;
    slides = uncut.empty() ? Slides{y, x} : Slides{enclosing(slides.y, y), enclosing(slides.x, x)};
    uncut.push_back(convolution);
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
    fill_with_zeros(problem.out);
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
