#include "runtime/machine.h"

#include <fstream>
#include <string>

#include "runtime/cached.h"

namespace sylvite::runtime {

Caches read_caches(std::string_view folder) {
  // A virtual machine may report anything, and tiles outside these sizes would suit no CPU.
  constexpr int64_t least = int64_t{16} << 10, most = int64_t{1} << 30;
  Caches found;
  for (int index = 0;; ++index) {
    const std::string cache = std::string(folder) + "/index" + std::to_string(index);
    int level = 0;
    int64_t kibibytes = 0;
    std::string type;
    std::ifstream(cache + "/level") >> level;
    std::ifstream(cache + "/size") >> kibibytes;
    std::ifstream(cache + "/type") >> type;
    if (level == 0) {
      return found;
    }
    if (type != "Instruction" && kibibytes >= least >> 10 && kibibytes <= most >> 10) {
      const int64_t bytes = kibibytes << 10;
      (level == 1 ? found.first : found.last) = bytes;
      found.second = level == 2 ? bytes : found.second;
    }
  }
}

Caches caches() {
  static constinit Cached<int64_t> first, second, last;
  const auto read = [] { return read_caches("/sys/devices/system/cpu/cpu0/cache"); };
  return {first.get([&] { return read().first; }), second.get([&] { return read().second; }),
          last.get([&] { return read().last; })};
}

}  // namespace sylvite::runtime
