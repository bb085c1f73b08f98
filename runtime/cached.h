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

/// The same for an object that is never freed. `make` returns a std::unique_ptr, and if several
/// threads make one at once, all but the first are dropped.
template <class T, class Make>
const T& publish_once(std::atomic<const T*>& slot, const Make& make) {
  const T* published = slot.load();
  if (published != nullptr) {
    return *published;
  }
  auto made = make();
  return slot.compare_exchange_strong(published, made.get()) ? *made.release() : *published;
}

}  // namespace sylvite::runtime
