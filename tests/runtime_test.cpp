// Dispatch, threads and failures inside kernels.

#include <sched.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cfenv>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <latch>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "runtime/call.h"
#include "runtime/isa.h"
#include "runtime/thread_limits.h"
#include "tests/cases/binary_gemm.h"
#include "tests/support/support.h"

namespace sylvite::test {
namespace {

using cases::BinaryGemmCase;
using testing::ElementsAre;

/// Enough work for eight threads.
constexpr cases::GemmSpec threaded_gemm = {.m = 600, .n = 300, .depth = 1024};

TEST(Dispatch, RunsTheVariantThatTheContextReports) {
  for (const Isa isa : cases::usable_isas()) {
    const std::string name(to_string(isa));
    const auto variants_of = [&](const cases::GemmSpec& spec) {
      BinaryGemmCase gemm(spec);
      gemm.run({});
      const cases::Probe probe;
      gemm.run(Context().with_max_isa(isa));
      return probe.ran();
    };
    EXPECT_THAT(variants_of({.m = 20, .n = 20, .depth = 256}),
                ElementsAre("binary_gemm_i32/general/" + name));
    EXPECT_THAT(variants_of({.m = 1, .n = 20, .depth = 256}),
                ElementsAre("binary_gemm_i32/few_rows/" + name));
    EXPECT_THAT(variants_of({.m = 20, .n = 1, .depth = 256}),
                ElementsAre("binary_gemm_by_rows_i32/few_columns/" + name));
  }
}

TEST(Dispatch, ALimitNeverRaisesTheInstructionSet) {
  const Context lowest = Context().with_max_isa(Isa::baseline);
  EXPECT_EQ(lowest.isa(), runtime::built_isas.front());
  for (const Isa limit : {Isa::avx2, Isa::avx512, Isa::neon_dot, Isa::cuda}) {
    EXPECT_EQ(lowest.with_max_isa(limit).isa(), lowest.isa());
    EXPECT_TRUE(runtime::cpu_supports(Context().with_max_isa(limit).isa()));
  }
}

TEST(Dispatch, CudaWithoutKernelsOrADriverIsAClearError) {
  if (runtime::has_cuda && std::filesystem::exists("/proc/driver/nvidia")) {
    GTEST_SKIP() << "this machine has NVIDIA's driver";
  }
  EXPECT_TRUE(refuses([] { Context::cuda(0); }, ErrorCode::unsupported,
                      {runtime::has_cuda ? "CUDA cannot be used, because" : "no CUDA kernels"}));
}

TEST(Dispatch, AKernelsOwnRefusalIsAnErrorAndNoAbort) {
  std::vector<uint32_t> words(1);
  std::vector<int8_t> signs(100);
  runtime::Call call({}, 0);
  EXPECT_TRUE(refuses(
      [&] {
        call.run(kernels::unpack_rows, runtime::ShapeClass::general,
                 View<uint32_t, 2>(words.data(), {1, 1}), View<int8_t, 2>(signs.data(), {1, 100}));
      },
      ErrorCode::kernel_failed, {"bits", "beyond the max"}));
}

/// Runs each task on a thread of its own.
class SpawningExecutor : public Executor {
 public:
  [[nodiscard]] int concurrency() const override { return 3; }
  void run(int count, const std::function<void(int)>& task) override {
    counts.push_back(count);
    std::vector<std::jthread> threads;
    threads.reserve(count);
    for (int i = 0; i < count; ++i) {
      threads.emplace_back(task, i);
    }
  }

