#pragma once

#include <cstddef>
#include <cstdint>
#include <new>

#include "generators/cache_layout.h"

namespace sylvite {

/// Uninitialised memory that starts on a cache line. The C library's aligned allocation takes
/// several times as long as this.
class AlignedBytes {
 public:
  explicit AlignedBytes(int64_t bytes)
      : storage_(bytes > 0 ? ::operator new(static_cast<size_t>(bytes) + line_bytes) : nullptr) {}
  AlignedBytes(const AlignedBytes&) = delete;
  AlignedBytes& operator=(const AlignedBytes&) = delete;
  ~AlignedBytes() { ::operator delete(storage_); }

  template <class T = uint8_t>
  [[nodiscard]] T* data() const {
    const size_t gap = -reinterpret_cast<uintptr_t>(storage_) % line_bytes;
    return reinterpret_cast<T*>(static_cast<std::byte*>(storage_) + gap);
  }

  [[nodiscard]] bool is_empty() const { return storage_ == nullptr; }

 private:
  void* storage_;
};

}  // namespace sylvite
