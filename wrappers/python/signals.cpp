#include "wrappers/python/signals.h"

#include <nanobind/nanobind.h>

#include <ctime>

#include "wrappers/python/daemon_threads.h"

namespace sylvite::python {
namespace {

/// Not more often, since a busy Python thread gives the GIL up only after 5 ms.
constexpr std::chrono::milliseconds period(70);

/// It ticks every few milliseconds, and is several times quicker to read than steady_clock.
std::chrono::nanoseconds coarse_time() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace

void SignalCheck::pass() {
  if (std::this_thread::get_id() == caller_ && !raised_ && coarse_time() >= next_look_) {
    // Python runs handlers on no other thread, so no other takes the GIL.
    if (next_look_.count() != 0 && is_main_thread()) {
      run_handlers();
    }
    next_look_ = coarse_time() + period;
  }
  if (has_raised_.load(std::memory_order_acquire)) {
    std::rethrow_exception(raised_);
  }
}

void SignalCheck::run_handlers() {
  const nanobind::gil_scoped_acquire locked;
  if (locked.is_valid() && PyErr_CheckSignals() != 0) {
    raised_ = std::make_exception_ptr(nanobind::python_error());
    has_raised_.store(true, std::memory_order_release);
  }
}

}  // namespace sylvite::python
