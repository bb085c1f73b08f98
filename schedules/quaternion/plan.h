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
};

template <class T>
int64_t quaternions_in(const View<T, 5>& array) {
  return array.extent(0) * array.extent(1) * array.extent(2) * array.extent(3);
}

double least_nanoseconds(const Problem& problem, Precision precision);

/// `out` is not empty. On a GPU, no array is beyond max_gpu_quaternions.
void run(Call& call, const Problem& problem, Precision precision, const Context& context);

// What run() takes from plan_gpu.cpp. No array is empty.
void clear_on_gpu(Call& call, const MutableQuaternions& out);
void run_generic_on_gpu(Call& call, const Problem& problem);
void run_lifted_on_gpu(Call& call, const Problem& problem, Precision precision,
                       const Context& context);

}  // namespace sylvite::quaternion
