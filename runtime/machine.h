// What plans may know of this machine's memory.
#pragma once

#include <cstdint>
#include <string_view>

namespace sylvite::runtime {

/// The data caches that one core reaches, in bytes. The defaults stand in for any that the system
/// does not report.
struct Caches {
  int64_t first = int64_t{32} << 10;
  int64_t second = int64_t{512} << 10;
  int64_t last = int64_t{32} << 20;  ///< Shared with other cores. It is `second` if there is no L3.
};

/// Those of the first CPU, which are read once.
Caches caches();

/// Reads a folder that is laid out like Linux's /sys/devices/system/cpu/cpu0/cache.
Caches read_caches(std::string_view folder);

}  // namespace sylvite::runtime
