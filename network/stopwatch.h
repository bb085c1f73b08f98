#pragma once

#include <chrono>
#include <cstddef>

namespace sylvite::network {

/// Calls `work`, and adds its time to `seconds[index]` unless `seconds` is null.
template <class Work>
void timed(double* seconds, size_t index, const Work& work) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = seconds == nullptr ? Clock::time_point() : Clock::now();
  work();
  if (seconds != nullptr) {
    seconds[index] += std::chrono::duration<double>(Clock::now() - start).count();
  }
}

}  // namespace sylvite::network
