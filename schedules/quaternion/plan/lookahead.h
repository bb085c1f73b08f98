// Lifting a tile is mostly a wait for memory, and multiplying it hardly uses memory. So the
// products of one tile prefetch what the next will read and write.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "generators/cache_layout.h"
#include "kernels/quaternion.h"
#include "runtime/machine.h"
#include "schedules/quaternion/plan/views.h"

namespace sylvite::quaternion {

/// What the L2 cache can keep beside a tile: about a third of it.
inline int64_t spare_cache_bytes() { return runtime::caches().second / 16 * 5; }

/// For arrays that are in the L3 cache, prefetches cost more than they save.
inline bool is_worth_prefetching(const Call& call, const Quaternions& a, const Quaternions& b) {
  const int64_t limit = thresholds::quaternion::prefetch_above_kib(call.isa()) * 1024;
  return quaternions_in(a) + quaternions_in(b) > limit / quaternion_bytes &&
         routes::quaternion::prefetched.take();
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
    if (loops_of(array)[0].extent / 4 * quaternion_bytes >= prefetch_bytes &&
        quaternions_in(array) * quaternion_bytes <= spare_cache_bytes()) {
      for_each_run(array, [&](std::span<const float> run) { add_run(run); });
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
