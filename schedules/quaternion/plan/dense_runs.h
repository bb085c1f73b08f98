// Plain passes over the caller's arrays of quaternions, a run of adjacent floats at a time.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>
#include <utility>

#include "runtime/call.h"
#include "schedules/quaternion/plan.h"

namespace sylvite::quaternion {

template <class T>
class DenseRuns {
 public:
  explicit DenseRuns(const View<T, 5>& array) : array_(array), counts_(array.extents()) {
    for (int axis = 4; axis >= 0 && (counts_[axis] == 1 || array.stride(axis) == floats_); --axis) {
      floats_ *= std::exchange(counts_[axis], 1);
    }
  }

  /// In each run.
  [[nodiscard]] int64_t floats() const { return floats_; }

  void for_each(const auto& visit) const {
    for (int64_t i = 0; i < counts_[0]; ++i) {
      for (int64_t j = 0; j < counts_[1]; ++j) {
        for (int64_t k = 0; k < counts_[2]; ++k) {
          for (int64_t l = 0; l < counts_[3]; ++l) {
            visit(std::span(&array_(i, j, k, l, 0), floats_));
          }
        }
      }
    }
  }

 private:
  View<T, 5> array_;
  Quaternions::Extents counts_;
  int64_t floats_ = 1;
};

inline void fill_with_zeros(runtime::Call& call, const MutableQuaternions& out) {
  const int axis = out.extent(0) > out.extent(1) ? 0 : 1;
  for_each_share(call, out.extent(axis), [&](int64_t first, int64_t end, runtime::Call&) {
    DenseRuns(out.slice(axis, first, end - first)).for_each([](std::span<float> run) {
      std::ranges::fill(run, 0.0F);
    });
  });
}

inline bool are_finite(const Quaternions& array) {
  int spoiled = 0;  // With a bool, or an early exit, the loop would not be vectorized.
  DenseRuns(array).for_each([&](std::span<const float> run) {
    for (const float value : run) {
      spoiled |= std::isfinite(value) ? 0 : 1;
    }
  });
  return spoiled == 0;
}

}  // namespace sylvite::quaternion
