// Lifting a tile is mostly a wait for memory, and multiplying it hardly uses memory. So the
// products of one tile prefetch what the next will read and write.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "generators/cache_layout.h"
#include "generators/quaternion/layout.h"
#include "schedules/quaternion/plan.h"
#include "schedules/quaternion/plan/dense_runs.h"

namespace sylvite::quaternion {

/// The bytes of one tile: a third of an L2 cache.
inline constexpr int64_t cache_budget = int64_t{160} * 1024;

/// Within 8 MiB, arrays are likely to be in the L3 cache, and prefetches cost more than they save.
inline bool are_beyond_cache(const Quaternions& a, const Quaternions& b) {
  return quaternions_in(a) + quaternions_in(b) > (int64_t{8} << 20) / quaternion_bytes;
}

class Lookahead {
 public:
  /// What is added from now on is spread over the next `products` products of quaternions.
  void restart(int64_t products) {
    addresses_.clear();
    taken_ = 0;
    products_ = products;
  }

  /// Leaves out an array that the cache could not keep, or whose dense runs are short.
  void add(const Quaternions& array) {
    const DenseRuns runs(array);
    if (runs.floats() / 4 * quaternion_bytes >= prefetch_bytes &&
        quaternions_in(array) * quaternion_bytes <= cache_budget) {
      runs.for_each([&](std::span<const float> run) { add_run(run); });
    }
  }

  /// The addresses that a kernel should prefetch during that many products.
  [[nodiscard]] View<const uint64_t, 1> share_for(int64_t products) {
    static constexpr uint64_t none = 0;  // Even an empty buffer needs a pointer.
    const int64_t left = std::ssize(addresses_) - taken_;
    if (left == 0) {
      return {&none, {0}};
    }
    const int64_t count = std::min(ceil_div(std::ssize(addresses_) * products, products_), left);
    return {&addresses_[std::exchange(taken_, taken_ + count)], {count}};
  }

 private:
  void add_run(std::span<const float> run) {
    const auto start = reinterpret_cast<uintptr_t>(run.data());
    const uint64_t first = start - start % line_bytes, known = addresses_.size();
    const uint64_t count = (start + run.size_bytes() - first - 1) / prefetch_bytes + 1;
    addresses_.resize(known + count);
    for (uint64_t i = 0; i < count; ++i) {
      addresses_[known + i] = first + i * prefetch_bytes;
    }
  }

  std::vector<uint64_t> addresses_;
  int64_t taken_ = 0, products_ = 1;
};

}  // namespace sylvite::quaternion
