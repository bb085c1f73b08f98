#include "runtime/thread_limits.h"

#include <sched.h>

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <fstream>
#include <string>
#include <string_view>

#include "runtime/cached.h"
#include "runtime/environment.h"
#include "runtime/fail.h"
#include "sylvite/context.h"

namespace sylvite::runtime {
namespace {

/// The quota of one cgroup. No quota is spelt "max" in version 2, which reads as 0, and -1 in 1.
int64_t quota_cpus(const std::string& folder) {
  int64_t quota = 0, period = 0;
  if (std::ifstream version_2(folder + "/cpu.max"); version_2) {
    version_2 >> quota >> period;
  } else {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? (quota - 1) / period + 1 : max_threads;
}

}  // namespace

int cgroup_cpus(const std::string& root) {
  int64_t cpus = max_threads;
  std::ifstream groups(root + "/proc/self/cgroup");
  std::string id, controllers, path;
  while (std::getline(groups, id, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, path)) {
    const bool version_2 = controllers.empty();
    if (!version_2 && ("," + controllers + ",").find(",cpu,") == std::string::npos) {
      continue;
    }
    // Going up also finds a container's own group, which is mounted at the top.
    const std::string mount = root + (version_2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    for (size_t end = path.size(); end != std::string::npos; end = path.rfind('/')) {
      path.resize(end);
      cpus = std::min(cpus, quota_cpus(mount + path));
    }
  }
  return static_cast<int>(cpus);
}

int available_cpus() {
  static constinit Cached<int> quota;
  // The mask is read each time, since workers are often pinned after a fork.
  CpuMask mask{};
  if (sched_getaffinity(0, sizeof(mask), mask.data()) != 0) {
    return 1;
  }
  return std::min(CPU_COUNT_S(sizeof(mask), mask.data()), quota.get([] { return cgroup_cpus(); }));
}

int environment_thread_limit() {
  static constinit Cached<int> limit;
  return limit.get([] {
    const std::string_view text = environment_setting("SYLVITE_NUM_THREADS");
    if (text.empty()) {
      return max_threads;
    }
    int threads = 0;
    const char* end = text.data() + text.size();
    if (std::from_chars(text.data(), end, threads).ptr != end || threads < 1) {
      fail(ErrorCode::bad_value, "SYLVITE_NUM_THREADS is \"", text,
           "\" but must be a whole number of 1 or more");
    }
    return std::min(threads, max_threads);
  });
}

}  // namespace sylvite::runtime
