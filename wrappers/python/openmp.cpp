#include "wrappers/python/openmp.h"

#include <dlfcn.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <functional>

#include "wrappers/python/binding.h"

namespace sylvite::python {
namespace {

/// GCC's entry point for a parallel region, which LLVM's and Intel's runtimes have too.
using Parallel = void (*)(void (*body)(void*), void* data, unsigned threads, unsigned flags);

struct Team : Executor {
  [[nodiscard]] int concurrency() const override { return std::min(size, get_num_threads()); }

  void run(int count, const std::function<void(int)>& task) override {
    std::atomic<int> next{0};
    auto take_tasks = [&] {
      for (int index = next++; index < count; index = next++) {
        task(index);
      }
    };
    // The whole team, since a runtime may end and restart threads whenever the size changes.
    parallel([](void* body) { (*static_cast<decltype(take_tasks)*>(body))(); }, &take_tasks, size,
             0);
  }

  Parallel parallel = nullptr;
  int size = 0;
};

thread_local Team team;

void borrow_threads(Call& /*call*/, int count) {
  if (team.parallel == nullptr && count > 0) {
    team.parallel = reinterpret_cast<Parallel>(dlsym(RTLD_DEFAULT, "GOMP_parallel"));
  }
  team.size = team.parallel != nullptr ? count : 0;
}

/// GCC's runtime does not survive a fork: the child would wait for ever for the forking thread's
/// team. A pause ends the team, and each process starts another when it next needs one.
void pause_team() {
  constexpr int omp_pause_soft = 1;
  if (void* pause_all = dlsym(RTLD_DEFAULT, "omp_pause_resource_all"); pause_all != nullptr) {
    reinterpret_cast<int (*)(int kind)>(pause_all)(omp_pause_soft);
  }
}

const Bindings bindings([](nb::module_& module) {
  pthread_atfork(pause_team, nullptr, nullptr);
  define<borrow_threads>(module, "_borrow_threads",
                         "Runs this thread's calls on an OpenMP team of `count`, if the process "
                         "has OpenMP. 0 ends that.",
                         "count"_a);
});

}  // namespace

Context host_context(Checkpoint* checkpoint) {
  if (team.size > 0) {
    return Context::cpu(team).with_checkpoint(checkpoint);
  }
  return Context().with_checkpoint(checkpoint);
}

}  // namespace sylvite::python
