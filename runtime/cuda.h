// CUDA devices, their memory, and launches on their streams. Any thread may call any of this.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "runtime/cuda_driver.h"

namespace sylvite::runtime::cuda {

/// It lives as long as the process, and holds a reference to the primary context.
struct Device {
  int capability;  ///< 90 for compute capability 9.0.
  int multiprocessors;
  int driver_major;  ///< The latest major version of CUDA that the driver supports.
  Handle context;
  Handle pool;  ///< Null if the device has no memory pools, as some virtual GPUs do not.
};

/// Throws Error if there is no driver, or no such device that the kernels can run on.
const Device& open_device(int ordinal);

/// Throws Error unless `stream` belongs to the device's primary context.
void check_stream(int ordinal, Handle stream);

/// Makes a device's context current on this thread, and then restores the one before.
class CurrentContext {
 public:
  explicit CurrentContext(int ordinal) { driver().push_context(open_device(ordinal).context); }
  CurrentContext(const CurrentContext&) = delete;
  CurrentContext& operator=(const CurrentContext&) = delete;
  ~CurrentContext();
};

/// While any thread captures a graph, the driver refuses calls that a graph cannot replay, and
/// spoils the capture. This allows them on this thread, for work that is no part of any graph.
class OutsideCapture {
 public:
  OutsideCapture() : is_relaxed_(exchange_mode()) {}
  OutsideCapture(const OutsideCapture&) = delete;
  OutsideCapture& operator=(const OutsideCapture&) = delete;
  ~OutsideCapture() {
    if (is_relaxed_) {
      exchange_mode();
    }
  }

 private:
  bool exchange_mode() { return driver().exchange_capture_mode.attempt(&other_mode_) == success; }

  int other_mode_ = relaxed_capture;
  bool is_relaxed_;
};

/// For destructors, which a garbage collector may run in the middle of a capture. Releasing fails
/// only when the context has, or the process is ending, and both release everything anyway.
template <class Release>
void release_quietly(int ordinal, const Release& release) noexcept {
  try {
    const CurrentContext current(ordinal);
    const OutsideCapture outside;
    release();
  } catch (...) {  // NOLINT(bugprone-empty-catch)
  }
}

/// Where a call's work goes.
struct Queue {
  int device = 0;
  Handle stream = nullptr;
};

/// The device that holds `address`, which is the queue's for managed memory, or none for the host.
std::optional<int> device_holding(uintptr_t address, const Queue& queue);

struct FreeOnStream {
  Queue queue;
  void operator()(void* memory) const noexcept;
};

/// Memory for the work that is queued while this lives. Neither end of its life waits, unless the
/// device has no pool.
using Scratch = std::unique_ptr<void, FreeOnStream>;
Scratch allocate(const Queue& queue, size_t bytes);

/// Memory for any stream of a device.
std::shared_ptr<void> allocate_lasting(int ordinal, size_t bytes);

/// Loads PTX or machine code into `library`, unless an earlier call has. The result serves every
/// device.
void load_once(const Queue& queue, Handle& library, const char* code);

struct Launch {
  const char* kernel;
  std::array<int, 3> blocks, threads;
  int shared_bytes;
  void** arguments;
};

void launch(const Queue& queue, Handle library, const Launch& launch);

}  // namespace sylvite::runtime::cuda
