#pragma once

#include <cstddef>
#include <span>

#include "sylvite/context.h"

namespace sylvite::cases {

/// Device memory of at least some size, with unmapped addresses on both sides.
class DevicePages {
 public:
  DevicePages(const Context& context, size_t bytes);
  DevicePages(const DevicePages&) = delete;
  DevicePages& operator=(const DevicePages&) = delete;
  ~DevicePages();

  [[nodiscard]] std::span<std::byte> bytes() const { return bytes_; }

  /// Copies in either direction, after all the device's earlier work, and waits.
  void copy(void* to, const void* from, size_t bytes) const;

 private:
  int device_;
  std::span<std::byte> bytes_;
};

/// Waits for a CUDA context's device, and throws if its work failed. Does nothing for the CPU.
void finish(const Context& context);

}  // namespace sylvite::cases
