// Where a call runs: on which device, with which instruction set, on how many threads.
//
// Two environment variables, read once, cap every context. SYLVITE_MAX_ISA takes the name of an
// instruction set in any letter case, and SYLVITE_NUM_THREADS a positive number.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

#include "sylvite/view.h"

namespace sylvite {

/// On Arm, NEON is the baseline. `avx512` includes the vector popcount (Ice Lake, Zen 4 and later).
enum class Isa : uint8_t { baseline, avx2, avx512, neon, neon_dot, cuda };

std::string_view to_string(Isa isa);

inline constexpr int max_threads = 256;

/// Runs sylvite's parallel work on the caller's own threads.
class Executor {
 public:
  Executor() = default;
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  virtual ~Executor() = default;

  /// The most tasks that are worth running at once.
  [[nodiscard]] virtual int concurrency() const = 0;

  /// Calls `task` with each number from 0 to count - 1, in any order and on any threads, and
  /// returns when all have finished. Tasks never throw, and never wait for one that has not
  /// started. An exception from `run` itself reaches the operator's caller.
  virtual void run(int count, const std::function<void(int)>& task) = 0;
};

/// Lets the caller stop a long call on the CPU.
class Checkpoint {
 public:
  Checkpoint() = default;
  Checkpoint(const Checkpoint&) = delete;
  Checkpoint& operator=(const Checkpoint&) = delete;
  virtual ~Checkpoint() = default;

  /// Every thread of a long call comes here between pieces of its work, which may be only a
  /// microsecond apart, so this must be quick and thread-safe. To stop the call, throw on each
  /// thread that comes. The first exception reaches the caller, and outputs are written in part.
  virtual void pass() = 0;
};

/// A kernel that the CMake function sylvite_add_kernel compiled for one program.
struct CustomKernel;

/// A small value. Concurrent calls may share one. Results never depend on the threads.
class Context {
 public:
  /// The best instruction set, and get_num_threads() threads.
  Context() = default;

  /// At most `threads` threads of the built-in pool, the caller's included. 0 means the default.
  static Context cpu(int threads = 0);
  /// `executor` must outlive the calls that use it.
  static Context cpu(Executor& executor);
  /// Calls take views of the memory of `device`, queue their work on `stream`, and return without
  /// waiting, so views and weights must outlive that work. `stream` is a cudaStream_t or CUstream
  /// of the device's primary context; null is the legacy default stream. Throws Error if there is
  /// no driver or no such device.
  static Context cuda(int device, void* stream = nullptr);

  /// A copy that uses nothing above `limit`. A set of another CPU family leaves the baseline.
  /// A CUDA context stays as it is.
  [[nodiscard]] Context with_max_isa(Isa limit) const;

  /// A copy whose calls run `kernel` in place of the built-in one of that name, whatever isa() is.
  /// Throws Error if this CPU lacks a feature that it was compiled for, or one cannot be checked.
  [[nodiscard]] Context with_kernel(const CustomKernel& kernel) const;

  /// A copy whose long calls pass `checkpoint`, which must outlive them. Null removes it.
  [[nodiscard]] Context with_checkpoint(Checkpoint* checkpoint) const {
    Context context = *this;
    context.checkpoint_ = checkpoint;
    return context;
  }

  /// The instruction set that calls will use.
  [[nodiscard]] Isa isa() const;
  /// The most threads that a call will use. Small calls use fewer.
  [[nodiscard]] int threads() const;
  /// Null for the built-in pool.
  [[nodiscard]] Executor* executor() const { return executor_; }
  /// Null unless with_kernel set one.
  [[nodiscard]] const CustomKernel* kernel() const { return kernel_; }
  /// Null unless with_checkpoint set one.
  [[nodiscard]] Checkpoint* checkpoint() const { return checkpoint_; }
  /// Where the views of a call must be.
  [[nodiscard]] Memory memory() const { return memory_; }
  /// 0 and null for the CPU.
  [[nodiscard]] int device() const { return device_; }
  [[nodiscard]] void* stream() const { return stream_; }

 private:
  Executor* executor_ = nullptr;
  const CustomKernel* kernel_ = nullptr;
  Checkpoint* checkpoint_ = nullptr;
  void* stream_ = nullptr;
  int threads_ = 0, device_ = 0;
  std::optional<Isa> isa_;
  Memory memory_ = Memory::host;
};

/// The instruction set of the default context.
inline Isa isa() { return Context().isa(); }

/// Sets the threads of the default context for the whole process. 0 restores the initial setting:
/// as many as the calling thread's CPU affinity and the process's cgroup quota allow.
void set_num_threads(int threads);
inline int get_num_threads() { return Context().threads(); }

}  // namespace sylvite
