// How many threads the machine and the environment allow.
#pragma once

#include <sched.h>

#include <array>
#include <string>

namespace sylvite::runtime {

/// Waking a thread costs its waker several microseconds, so each must have several times that to
/// do. The stress tests lower this as they start, so that small calls are shared out too.
inline constinit double min_nanoseconds_per_thread = 25'000;

/// Linux allows up to 8192 CPUs.
using CpuMask = std::array<cpu_set_t, 8>;

/// The CPUs in the calling thread's affinity mask, capped by the process's cgroup quota.
int available_cpus();

/// The tightest CPU quota of this process's cgroups and their ancestors, rounded up, or max_threads
/// if there is none. `root` stands in front of /proc and /sys.
int cgroup_cpus(const std::string& root = "");

/// SYLVITE_NUM_THREADS, or max_threads if it is not set.
int environment_thread_limit();

}  // namespace sylvite::runtime
