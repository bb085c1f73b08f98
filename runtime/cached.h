#pragma once

#include <atomic>

namespace sylvite::runtime {

/// A small value that is computed on first use, perhaps by several threads at once. A local static
/// would take a lock, which the child of a fork could inherit and wait on for ever.
template <class T>
class Cached {
 public:
  template <class Compute>
  T get(const Compute& compute) {
    if (!known_.load(std::memory_order_acquire)) {
      value_.store(compute(), std::memory_order_relaxed);
      known_.store(true, std::memory_order_release);
    }
    return value_.load(std::memory_order_relaxed);
  }

 private:
  std::atomic<T> value_{};
  std::atomic<bool> known_{false};
};

}  // namespace sylvite::runtime
