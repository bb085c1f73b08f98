#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <new>

#include "generators/cache_layout.h"

namespace sylvite {

/// Uninitialised memory that starts on a cache line. The C library's aligned allocation takes
/// several times as long as this.
class AlignedBytes {
 public:
  explicit AlignedBytes(int64_t bytes = 0) {
    if (bytes <= 0) {
      return;
    }
    // Large arrays stream from memory, which huge pages make faster.
    constexpr size_t huge_page = size_t{2} << 20;
    const auto size = static_cast<size_t>(bytes);
    const size_t alignment = size >= 4 * huge_page ? huge_page : line_bytes;
    storage_.reset(static_cast<std::byte*>(std::malloc(size + alignment)));
    if (storage_ == nullptr) {
      throw std::bad_alloc();
    }
    gap_ = -reinterpret_cast<uintptr_t>(storage_.get()) & (alignment - 1);
    if (alignment == huge_page) {
      madvise(data(), size, MADV_HUGEPAGE);  // Only a hint, so a refusal does not matter.
    }
  }

  template <class T = uint8_t>
  [[nodiscard]] T* data() const {
    return reinterpret_cast<T*>(storage_.get() + gap_);
  }

  [[nodiscard]] bool is_empty() const { return storage_ == nullptr; }

 private:
  struct Free {
    void operator()(std::byte* storage) const { std::free(storage); }
  };

  std::unique_ptr<std::byte, Free> storage_;
  size_t gap_ = 0;
};

/// The same for `count` elements with several owners.
template <class T>
std::shared_ptr<T> share_aligned(int64_t count) {
  const auto bytes = std::make_shared<AlignedBytes>(count * int64_t{sizeof(T)});
  return {bytes, bytes->data<T>()};
}

}  // namespace sylvite
