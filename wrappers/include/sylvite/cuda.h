// Ordering streams and moving bytes, for callers that do not link CUDA themselves. Operators need
// neither. Everything here throws Error if there is no driver or no such device.
#pragma once

#include <cstddef>
#include <memory>

namespace sylvite {

/// All the work that one of a device's streams held when this was made. Copies share one event.
class CudaEvent {
 public:
  CudaEvent(int device, void* stream);

  /// Makes what is queued on `stream` from now on wait for that work. The host does not wait.
  void precede(void* stream) const;
  /// Returns when that work has run.
  void wait() const;

 private:
  std::shared_ptr<void> event_;
  int device_;
};

/// Device memory through which bytes come from the host, or go to it. Making, using and destroying
/// it each wait for every stream of the device.
class CudaStaging {
 public:
  CudaStaging(int device, size_t size);
  CudaStaging(const CudaStaging&) = delete;
  CudaStaging& operator=(const CudaStaging&) = delete;
  ~CudaStaging();

  [[nodiscard]] void* data() const { return memory_.get(); }
  /// Both copy all its bytes.
  void copy_from(const void* host) const;
  void copy_to(void* host) const;

 private:
  std::shared_ptr<void> memory_;
  size_t size_;
  int device_;
};

}  // namespace sylvite