  std::vector<int> counts;
};

TEST(Threads, ACallersExecutorRunsLargeCallsOnly) {
  SpawningExecutor executor;
  EXPECT_EQ(BinaryGemmCase({.m = 70, .n = 70, .depth = 64}).check(Context::cpu(executor)), "");
  EXPECT_THAT(executor.counts, ElementsAre());
  EXPECT_EQ(BinaryGemmCase(threaded_gemm).check(Context::cpu(executor)), "");
  EXPECT_THAT(executor.counts, ElementsAre(3));
}

TEST(Threads, AnExecutorsExceptionReachesTheCaller) {
  struct FailingExecutor : SpawningExecutor {
    void run(int /*count*/, const std::function<void(int)>& /*task*/) override {
      throw std::length_error("queue is full");
    }
  } executor;
  EXPECT_THROW(BinaryGemmCase(threaded_gemm).run(Context::cpu(executor)), std::length_error);
}

/// The threads that take part in a loop that lasts until `expected` have, and a little longer.
size_t threads_used(const Context& context, size_t expected) {
  std::mutex mutex;
  std::set<std::thread::id> seen;
  const auto enough = [&] {
    const std::scoped_lock lock(mutex);
    seen.insert(std::this_thread::get_id());
    return seen.size() >= expected;
  };
  runtime::Call(context, 1e9).for_each(64, [&](int64_t /*index*/, runtime::Call& /*call*/) {
    int waits = 0;
    do {
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    } while (!enough() && ++waits < 2000);
  });
  return seen.size();
}

TEST(Threads, EachCallKeepsToItsOwnCount) {
  for (const int threads : {4, 2, 1}) {
    EXPECT_EQ(threads_used(Context::cpu(threads), threads), threads);
  }
}

TEST(Threads, AShortCallTakesASecondOnlyRightAfterAnother) {
  const auto threads = [](double nanoseconds) {
    return runtime::Call(Context::cpu(4), nanoseconds).threads();
  };
  ASSERT_EQ(threads_used(Context::cpu(2), 2), 2);
  std::this_thread::sleep_for(std::chrono::milliseconds(1));
  EXPECT_EQ(threads(20'000), 1);
  // The system may hold this thread up between any two calls, but not between all.
  int most = 1;
  for (int call = 0; call < 100'000 && most == 1; ++call) {
    most = threads(20'000);
  }
  EXPECT_EQ(most, 2);
  EXPECT_EQ(threads(5000), 1);
  std::jthread([&] { EXPECT_EQ(threads(20'000), 1); }).join();
  EXPECT_EQ(threads(20'000), 1);
}

TEST(Threads, TheDefaultCanBeSetAndRestored) {
  const int initial = get_num_threads();
  set_num_threads(3);
  EXPECT_EQ(threads_used({}, 3), 3);
  set_num_threads(0);
  EXPECT_EQ(get_num_threads(), initial);
  EXPECT_TRUE(refuses([] { set_num_threads(-1); }, ErrorCode::bad_value, {"threads is -1"}));
  EXPECT_TRUE(refuses([] { Context::cpu(-2); }, ErrorCode::bad_value, {"threads is -2"}));
}

TEST(Threads, TheDefaultFollowsTheAffinityMask) {
  std::jthread([] {
    cpu_set_t one_cpu{};
    CPU_SET(sched_getcpu(), &one_cpu);
    ASSERT_EQ(sched_setaffinity(0, sizeof(one_cpu), &one_cpu), 0);
    EXPECT_EQ(get_num_threads(), 1);
  }).join();
}

TEST(Threads, TheDefaultFollowsTheTightestCgroupQuota) {
  const auto root =
      std::filesystem::path(testing::TempDir()) / ("cgroup" + std::to_string(getpid()));
  const auto write = [&](const char* file, const char* text) {
    std::filesystem::create_directories((root / file).parent_path());
    std::ofstream(root / file) << text;
  };
  EXPECT_EQ(runtime::cgroup_cpus(root), max_threads);

  write("proc/self/cgroup", "0::/pod/job\n");
  write("sys/fs/cgroup/pod/job/cpu.max", "max 100000\n");
  EXPECT_EQ(runtime::cgroup_cpus(root), max_threads);
  write("sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
  EXPECT_EQ(runtime::cgroup_cpus(root), 3);

  write("proc/self/cgroup", "3:cpuset:/pod\n2:cpu,cpuacct:/not/mounted/here\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(runtime::cgroup_cpus(root), max_threads);
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
  EXPECT_EQ(runtime::cgroup_cpus(root), 1);
  std::filesystem::remove_all(root);
}

TEST(Threads, AllFollowTheCallersFloatingPointMode) {
  for (const int mode : {FE_UPWARD, FE_TONEAREST}) {
    std::fesetround(mode);
    std::atomic<int> others{0};
    runtime::Call(Context::cpu(5), 1e9)
        .for_each(64, [&](int64_t /*index*/, runtime::Call& /*call*/) {
          std::this_thread::sleep_for(std::chrono::microseconds(200));
          others += std::fegetround() != mode ? 1 : 0;
        });
    EXPECT_EQ(others, 0);
  }
}

TEST(LargeThreads, ConcurrentCallsShareAContext) {
  const Context context = Context::cpu(3);
  std::vector<std::jthread> callers;
  callers.reserve(4);
  for (int i = 0; i < 4; ++i) {
    callers.emplace_back([&context] {
      BinaryGemmCase gemm(threaded_gemm);
      for (int repeat = 0; repeat < 20; ++repeat) {
        gemm.run(context);
      }
      EXPECT_EQ(gemm.check(context), "");
    });
  }
}

TEST(Fork, AChildForkedDuringWorkHasThreadsOfItsOwn) {
  // The probe of the test run has a lock, which a child could inherit in any state.
  runtime::DispatchProbe* probe = runtime::dispatch_probe.exchange(nullptr);
  std::jthread busy([](const std::stop_token& stop) {
    BinaryGemmCase gemm(threaded_gemm);
    while (!stop.stop_requested()) {
      gemm.run(Context::cpu(3));
    }
    EXPECT_EQ(gemm.check(Context::cpu(3)), "");
  });
  for (int i = 0; i < 10; ++i) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      const bool right = BinaryGemmCase(threaded_gemm).check(Context::cpu(3)).empty();
      _exit(right && threads_used(Context::cpu(3), 3) == 3 ? 0 : 1);
    }
    int status = -1;
    EXPECT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
  }
  busy = {};
  runtime::dispatch_probe = probe;
}

/// Whether a child of this process can multiply on three threads.
bool a_child_multiplies() {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(BinaryGemmCase(threaded_gemm).check(Context::cpu(3)).empty() ? 0 : 1);
  }
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

TEST(Fork, WaitsForALoopThatStartsAnother) {
  const auto fork_during_loops = [] {
    runtime::dispatch_probe = nullptr;
    alarm(60);
    std::atomic_flag started;
    std::jthread busy([&] {
      const auto task = [&](int64_t /*index*/, const Context& /*serial*/) {
        started.test_and_set();
        started.notify_one();
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
        BinaryGemmCase(threaded_gemm).run(Context::cpu(3));
      };
      parallel_for(2, task, Context::cpu(2));
    });
    started.wait(false);
    std::exit(a_child_multiplies() ? 0 : 1);
  };
  EXPECT_EXIT(fork_during_loops(), testing::ExitedWithCode(0), "");
}

TEST(Fork, ATaskMayFork) {
  const auto fork_in_tasks = [] {
    runtime::dispatch_probe = nullptr;
    alarm(60);
    std::atomic<int> children{0};
    const auto task = [&](int64_t /*index*/, const Context& /*serial*/) {
      children += a_child_multiplies() ? 1 : 0;
    };
    parallel_for(3, task, Context::cpu(2));
    std::exit(children);
  };
  EXPECT_EXIT(fork_in_tasks(), testing::ExitedWithCode(3), "");
}

TEST(Fork, ThreadsThatCannotStartAreDoneWithoutAndStartLater) {
  const auto work_under_a_cap = [] {
    alarm(60);
    // More than the C library keeps stacks for.
    constexpr int threads = 40;
    rlimit before{};
    getrlimit(RLIMIT_AS, &before);
    const rlimit no_more{0, before.rlim_max};
    std::atomic<int> tasks{0};
    const auto count_under_the_cap = [&] {
      setrlimit(RLIMIT_AS, &no_more);
      parallel_for(threads, [&](int64_t, const Context&) { ++tasks; }, Context::cpu(threads));
      setrlimit(RLIMIT_AS, &before);
    };
    count_under_the_cap();
    const bool forks = a_child_multiplies();
    count_under_the_cap();
    std::latch all_at_once(threads);
    parallel_for(
        threads, [&](int64_t, const Context&) { all_at_once.arrive_and_wait(); },
        Context::cpu(threads));
    std::exit(tasks == 2 * threads && forks ? 0 : 1);
  };
  EXPECT_EXIT(work_under_a_cap(), testing::ExitedWithCode(0), "");
}

TEST(Fork, ASignalHandlerMayExitFromInsideALoop) {
  const auto exit_inside = [] {
    alarm(60);
    const std::thread::id caller = std::this_thread::get_id();
    std::latch caller_is_inside(1);
    runtime::Call(Context::cpu(2), 1e9)
        .for_each(64, [&](int64_t /*index*/, runtime::Call& /*call*/) {
          if (std::this_thread::get_id() == caller) {
            caller_is_inside.count_down();
            std::exit(7);
          }
          caller_is_inside.wait();
        });
  };
  EXPECT_EXIT(exit_inside(), testing::ExitedWithCode(7), "");
}

TEST(Fork, AProcessMayExitWhileAnotherThreadWorks) {
  const auto exit_during_work = [](int delay) {
    runtime::dispatch_probe = nullptr;
    alarm(60);
    std::thread([] {
      for (BinaryGemmCase gemm(threaded_gemm);;) {
        gemm.run(Context::cpu(3));
      }
    }).detach();
    std::this_thread::sleep_for(std::chrono::microseconds(delay));
    std::exit(0);
  };
  for (int delay = 3000; delay < 5000; delay += 100) {
    EXPECT_EXIT(exit_during_work(delay), testing::ExitedWithCode(0), "");
  }
}

}  // namespace
}  // namespace sylvite::test
