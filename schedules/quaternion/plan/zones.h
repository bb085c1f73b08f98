// On small images, much of a convolution's window lies in the padding. This leaves those taps out.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "schedules/quaternion/plan/convolution.h"

namespace sylvite::quaternion {

/// Neighbouring positions along one axis, and the taps that any of them has in the image. If they
/// have none, one tap is kept, so that their results are still written.
struct Zone {
  Zone(const Axis& whole, Range range) : positions(range), axis(whole) {
    const int64_t origin = whole.cell(range.first, 0);
    taps.first = std::clamp<int64_t>(-whole.cell(range.end() - 1, 0), 0, whole.taps - 1);
    taps.count = std::clamp(whole.cells - origin, taps.first + 1, whole.taps) - taps.first;
    axis.positions = positions.count;
    axis.taps = taps.count;
    axis.before = -origin - taps.first;
  }

  Range positions, taps;
  Axis axis;  ///< Of those alone.
};

/// How many positions from `at` on have the same taps in the image, if there are that many more.
constexpr int64_t positions_alike(const Axis& axis, int64_t at) {
  const int64_t origin = axis.cell(at, 0), end = origin + axis.taps;
  if (origin >= axis.cells) {
    return max_extent;
  }
  if (end <= 0) {
    return -end / axis.stride + 1;
  }
  return origin >= 0 && end <= axis.cells ? (axis.cells - end) / axis.stride + 1 : 1;
}

void for_each_zone(const Axis& axis, bool is_cut, const auto& visit) {
  for (Range range; range.end() < axis.positions;) {
    range = {range.end(), axis.positions - range.end()};
    range.count = is_cut ? std::min(positions_alike(axis, range.first), range.count) : range.count;
    visit(Zone(axis, range));
  }
}

/// What the zones along one axis add up to.
struct Totals {
  Totals(const Axis& axis, bool is_cut) {
    for_each_zone(axis, is_cut, [&](const Zone& zone) {
      zones += 1;
      taps += static_cast<double>(zone.taps.count);
      products += static_cast<double>(zone.positions.count * zone.taps.count);
      pixels += static_cast<double>(packed_span(zone.axis, zone.positions.count));
    });
  }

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
  [[nodiscard]] Convolution uncut() const {
    const auto& [y, x] = whole_.window;
    return part({y, {0, y.positions}}, {x, {0, x.positions}});
  }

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
    const Totals y(whole_.window.y, false), x(whole_.window.x, false);
    const double uncut_cost = cost(y, x, static_cast<double>(phases));
    if (uncut_cost < 2 * products_per_start) {
      return {};
    }
    const Totals cut_y(whole_.window.y, true), cut_x(whole_.window.x, true);
    using Choice = std::pair<double, Cuts>;
    const Cuts best = std::ranges::min({Choice{uncut_cost / least_gain, {}},
                                        {cost(cut_y, x, 1), {true, false}},
                                        {cost(y, cut_x, 1), {false, true}},
                                        {cost(cut_y, cut_x, 1), {true, true}}},
                                       {}, &Choice::first)
                          .second;
    return best.any() && routes::quaternion::zones.take() ? best : Cuts{};
  }

  template <class T>
  void convolve_each(Call& call, Cuts cuts, Form form) const {
    // Small zones are shared out, but one that would keep the other threads waiting gets them all.
    const int64_t most_positions =
        whole_.out.extent(1) * whole_.out.extent(2) / (2 * call.threads());
    std::vector<std::pair<Zone, Zone>> small;
    for_each_zone(whole_.window.y, cuts.y, [&](const Zone& y) {
      for_each_zone(whole_.window.x, cuts.x, [&](const Zone& x) {
        if (call.threads() == 1 || y.positions.count * x.positions.count > most_positions) {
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
  [[nodiscard]] Convolution part(const Zone& y, const Zone& x) const {
    return {sliced(sliced(whole_.weights, 0, y.taps), 1, x.taps),
            sliced(sliced(whole_.out, 1, y.positions), 2, x.positions),
            {y.axis, x.axis}};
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
