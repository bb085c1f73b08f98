// A checked call of a quaternion operator, as its plans take it.
#pragma once

#include <cstdint>

#include "generators/quaternion/layout.h"
#include "runtime/call.h"
#include "schedules/plan/window.h"
#include "sylvite/quaternion.h"

namespace sylvite::quaternion {

using runtime::Call;
using runtime::ShapeClass;
using Axis = WindowAxis<int64_t>;

/// The values of ProductForm in generators/quaternion/formula.h.
struct Form {
  bool factor_on_left = false, conjugate_factor = false, conjugate_result = false;
};

/// Every operator sums products of an image and a factor: x and w, y and w, or x and y.
struct Problem {
  Result result;
  Quaternions image, factor;
  MutableQuaternions out;
  WindowAxes window;  ///< Its cells are the pixels of x, and its positions those of y.
  Form form;

  [[nodiscard]] Quaternions x() const { return result == Result::x ? out : image; }
  [[nodiscard]] Quaternions y() const {
    if (result == Result::y) {
      return out;
    }
    return result == Result::x ? image : factor;
  }
  [[nodiscard]] Quaternions w() const { return result == Result::w ? out : factor; }

  /// With each array replaced by `change(array, role)`, where the role says which one it is.
  [[nodiscard]] Problem with(const auto& change) const {
    return {result,
            change(image, result == Result::x ? Result::y : Result::x),
            change(factor, result == Result::w ? Result::y : Result::w),
            change(out, result),
            window,
            form};
  }

  /// Keeps some channels of x and of y, and of w's inputs.
  [[nodiscard]] Problem in_channels(Range of_x, Range of_y, Range of_w) const {
    return with([&](const auto& array, Result role) {
      if (role == Result::w) {
        return array.slice(2, of_y.first, of_y.count).slice(3, of_w.first, of_w.count);
      }
      const Range kept = role == Result::x ? of_x : of_y;
      return array.slice(3, kept.first, kept.count);
    });
  }
};

template <class T>
int64_t quaternions_in(const View<T, 5>& array) {
  return array.extent(0) * array.extent(1) * array.extent(2) * array.extent(3);
}

constexpr bool copies_padding(const QuaternionOptions& options) {
  return options.padding_mode != PaddingMode::zeros && options.padding != Padding(0);
}

inline Quaternions::Extents padded_extents(const Quaternions& x, const Padding& padding) {
  return {x.extent(0), padding.top + x.extent(1) + padding.bottom,
          padding.left + x.extent(2) + padding.right, x.extent(3), 4};
}

double least_nanoseconds(const Problem& problem, Precision precision);

/// `out` is not empty. On a GPU, no array is beyond max_gpu_quaternions, nor is a padded copy.
void run(Call& call, const Problem& problem, const QuaternionOptions& options,
         const Context& context);

// What run() takes from plan_gpu.cpp. No array is empty.
void clear_on_gpu(Call& call, const MutableQuaternions& out);
void run_generic_on_gpu(Call& call, const Problem& problem);
void run_lifted_on_gpu(Call& call, const Problem& problem, Precision precision,
                       const Context& context);

}  // namespace sylvite::quaternion
