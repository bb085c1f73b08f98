#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <thread>

#include "sylvite/context.h"

namespace sylvite::python {

/// Runs Python's signal handlers during one call, and stops it with what they raise.
class SignalCheck final : public Checkpoint {
 public:
  void pass() override;

 private:
  void run_handlers();

  std::thread::id caller_ = std::this_thread::get_id();
  std::chrono::nanoseconds next_look_{0};  ///< 0 until the caller first passes.
  std::exception_ptr raised_;
  std::atomic<bool> has_raised_{false};
};

}  // namespace sylvite::python
