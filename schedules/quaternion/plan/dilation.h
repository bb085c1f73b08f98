// The kernels take no dilation, so a dilated call is cut into undilated ones on views of its
// arrays.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>

#include "schedules/quaternion/plan/views.h"

namespace sylvite::quaternion {

/// Along one axis, a share of the products that writes results of its own. In a weight gradient
/// that is one tap. Otherwise it is the positions whose taps fall on one lattice of cells.
class UndilatedPart {
 public:
  static int64_t count(const Axis& whole, Result result) {
    if (whole.dilation == 1) {
      return 1;
    }
    return result == Result::w ? whole.taps : std::min(period(whole), whole.positions);
  }

  UndilatedPart(const Axis& whole, Result result, int64_t index) : axis(whole) {
    if (whole.dilation == 1) {
      return;
    }
    axis.dilation = 1;
    if (result == Result::w) {
      first_tap_ = index;
      axis.taps = 1;
    } else {
      first_position_ = index;
      position_step_ = period(whole);
      cell_step_ = whole.dilation;
      axis.positions = ceil_div(whole.positions - index, position_step_);
      axis.stride = whole.stride * position_step_ / cell_step_;
    }
    const int64_t start = whole.cell(first_position_, first_tap_);
    axis.before = start < 0 ? ceil_div(-start, cell_step_) : 0;
    first_cell_ = start + axis.before * cell_step_;
    is_in_padding = first_cell_ >= whole.cells;
    if (is_in_padding) {  // Its zeros are still multiplied, so it keeps a cell that it never
                          // reaches.
      first_cell_ = 0;
      axis.before = axis.span(axis.positions);
    }
    axis.cells = is_in_padding ? 1 : ceil_div(whole.cells - first_cell_, cell_step_);
  }

  /// Its share of the array that plays `role`. `dimension` is 0 for rows and 1 for columns.
  template <class T>
  [[nodiscard]] View<T, 5> of(const View<T, 5>& array, Result role, int dimension) const {
    if (role == Result::w) {
      return array.slice(dimension, first_tap_, axis.taps);
    }
    return role == Result::x
               ? stepped(array, 1 + dimension, first_cell_, axis.cells, cell_step_)
               : stepped(array, 1 + dimension, first_position_, axis.positions, position_step_);
  }

  Axis axis;
  bool is_in_padding = false;

 private:
  static int64_t period(const Axis& a) { return a.dilation / std::gcd(a.stride, a.dilation); }

  int64_t first_cell_ = 0, cell_step_ = 1, first_position_ = 0, position_step_ = 1, first_tap_ = 0;
};

/// Calls `visit(part, call)`. The parts write all of y or w, but may leave out pixels of x.
void for_each_undilated(Call& call, const Problem& problem, const auto& visit) {
  const Result result = problem.result;
  const int64_t across = UndilatedPart::count(problem.window.x, result);
  call.for_each(
      UndilatedPart::count(problem.window.y, result) * across, [&](int64_t index, Call& inner) {
        const UndilatedPart y(problem.window.y, result, index / across);
        const UndilatedPart x(problem.window.x, result, index % across);
        if (result != Result::x || !(y.is_in_padding || x.is_in_padding)) {
          Problem part = problem.with(
              [&](const auto& array, Result role) { return x.of(y.of(array, role, 0), role, 1); });
          part.window = {y.axis, x.axis};
          visit(part, inner);
        }
      });
}

}  // namespace sylvite::quaternion
