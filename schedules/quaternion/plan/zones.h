// On small images, much of a convolution's window lies in the padding. This leaves those taps out.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "schedules/quaternion/plan/cpu.h"
#include "schedules/quaternion/plan/dense_runs.h"

namespace sylvite::quaternion {

/// Neighbouring positions along one axis, and the taps that any of them has in the image. If they
/// have none, one tap is kept, and writes their zeros.
struct Zone {
  Zone(const Slide& whole, int64_t extent, int64_t start, int64_t positions)
      : first(start), count(positions) {
    const int64_t origin = first * whole.stride - whole.before;
    first_tap = std::clamp<int64_t>(-origin - (count - 1) * whole.stride, 0, whole.taps - 1);
    const int64_t end = std::clamp(extent - origin, first_tap + 1, whole.taps);
    slide = {end - first_tap, whole.stride, -origin - first_tap};
  }

  int64_t first, count, first_tap;
  Slide slide;  ///< Of those taps alone.
};

/// How many positions from `at` on have the same taps in the image, if there are that many more.
constexpr int64_t positions_alike(const Slide& slide, int64_t extent, int64_t at) {
  const int64_t origin = at * slide.stride - slide.before, end = origin + slide.taps;
  if (origin >= extent) {
    return max_extent;
  }
  if (end <= 0) {
    return -end / slide.stride + 1;
  }
  return origin >= 0 && end <= extent ? (extent - end) / slide.stride + 1 : 1;
}

/// What the zones along one axis add up to.
struct Totals {
  double zones = 0, taps = 0, products = 0, pixels = 0;
};

/// The axes that are cut into zones, each with only the taps that lie in the image.
struct Cuts {
  bool y = false, x = false;

  [[nodiscard]] bool any() const { return y || x; }
};

/// A convolution, in parts that leave out the zeros around the image.
class Zones {
 public:
  Zones(const Quaternions& image, const Convolution& whole) : image_(image), whole_(whole) {}

  /// As one zone.
  [[nodiscard]] Convolution uncut() const { return part(whole_axis(1), whole_axis(2)); }

  /// Each zone saves products, but lifts its own weights and pixels and takes a while to start.
  /// Uncut, it would share its lifted pixels with all the `phases`.
  [[nodiscard]] Cuts quickest_cuts(int64_t phases) const {
    constexpr double products_per_lift = 8, products_per_start = 5000;
    constexpr double least_gain = 1.05;  // Zones also use the cache and the threads less well.
    const auto images = static_cast<double>(whole_.out.extent(0));
    const auto columns = static_cast<double>(whole_.out.extent(3));
    const auto channels = static_cast<double>(image_.extent(3));
    const auto cost = [&](const Totals& y, const Totals& x, double sharers) {
      const double lifts = y.taps * x.taps * columns + y.pixels * x.pixels * images / sharers;
      return channels * (y.products * x.products * images * columns + lifts * products_per_lift) +
             y.zones * x.zones * products_per_start;
    };
    const Totals y = totals(1, false), x = totals(2, false);
    const double uncut_cost = cost(y, x, static_cast<double>(phases));
    if (uncut_cost < 2 * products_per_start) {
      return {};
    }
    const Totals cut_y = totals(1, true), cut_x = totals(2, true);
    using Choice = std::pair<double, Cuts>;
    return std::ranges::min({Choice{uncut_cost / least_gain, {}},
                             {cost(cut_y, x, 1), {true, false}},
                             {cost(y, cut_x, 1), {false, true}},
                             {cost(cut_y, cut_x, 1), {true, true}}},
                            {}, &Choice::first)
        .second;
  }

  template <class T>
  void convolve_each(Call& call, Cuts cuts, Form form) const {
    // Small zones are shared out, but one that would keep the other threads waiting gets them all.
    const int64_t most_positions =
        whole_.out.extent(1) * whole_.out.extent(2) / (2 * call.threads());
    std::vector<std::pair<Zone, Zone>> small;
    for_each_zone(1, cuts.y, [&](const Zone& y) {
      for_each_zone(2, cuts.x, [&](const Zone& x) {
        if (call.threads() == 1 || y.count * x.count > most_positions) {
          convolve<T>(call, image_, part(y, x), form);
        } else {
          small.emplace_back(y, x);
        }
      });
    });
    call.for_each_task(std::ssize(small), [&](int64_t index, Call& inner) {
      convolve<T>(inner, image_, part(small[index].first, small[index].second), form);
    });
  }

 private:
  [[nodiscard]] const Slide& slide(int axis) const {
    return axis == 1 ? whole_.window.y : whole_.window.x;
  }

  [[nodiscard]] Zone whole_axis(int axis) const {
    return {slide(axis), image_.extent(axis), 0, whole_.out.extent(axis)};
  }

  void for_each_zone(int axis, bool is_cut, const auto& visit) const {
    if (!is_cut) {
      return visit(whole_axis(axis));
    }
    const int64_t positions = whole_.out.extent(axis), extent = image_.extent(axis);
    for (int64_t at = 0, count = 0; at < positions; at += count) {
      count = std::min(positions_alike(slide(axis), extent, at), positions - at);
      visit(Zone(slide(axis), extent, at, count));
    }
  }

  [[nodiscard]] Totals totals(int axis, bool is_cut) const {
    Totals sums;
    for_each_zone(axis, is_cut, [&](const Zone& zone) {
      sums.zones += 1;
      sums.taps += static_cast<double>(zone.slide.taps);
      sums.products += static_cast<double>(zone.count * zone.slide.taps);
      sums.pixels += static_cast<double>(packed_span(zone.slide, zone.count));
    });
    return sums;
  }

  [[nodiscard]] Convolution part(const Zone& y, const Zone& x) const {
    return {whole_.weights.slice(0, y.first_tap, y.slide.taps).slice(1, x.first_tap, x.slide.taps),
            whole_.out.slice(1, y.first, y.count).slice(2, x.first, x.count),
            {y.slide, x.slide}};
  }

  Quaternions image_;
  Convolution whole_;
};

/// The padding of x counts as multiplied, so only finite weights may skip it.
template <class T>
void convolve_padded(Call& call, const Quaternions& image, const Convolution& whole, Form form) {
  const Zones zones(image, whole);
  const Cuts cuts = zones.quickest_cuts(1);
  const bool skips = cuts.any() || zones.uncut().window.taps() < whole.window.taps();
  if (skips && are_finite(whole.weights)) {
    return zones.convolve_each<T>(call, cuts, form);
  }
  convolve<T>(call, image, whole, form);
}

}  // namespace sylvite::quaternion
