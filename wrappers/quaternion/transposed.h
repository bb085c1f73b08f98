// The transposed convolution on the CPU, as plain convolutions of y with zeros around it.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>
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

/// A transposed convolution is one of stride 1 for each pair of phases.
inline std::vector<Problem> phases_of(const Problem& problem) {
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
    }
  }
  return phases;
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

/// Positions along one axis at which the same taps lie in the image.
struct Zone {
  int64_t first, count, first_tap;
  Slide slide;  ///< Of those taps alone.
};

/// For stride 1. Every position has such a tap, as x ends with its last window.
inline std::vector<Zone> zones_of(const Slide& slide, int64_t positions, int64_t extent) {
  std::vector<Zone> zones;
  for (int64_t at = 0; at < positions; at += zones.back().count) {
    const int64_t origin = at - slide.before, first_tap = std::max<int64_t>(-origin, 0);
    const int64_t taps = std::min(slide.taps, extent - origin) - first_tap;
    const int64_t count =
        taps < slide.taps ? 1 : std::min(extent - taps + 1 - origin, positions - at);
    zones.push_back({at, count, first_tap, {taps, 1, -origin - first_tap}});
  }
  return zones;
}

/// A convolution of stride 1 in parts that leave out the zeros around the image.
class Zones {
 public:
  Zones(const Quaternions& image, const Convolution& whole)
      : image_(image),
        whole_(whole),
        rows_(zones_of(whole.window.y, whole.out.extent(1), image.extent(1))),
        columns_(zones_of(whole.window.x, whole.out.extent(2), image.extent(2))) {}

  /// The share of all the taps that lie in the image.
  [[nodiscard]] double useful_share() const {
    return share(rows_, whole_.window.y, whole_.out.extent(1)) *
           share(columns_, whole_.window.x, whole_.out.extent(2));
  }

  /// Each zone lifts its own weights and pixels, and takes a while to start.
  [[nodiscard]] bool are_quicker() const {
    constexpr double products_per_lift = 8, products_per_start = 10'000;
    const auto images = static_cast<double>(whole_.out.extent(0));
    const auto columns = static_cast<double>(whole_.out.extent(3));
    const double products = static_cast<double>(quaternions_in(whole_.out)) *
                            static_cast<double>(whole_.window.taps() * image_.extent(3));
    return useful_share() * (1 + products_per_lift / images + products_per_lift / columns) +
               static_cast<double>(count()) * products_per_start / products <
           1;
  }

  template <class T>
  void convolve_each(Call& call, Form form) const {
    call.for_each(count(), [&](int64_t index, Call& inner) {
      const Zone &y = rows_[index / columns_.size()], &x = columns_[index % columns_.size()];
      convolve<T>(
          inner, image_,
          whole_.weights.slice(0, y.first_tap, y.slide.taps).slice(1, x.first_tap, x.slide.taps),
          whole_.out.slice(1, y.first, y.count).slice(2, x.first, x.count), {y.slide, x.slide},
          form);
    });
  }

 private:
  static double share(std::span<const Zone> zones, const Slide& slide, int64_t positions) {
    int64_t taps = 0;
    for (const Zone& zone : zones) {
      taps += zone.count * zone.slide.taps;
    }
    return static_cast<double>(taps) / static_cast<double>(positions * slide.taps);
  }

  [[nodiscard]] int64_t count() const { return std::ssize(rows_) * std::ssize(columns_); }

  Quaternions image_;
  Convolution whole_;
  std::vector<Zone> rows_, columns_;
};

inline bool first_pixel_is_finite(const MutableQuaternions& out) {
  for (int64_t channel = 0; channel < out.extent(3); ++channel) {
    if (!std::isfinite(out(0, 0, 0, channel, 0))) {
      return false;
    }
  }
  return true;
}

/// A problem of stride 1 is its own only phase.
template <class T>
void convolve_phases(Call& call, const Problem& problem, std::span<const Problem> phases) {
  std::vector<Convolution> padded;
  Slides slides{};
  for (const Problem& phase : phases) {
    const Convolution convolution = as_convolution(phase);
    if (const Zones zones(problem.image, convolution); zones.are_quicker()) {
      zones.convolve_each<T>(call, problem.form);
      continue;
    }
    const auto [y, x] = convolution.window;
    slides = padded.empty() ? Slides{y, x} : Slides{enclosing(slides.y, y), enclosing(slides.x, x)};
    padded.push_back(convolution);
  }
  if (!padded.empty()) {
    const Size2d spacing = {problem.slides.y.stride, problem.slides.x.stride};
    convolve_all<T>(call, {problem.image, padded, problem.out, spacing, slides, problem.form});
  }
  // Through the zeros, a weight that is not finite spoils its channel at every pixel of its phase.
  for (const Convolution& convolution : padded) {
    if (!first_pixel_is_finite(convolution.out)) {
      Zones(problem.image, convolution).convolve_each<T>(call, problem.form);
    }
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
  const std::vector<Problem> phases = phases_of(problem);
  if (!has_fewer_pixels_than_taps(problem)) {
    return convolve_phases<T>(call, problem, phases);
  }
  call.for_each(std::ssize(phases), [&](int64_t index, Call& inner) {
    const Problem exchanged = with_roles_exchanged(phases[index]);
    convolve_phases<T>(inner, exchanged, {&exchanged, 1});
  });
}

}  // namespace sylvite::quaternion
