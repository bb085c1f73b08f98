// The arithmetic of a window that slides along one axis, for formulas and for plans alike.
#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>

namespace sylvite {

/// The numbers from `first` up to, but not including, `first + count`.
template <class Int>
struct RangeOf {
  Int first = 0, count = 0;

  [[nodiscard]] constexpr Int end() const { return first + count; }
  friend bool operator==(const RangeOf&, const RangeOf&) = default;
};

using Range = RangeOf<int64_t>;

/// How many scalars a kernel takes for a WindowAxis.
inline constexpr int window_axis_fields = 6;

/// An image has `cells`. The window takes `positions`, and reads `taps` at each. A tap whose cell
/// is below 0 or beyond the image lies in the padding.
///
/// `Int` is int64_t in a plan, and Halide::Expr in a kernel. No step here exceeds the length of the
/// padded image, which fits 32 bits.
template <class Int>
struct WindowAxis {
  Int cells, positions, taps;
  Int stride = 1, dilation = 1;
  /// The padding before the image. It is negative if the first window starts later.
  Int before = 0;

  /// From a kernel's `Input<int32_t[window_axis_fields]>`.
  template <class Fields>
  static WindowAxis of(const Fields& f) {
    return {f[0], f[1], f[2], f[3], f[4], f[5]};
  }

  [[nodiscard]] constexpr Int cell(const Int& position, const Int& tap) const {
    return position * stride - before + tap * dilation;
  }

  [[nodiscard]] constexpr auto has(const Int& cell) const { return cell >= 0 && cell < cells; }

  /// The cells from the first tap to the last, of this many windows in a row.
  [[nodiscard]] constexpr Int span(const Int& windows) const {
    return (windows - 1) * stride + (taps - 1) * dilation + 1;
  }

  /// The taps of one window that lie in the image.
  [[nodiscard]] constexpr RangeOf<Int> taps_inside(const Int& position) const {
    return between(0, cells, cell(position, 0), dilation, taps);
  }

  /// The positions at which one tap lies in the image.
  [[nodiscard]] constexpr RangeOf<Int> positions_inside(const Int& tap) const {
    return between(0, cells, cell(0, tap), stride, positions);
  }

  /// The positions whose windows have no tap in the padding.
  [[nodiscard]] constexpr RangeOf<Int> inner_positions() const {
    return between(0, cells - span(1) + 1, cell(0, 0), stride, positions);
  }

  /// The positions whose windows reach over a cell. With dilation, they may have no tap on it.
  [[nodiscard]] constexpr RangeOf<Int> positions_over(const Int& cell) const {
    return between(cell - span(1) + 1, cell + 1, -before, stride, positions);
  }

  /// Keeps only the `kept` positions, and the cells between their first and last taps. Returns
  /// where those cells were.
  constexpr RangeOf<Int> crop(const RangeOf<Int>& kept) {
    const Int start = cell(kept.first, 0);
    const RangeOf<Int> read{clamped(start, cells), 0};
    cells = clamped(start + span(kept.count), cells) - read.first;
    before = read.first - start;
    positions = kept.count;
    return {read.first, cells};
  }

 private:
  static constexpr Int clamped(const Int& value, const Int& most) {
    using std::max, std::min;
    return min(max(value, Int(0)), most);
  }

  /// Those k below `count` for which start + k * step is at least `low` and below `high`.
  static constexpr RangeOf<Int> between(const Int& low, const Int& high, const Int& start,
                                        const Int& step, const Int& count) {
    const auto steps_below = [&](const Int& edge) {
      const Int distance = edge - start;
      if constexpr (std::is_integral_v<Int>) {
        // Steps are usually 1, and a tiny call would notice the division.
        return clamped(step == 1 || distance <= 0 ? distance : (distance - 1) / step + 1, count);
      } else {
        return clamped((distance - 1) / step + 1, count);  // Halide's division rounds down.
      }
    };
    const Int first = steps_below(low);
    return {first, clamped(steps_below(high) - first, count)};
  }
};

}  // namespace sylvite
