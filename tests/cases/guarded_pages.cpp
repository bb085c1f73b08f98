#include "tests/cases/guarded_pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <new>

namespace sylvite::cases {
namespace {

size_t page_bytes() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }

void unmap(std::span<std::byte> pages) {
  munmap(pages.data() - page_bytes(), pages.size() + 2 * page_bytes());
}

/// Mapping pages takes longer than a small call and its reference, so short runs of them are kept.
class Spares {
 public:
  Spares() = default;
  Spares(const Spares&) = delete;
  Spares& operator=(const Spares&) = delete;
  ~Spares() {
    while (count_ > 0) {
      unmap(runs_[--count_]);
    }
  }

  /// Null if there is no run of that size.
  std::span<std::byte> take(size_t bytes) {
    for (std::span<std::byte>& run : std::span(runs_).first(count_)) {
      if (run.size() == bytes) {
        std::swap(run, runs_[--count_]);
        return runs_[count_];
      }
    }
    return {};
  }

  bool keep(std::span<std::byte> run) {
    const bool has_room = count_ < runs_.size() && run.size() <= 8 * page_bytes();
    if (has_room) {
      runs_[count_++] = run;
    }
    return has_room;
  }

 private:
  std::array<std::span<std::byte>, 128> runs_;
  size_t count_ = 0;
};

thread_local Spares spares;

}  // namespace

std::span<std::byte> take_guarded_pages(size_t bytes) {
  const size_t page = page_bytes(), usable = (bytes + page - 1) / page * page;
  if (const std::span<std::byte> pages = spares.take(usable); pages.data() != nullptr) {
    return pages;
  }
  // qemu 7 reads the lanes that a masked AVX2 load leaves out, which no real CPU does.
  static const int guard =
      std::getenv("SYLVITE_READABLE_GUARDS") != nullptr ? PROT_READ : PROT_NONE;
  void* mapping = mmap(nullptr, usable + 2 * page, guard, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) {
    throw std::bad_alloc();
  }
  const std::span pages(static_cast<std::byte*>(mapping) + page, usable);
  if (mprotect(pages.data(), usable, PROT_READ | PROT_WRITE) != 0) {
    unmap(pages);
    throw std::bad_alloc();
  }
  return pages;
}

void give_back(std::span<std::byte> pages) {
  if (!spares.keep(pages)) {
    unmap(pages);
  }
}

}  // namespace sylvite::cases
