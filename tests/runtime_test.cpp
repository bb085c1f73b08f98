// Dispatch, threads and failures inside kernels.

#include <sched.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __x86_64__
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif

#include <atomic>
#include <cfenv>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <latch>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "kernels/pack_bits.h"
#include "runtime/call.h"
#include "runtime/cpu_features.h"
#include "runtime/isa.h"
#include "runtime/thread_limits.h"
#include "tests/cases/binary_gemm/case.h"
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

/// A CPU that reports everything, from which tests take features away.
runtime::Cpu cpu_with_everything() {
  runtime::Cpu cpu{};
  std::memset(&cpu, 0xff, sizeof(cpu));
  return cpu;
}

TEST(CpuFeatures, OneThatCannotBeCheckedIsMissing) {
  for (const std::string name : {"cuda", "hvx", "armv89a", "avx11"}) {
    const std::string target = "64-linux-strict_float-tune_znver3-" + name;
    const runtime::MissingFeature missing = runtime::missing_feature(target, cpu_with_everything());
    EXPECT_EQ(missing.name, name);
    EXPECT_TRUE(missing.is_unknown);
  }
}

/// What `target` misses on a CPU that lacks one bit.
std::string_view missing_without(uint64_t runtime::Cpu::* word, uint64_t bit,
                                 std::string_view target) {
  runtime::Cpu cpu = cpu_with_everything();
  cpu.*word &= ~bit;
  return runtime::missing_feature(target, cpu).name;
}

#ifdef __x86_64__

TEST(CpuFeatures, ATargetNeedsAllOfItsModel) {
  using runtime::Cpu;
  EXPECT_EQ(missing_without(&Cpu::ecx_80000001, bit_FMA4, "x86-64-linux-avx2-fma4"), "fma4");
  EXPECT_EQ(missing_without(&Cpu::ecx_1, bit_SSSE3, "sse41"), "ssse3");
  EXPECT_EQ(missing_without(&Cpu::ecx_1, bit_AVX, "f16c"), "avx");
  EXPECT_EQ(missing_without(&Cpu::ebx_7, bit_BMI2, "avx512_skylake"), "bmi2");
  EXPECT_EQ(missing_without(&Cpu::ecx_7, bit_AVX512VBMI, "avx512_cannonlake"), "avx512vbmi");
  EXPECT_EQ(missing_without(&Cpu::ecx_7, bit_GFNI, "avx512_zen4"), "gfni");
  EXPECT_EQ(missing_without(&Cpu::eax_7_1, bit_AVXVNNI, "avx512_zen5"), "avxvnni");
  // Intel and AMD each lack something of the other's newest model.
  EXPECT_EQ(missing_without(&Cpu::ecx_80000001, bit_SSE4a, "avx512_zen4"), "sse4a");
  EXPECT_EQ(missing_without(&Cpu::ecx_80000001, bit_SSE4a, "avx512_sapphirerapids"), "");
  EXPECT_EQ(missing_without(&Cpu::edx_7, 1 << 23, "avx512_sapphirerapids"), "avx512fp16");
  EXPECT_EQ(missing_without(&Cpu::edx_7, 1 << 23, "avx512_zen5"), "");
}

TEST(CpuFeatures, TheSystemMustSaveTheRegisters) {
  constexpr uint64_t ymm = 0x4, zmm = 0xe0;
  EXPECT_EQ(missing_without(&runtime::Cpu::xcr0, zmm, "avx512"), "zmm_state");
  EXPECT_EQ(missing_without(&runtime::Cpu::xcr0, zmm, "avx2"), "");
  EXPECT_EQ(missing_without(&runtime::Cpu::xcr0, ymm | zmm, "fma"), "ymm_state");
}

TEST(CpuFeatures, ThisCpuHasWhatTheCompilerFinds) {
  const auto has = [](const char* name) { return runtime::missing_feature(name).name.empty(); };
  EXPECT_EQ(has("sse41"), __builtin_cpu_supports("sse4.1") != 0);
  EXPECT_EQ(has("avx2"), __builtin_cpu_supports("avx2") != 0);
  EXPECT_EQ(has("fma4"), __builtin_cpu_supports("fma4") != 0);
  EXPECT_EQ(has("avx512"), __builtin_cpu_supports("avx512f") != 0);
  EXPECT_EQ(has("avx512_cannonlake"), __builtin_cpu_supports("avx512vbmi") != 0);
  EXPECT_EQ(runtime::cpu_supports(Isa::avx512), __builtin_cpu_supports("avx512bitalg") != 0);
}

#else

TEST(CpuFeatures, ATargetNeedsAllOfItsModel) {
  using runtime::Cpu;
  EXPECT_EQ(missing_without(&Cpu::hwcap, HWCAP_ASIMDHP, "arm-64-linux-arm_fp16"), "arm_fp16");
  EXPECT_EQ(missing_without(&Cpu::hwcap, HWCAP_ASIMDRDM, "armv83a"), "asimdrdm");
  EXPECT_EQ(missing_without(&Cpu::hwcap, HWCAP_ASIMDDP, "armv84a"), "arm_dot_prod");
  EXPECT_EQ(missing_without(&Cpu::hwcap, HWCAP_ASIMDDP, "armv83a"), "");
  EXPECT_EQ(missing_without(&Cpu::hwcap2, HWCAP2_I8MM, "armv86a"), "i8mm");
  EXPECT_EQ(missing_without(&Cpu::hwcap, HWCAP_SVE, "sve2"), "sve");
}

