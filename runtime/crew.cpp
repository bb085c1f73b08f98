#include "runtime/crew.h"

#include <atomic>
#include <exception>
#include <thread>
#include <utility>

#include "runtime/thread_pool.h"

namespace sylvite::runtime {
namespace {

/// No loop waits for a thread that has not claimed a task, so any number may turn up.
class Crew {
 public:
  explicit Crew(int size) : size_(size) {}

  [[nodiscard]] int size() const { return size_; }

  void run(int count, const std::function<void(int)>& task) {
    task_ = &task;
    unfinished_ = count - 1;
    unclaimed_ = count - 1;
    task(0);
    help_until([&] { return unfinished_ == 0; });
  }

  void stand_by() {
    help_until([&] { return is_dismissed_.load(); });
  }
  void dismiss() { is_dismissed_ = true; }

 private:
  template <class Condition>
  void help_until(const Condition& is_done) {
    while (!is_done()) {
      if (int index = unclaimed_; index > 0 && unclaimed_.compare_exchange_weak(index, index - 1)) {
        (*task_)(index);
        --unfinished_;
      } else {
        std::this_thread::yield();
      }
    }
  }

  int size_;
  const std::function<void(int)>* task_ = nullptr;
  std::atomic<int> unclaimed_{0}, unfinished_{0};
  std::atomic<bool> is_dismissed_{false};
};

constinit thread_local Crew* idle_crew = nullptr;

}  // namespace

void with_crew(int threads, const std::function<void()>& body) {
  Crew crew(threads);
  const std::thread::id caller = std::this_thread::get_id();
  std::atomic<int> others{0};
  bool has_run = false;
  std::exception_ptr failure;
  const auto join = [&](int /*index*/) {
    if (std::this_thread::get_id() != caller) {
      // Should the others take every task, the caller is not coming.
      if (++others == threads) {
        crew.dismiss();
      } else if (is_spare_thread()) {
        crew.stand_by();
      }
    } else if (!std::exchange(has_run, true)) {
      Crew* const outer = std::exchange(idle_crew, &crew);
      try {
        body();
      } catch (...) {
        failure = std::current_exception();
      }
      idle_crew = outer;
      crew.dismiss();
    }
  };
  if (threads > 1) {
    run_on_pool(threads, std::cref(join));
  }
  if (failure != nullptr) {
    std::rethrow_exception(failure);
  }
  if (!has_run) {
    body();
  }
}

bool run_on_crew(int count, const std::function<void(int)>& task) {
  if (idle_crew == nullptr || count < 1 || count > idle_crew->size()) {
    return false;
  }
  Crew* const crew = std::exchange(idle_crew, nullptr);
  crew->run(count, task);
  idle_crew = crew;
  return true;
}

}  // namespace sylvite::runtime
