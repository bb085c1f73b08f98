#include "runtime/call.h"

#include <algorithm>
#include <cfenv>
#include <chrono>
#include <new>
#include <thread>

#include "runtime/crew.h"
#include "runtime/fail.h"
#include "runtime/thread_limits.h"
#include "runtime/thread_pool.h"

namespace sylvite::runtime {
namespace {

/// The share of min_nanoseconds_per_thread from which a second thread pays if it is awake. On a
/// Zen 3, it then costs 2 microseconds.
constexpr double awake_share = 0.4;

/// A call that is estimated below this ends soon even if the estimate is a thousand times too low.
constexpr double checkpoint_nanoseconds = 100'000;

}  // namespace

Call::Call(const Context& context, double nanoseconds)
    : executor_(context.executor()),
      custom_(context.kernel()),
      queue_{context.device(), context.stream()},
      isa_(context.isa()) {
  // The limit is read for small calls too, so that a bad setting shows at once.
  const int limit = environment_thread_limit();
  if (nanoseconds < awake_share * min_nanoseconds_per_thread || on_gpu()) {
    return;
  }
  if (nanoseconds >= checkpoint_nanoseconds) {
    checkpoint_ = context.checkpoint();
  }
  double useful = nanoseconds / min_nanoseconds_per_thread;
  if (executor_ == nullptr && note_call_for_pool()) {
    useful = std::max(useful, 2.0);
  }
  if (useful >= 2) {
    threads_ = std::min(context.threads(), static_cast<int>(std::min<double>(useful, limit)));
  }
}

bool Call::parallel_for(int64_t count, const std::function<bool(int64_t)>& body) noexcept {
  std::atomic<int64_t> next{0};
  std::atomic<bool> ok{true};
  const auto attempt = [&](const auto& work) {
    try {
      work();
    } catch (...) {
      record_current_exception();
      ok = false;
    }
  };

  // Threads take runs of indices that shrink towards the end. Long runs keep each thread's memory
  // accesses in sequence, and short ones even out the finish.
  const auto take_runs = [&] {
    for (int64_t first = next; first < count && ok; first = next) {
      const int64_t end = first + std::max<int64_t>((count - first) / (int64_t{2} * threads_), 1);
      if (next.compare_exchange_weak(first, end)) {
        for (int64_t index = first; index < end && ok; ++index) {
          pass_checkpoint();
          if (!body(index)) {
            ok = false;
          }
        }
      }
    }
  };

  if (!in_parallel_loop_.test_and_set()) {
    attempt([&] {
      const int tasks = static_cast<int>(std::min<int64_t>(threads_, count));
      // Every thread rounds and flushes to zero as the caller does.
      std::fenv_t callers_mode;
      std::fegetenv(&callers_mode);
      const std::thread::id caller = std::this_thread::get_id();
      std::atomic<int> busy_threads{0};
      const auto work = [&](int /*index*/) {
        std::fenv_t own_mode;
        std::fegetenv(&own_mode);
        std::fesetenv(&callers_mode);
        if (checkpoint_ == nullptr) {
          attempt(take_runs);
        } else {
          ++busy_threads;
          attempt(take_runs);
          --busy_threads;
          if (ok && std::this_thread::get_id() == caller) {
            attempt([&] { pass_checkpoints_until_idle(busy_threads); });
          }
        }
        std::fesetenv(&own_mode);
      };
      const std::function<void(int)> task = std::cref(work);  // A reference is never allocated.
      if (executor_ != nullptr) {
        executor_->run(tasks, task);
      } else if (!run_on_crew(tasks, task)) {
        run_on_pool(tasks, task);
      }
    });
    in_parallel_loop_.clear();
  }
  attempt(take_runs);  // A nested loop, or what an executor left undone.
  return ok;
}

/// The caller's thread may be the only one that can tell when to stop, as in Python. So it must not
/// sleep in the pool while the others finish, which may take long.
void Call::pass_checkpoints_until_idle(const std::atomic<int>& busy_threads) const {
  using Clock = std::chrono::steady_clock;
  constexpr Clock::duration millisecond = std::chrono::milliseconds(1);
  for (const Clock::time_point start = Clock::now(); busy_threads > 0;) {
    pass_checkpoint();
    // A nap delays the return, so it is a small share of the wait.
    if (const Clock::duration waited = Clock::now() - start; waited < 2 * millisecond) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::min(waited / 64, 4 * millisecond));
    }
  }
}

void Call::record_current_exception() noexcept {
  if (!failed_.test_and_set()) {
    failure_ = std::current_exception();
  }
}

void Call::throw_failure(int status) const {
  if (status == halide_error_code_out_of_memory) {
    throw std::bad_alloc();
  }
  if (failure_) {
    std::rethrow_exception(failure_);
  }
  fail(ErrorCode::kernel_failed, "a kernel failed with Halide error ", status);
}

}  // namespace sylvite::runtime

// These two replace the weak definitions in our copy of Halide's runtime. They are in this file so
// that the linker always takes them. Kernels cannot unwind, so neither may throw.

using sylvite::runtime::Call;

extern "C" void halide_error(void* user_context, const char* message) {
  try {
    sylvite::runtime::fail(sylvite::ErrorCode::kernel_failed, "a kernel failed: ", message);
  } catch (...) {
    if (user_context != nullptr) {
      static_cast<Call*>(user_context)->record_current_exception();
    }
  }
}

extern "C" int halide_do_par_for(void* user_context, halide_task_t task, int min, int size,
                                 uint8_t* closure) {
  Call& call = *static_cast<Call*>(user_context);
  if (call.threads() == 1 || size <= 1) {
    for (int index = 0; index < size; ++index) {
      int status = call.status_of([&] { call.pass_checkpoint(); });
      if (status == 0) {
        status = task(user_context, min + index, closure);
      }
      if (status != 0) {
        return status;
      }
    }
    return 0;
  }
  std::atomic<int> failure{halide_error_code_generic_error};
  const auto body = [&](int64_t index) {
    const int status = task(user_context, min + static_cast<int>(index), closure);
    if (status != 0) {
      failure = status;
    }
    return status == 0;
  };
  return call.parallel_for(size, std::cref(body)) ? 0 : failure.load();
}