TEST(CpuFeatures, ScalableVectorsMustHaveTheCompiledWidth) {
  runtime::Cpu cpu = cpu_with_everything();
  cpu.vector_bits = 256;
  EXPECT_EQ(runtime::missing_feature("sve2-vector_bits_256", cpu).name, "");
  EXPECT_EQ(runtime::missing_feature("sve2-vector_bits_128", cpu).name, "vector_bits_128");
}

#endif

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

TEST(Fork, WorkersDoNotKeepThePinOfTheThreadThatStartedThem) {
  cpu_set_t all{};
  if (sched_getaffinity(0, sizeof(all), &all) != 0 || CPU_COUNT(&all) < 2) {
    GTEST_SKIP() << "a pin changes nothing on one CPU";
  }
  const auto pin_and_start = [] {
    cpu_set_t one_cpu{};
    CPU_SET(sched_getcpu(), &one_cpu);
    sched_setaffinity(0, sizeof(one_cpu), &one_cpu);
    threads_used(Context::cpu(2), 2);
  };
  const auto exit_with_pinned_threads = [&] {
    std::atomic<int> pinned{0};
    std::latch both(2);
    const auto task = [&](int64_t /*index*/, const Context& /*serial*/) {
      both.arrive_and_wait();
      cpu_set_t own{};
      sched_getaffinity(0, sizeof(own), &own);
      pinned += CPU_EQUAL(&own, &all) ? 0 : 1;
    };
    parallel_for(2, task, Context::cpu(2));
    std::exit(pinned);
  };
  const auto pin_another_thread = [&] {
    std::jthread(pin_and_start).join();
    exit_with_pinned_threads();
  };
  const auto pin_for_a_while = [&] {
    pin_and_start();
    sched_setaffinity(0, sizeof(all), &all);
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
    exit_with_pinned_threads();
  };
  EXPECT_EXIT(pin_another_thread(), testing::ExitedWithCode(0), "");
  EXPECT_EXIT(pin_for_a_while(), testing::ExitedWithCode(0), "");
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

/// Stops a call after a number of passes: those of one thread, or by default of any.
class Countdown : public Checkpoint {
 public:
  explicit Countdown(int passes, std::thread::id counted = {}) : counted_(counted), left_(passes) {}

  void pass() override {
    if (counted_ == std::thread::id() || counted_ == std::this_thread::get_id()) {
      --left_;
    }
    if (left_ <= 0) {
      throw std::domain_error("stop");
    }
  }

 private:
  std::thread::id counted_;
  std::atomic<int> left_;
};

TEST(Checkpoint, StopsAKernelInItsLoopAndChangesNoResult) {
  for (const int threads : {1, 3}) {
    BinaryGemmCase gemm(threaded_gemm);
    Countdown soon(2), never(INT32_MAX);
    const Context context = Context::cpu(threads);
    EXPECT_THROW(gemm.run(context.with_checkpoint(&soon)), std::domain_error);
    EXPECT_EQ(gemm.check(context.with_checkpoint(&never)), "");
  }
}

TEST(Checkpoint, AShortCallPassesNone) {
  Countdown at_once(0);
  const Context context = Context().with_checkpoint(&at_once);
  EXPECT_EQ(BinaryGemmCase({.m = 70, .n = 70, .depth = 64}).check(context), "");
}

TEST(Checkpoint, ACallerWithNoWorkLeftStillStopsTheOthers) {
  const std::thread::id caller = std::this_thread::get_id();
  Countdown countdown(20, caller);
  std::latch both(2);
  const auto task = [&](int64_t /*index*/, const Context& serial) {
    both.arrive_and_wait();
    if (std::this_thread::get_id() != caller) {
      for (BinaryGemmCase gemm(threaded_gemm);;) {
        gemm.run(serial);
      }
    }
  };
  EXPECT_THROW(parallel_for(2, task, Context::cpu(2).with_checkpoint(&countdown)),
               std::domain_error);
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

TEST(Fork, NeitherAForkNorAnExitWaitsForAnEndlessLoop) {
  const auto fork_and_exit = [] {
    runtime::dispatch_probe = nullptr;
    alarm(60);
    static std::latch started(2);
    std::thread([] {
      const auto task = [](int64_t /*index*/, const Context& /*serial*/) {
        started.count_down();
        pause();
      };
      parallel_for(2, task, Context::cpu(2));
    }).detach();
    started.wait();
    std::exit(a_child_multiplies() ? 0 : 1);
  };
  EXPECT_EXIT(fork_and_exit(), testing::ExitedWithCode(0), "");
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
