#include "runtime/thread_pool.h"

#include <pthread.h>

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "runtime/halide_runtime.h"

namespace sylvite::runtime {
namespace {

// A child process has none of the pool's threads, and would inherit its locks and queue in any
// state. So a fork closes the pool, waits for the loops in it, and stops its threads. Loops that
// start meanwhile wait. Each process restarts the pool when it next needs it.
std::mutex pool_mutex;  // Held while the pool is closed, and briefly to enter it.
std::atomic<int> loops_in_pool{0};
int pool_threads = 1;
bool exiting = false;
thread_local bool in_pool = false;

void close_pool() {
  pool_mutex.lock();
  while (loops_in_pool.load() != 0) {
    std::this_thread::yield();
  }
  halide_shutdown_thread_pool();
}

void reopen_pool() { pool_mutex.unlock(); }

/// Halide tears its pool down at exit, even under a loop that a detached thread is running.
void retire_pool() {
  if (in_pool) {
    return;  // A signal handler is exiting from inside a loop, which will never finish.
  }
  close_pool();
  exiting = true;
  reopen_pool();
}

// At load time, so that no fork can fall between the first loop and its registration.
[[gnu::constructor(101)]] void guard_pool() {
  pthread_atfork(close_pool, reopen_pool, reopen_pool);
  std::atexit(retire_pool);
}

bool enter_pool(int threads) {
  const std::scoped_lock lock(pool_mutex);
  if (exiting) {
    return false;
  }
  ++loops_in_pool;
  if (threads > pool_threads) {
    pool_threads = threads;
    halide_set_num_threads(threads);
  }
  return true;
}

}  // namespace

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
    in_pool = true;
    halide_default_do_par_for(nullptr, call, 0, count, reinterpret_cast<uint8_t*>(&closure));
    in_pool = false;
    --loops_in_pool;
    return;
  }
  for (int index = 0; index < count; ++index) {
    task(index);
  }
}

}  // namespace sylvite::runtime
