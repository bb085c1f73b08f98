#include "runtime/machine.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>

#include "runtime/cached.h"

namespace sylvite::runtime {
namespace {

/// The start of one of a cache's files, or nothing. It allocates nothing, as some calls promise.
std::array<char, 24> field(std::string_view folder, int index, const char* name) {
  std::array<char, 256> path{};
  std::array<char, 24> text{};
  std::snprintf(path.data(), path.size(), "%.*s/index%d/%s", static_cast<int>(folder.size()),
                folder.data(), index, name);
  const int file = open(path.data(), O_RDONLY | O_CLOEXEC);
  if (file >= 0) {
    [[maybe_unused]] const ssize_t bytes = read(file, text.data(), text.size() - 1);
    close(file);
  }
  return text;
}

}  // namespace

Caches read_caches(std::string_view folder) {
  // A virtual machine may report anything, and tiles outside these sizes would suit no CPU.
  constexpr int64_t least = int64_t{16} << 10, most = int64_t{1} << 30;
  Caches found;
  for (int index = 0;; ++index) {
    const int64_t level = std::strtoll(field(folder, index, "level").data(), nullptr, 10);
    const int64_t kibibytes = std::strtoll(field(folder, index, "size").data(), nullptr, 10);
    const bool holds_code = field(folder, index, "type")[0] == 'I';  // "Instruction"
    if (level == 0) {
      return found;
    }
    if (!holds_code && kibibytes >= least >> 10 && kibibytes <= most >> 10) {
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
