#include "runtime/thread_pool.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <mutex>
#include <thread>
#include <utility>

#include "runtime/halide_runtime.h"
#include "runtime/thread_limits.h"
#include "sylvite/context.h"

namespace sylvite::runtime {
namespace {

using Clock = std::chrono::steady_clock;

thread_local bool is_spare = false;

/// The pool's threads. Halide assumes that a thread always starts, though a limit on memory or
/// on processes may forbid it. Loops finish on any number of threads, so the pool does without
/// those that are missing, and tries for them again before each loop.
class Workers {
 public:
  /// Halide gives every thread the same `work`.
  void add(void (*work)(void*)) {
    work_ = work;
    ++missing_;
    make_ready();
  }

  /// Starts the missing threads, and now and then looks for more CPUs to run on.
  void make_ready() {
    const Clock::time_point now = Clock::now();
    if (missing_ == 0 && now < next_look_.load(std::memory_order_relaxed)) {
      return;
    }
    const auto run = [](void* self) -> void* {
      is_spare = true;
      static_cast<Workers*>(self)->work_.load()(nullptr);
      return nullptr;
    };
    const std::scoped_lock lock(mutex_);
    next_look_ = now + std::chrono::milliseconds(1);
    int placed = gain_cpus() ? 0 : started_;
    for (; missing_ > 0 && pthread_create(&threads_[started_], nullptr, run, this) == 0;
         --missing_) {
      ++started_;
    }
    for (; placed < started_; ++placed) {
      pthread_setaffinity_np(threads_[placed], sizeof(cpus_), cpus_.data());
    }
  }

  /// No loop may be in the pool.
  void join_all() {
    for (int index = 0; index < started_; ++index) {
      pthread_join(threads_[index], nullptr);
    }
    missing_ = started_ = 0;
    cpus_ = {};
  }

 private:
  /// A thread would keep the CPUs of the one that started it, which may have been pinned. The pool
  /// serves the whole process, so it takes those of the main thread and of every caller.
  bool gain_cpus() {
    const int before = CPU_COUNT_S(sizeof(cpus_), cpus_.data());
    for (const pid_t thread : {0, getpid()}) {
      if (CpuMask mask{}; sched_getaffinity(thread, sizeof(mask), mask.data()) == 0) {
        CPU_OR_S(sizeof(cpus_), cpus_.data(), cpus_.data(), mask.data());
      }
    }
    return CPU_COUNT_S(sizeof(cpus_), cpus_.data()) > before;
  }

  std::mutex mutex_;  // Only loops in the pool take it, so it is free while the pool is closed.
  std::atomic<Clock::time_point> next_look_{Clock::time_point()};
  CpuMask cpus_{};
  std::atomic<void (*)(void*)> work_{nullptr};
  std::atomic<int> missing_{0};
  int started_ = 0;
  std::array<pthread_t, max_threads> threads_{};
};

constinit Workers workers;

// A child process has none of the pool's threads, and would inherit its locks and queue in any
// state. So a fork closes the pool, waits for the loops in it, and stops its threads. Loops that
// start meanwhile wait. Each process restarts the pool when it next needs it.
//
// Some loops cannot be waited for: the one that this thread is inside, and one that takes very long
// or whose checkpoint needs a lock that this thread holds, such as Python's. The pool then goes on
// running, and the child never uses it.
constexpr std::chrono::seconds longest_wait(1);
std::mutex pool_mutex;  // Held while the pool is closed, and briefly to enter it.
std::atomic<int> loops_in_pool{0};
std::atomic<bool> has_run_a_loop{false};  // Since the pool was last stopped.
int pool_threads = 1;
bool exiting = false, abandoned = false;
thread_local bool in_pool = false;

bool can_close_pool() { return !in_pool && !abandoned; }

void close_pool() {
  if (!can_close_pool()) {
    return;
  }
  pool_mutex.lock();
  const Clock::time_point deadline = Clock::now() + longest_wait;
  while (loops_in_pool.load() != 0) {
    if (Clock::now() > deadline) {
      return;
    }
    std::this_thread::yield();
  }
  halide_shutdown_thread_pool();
  has_run_a_loop = false;
}

void reopen_pool() {
  if (can_close_pool()) {
    pool_mutex.unlock();
  }
}

void reopen_pool_in_child() {
  reopen_pool();
  abandoned = !can_close_pool() || has_run_a_loop;
}

/// At exit, and when a library that holds this code is unloaded.
void retire_pool() {
  if (can_close_pool()) {
    close_pool();
    exiting = true;
    reopen_pool();
  }
}

// At load time, so that no fork can fall between the first loop and its registration.
[[gnu::constructor(101)]] void guard_pool() {
  pthread_atfork(close_pool, reopen_pool, reopen_pool_in_child);
  std::atexit(retire_pool);
}

bool enter_pool(int threads) {
  if (abandoned) {
    return false;
  }
  // A loop inside another must not wait for the lock, whose holder may be waiting for the outer.
  const auto lock =
      in_pool ? std::unique_lock(pool_mutex, std::try_to_lock) : std::unique_lock(pool_mutex);
  if (exiting) {
    return false;
  }
  ++loops_in_pool;
  if (lock.owns_lock() && threads > pool_threads) {
    pool_threads = threads;
    halide_set_num_threads(threads);
  }
  workers.make_ready();
  has_run_a_loop = true;
  return true;
}

}  // namespace

bool is_spare_thread() { return is_spare; }

bool note_call_for_pool() {
  constexpr std::chrono::microseconds recently(100);
  static constinit thread_local Clock::time_point last;
  static constinit std::atomic<const void*> last_caller{nullptr};
  const Clock::time_point now = Clock::now();
  const bool is_alone = last_caller.exchange(&last, std::memory_order_relaxed) == &last;
  return now - std::exchange(last, now) < recently && is_alone && has_run_a_loop;
}

void run_on_pool(int count, const std::function<void(int)>& task) {
  using Task = const std::function<void(int)>;
  // NOLINTNEXTLINE(readability-non-const-parameter): Halide fixes the signature.
  const halide_task_t call = [](void* /*user_context*/, int index, uint8_t* closure) {
    in_pool = true;
    (**reinterpret_cast<Task**>(closure))(index);
    return 0;
  };
  Task* closure = &task;
  if (enter_pool(count)) {
    const bool nested = std::exchange(in_pool, true), was_spare = std::exchange(is_spare, false);
    halide_default_do_par_for(nullptr, call, 0, count, reinterpret_cast<uint8_t*>(&closure));
    in_pool = nested;
    is_spare = was_spare;
    --loops_in_pool;
    return;
  }
  for (int index = 0; index < count; ++index) {
    task(index);
  }
}

}  // namespace sylvite::runtime

// These replace the weak definitions in our copy of Halide's runtime, which joins its threads only
// to shut the whole pool down.

/// Halide's would tear the pool down at exit, even under a loop that a detached thread is running.
extern "C" void sylvite_halide_thread_pool_cleanup() {}

extern "C" halide_thread* sylvite_halide_spawn_thread(void (*work)(void*), void* /*closure*/) {
  sylvite::runtime::workers.add(work);
  return nullptr;
}

extern "C" void sylvite_halide_join_thread(halide_thread* /*thread*/) {
  sylvite::runtime::workers.join_all();
}
