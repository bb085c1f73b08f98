// The part of the CUDA driver's interface that sylvite calls, declared here so that neither the
// build nor the link needs the toolkit. tests/cuda/declarations.cpp compares it with cuda.h.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace sylvite::runtime::cuda {

/// A context, stream, event, memory pool, library or kernel.
using Handle = void*;
using Result = int;

inline constexpr Result success = 0, out_of_memory = 2;

inline constexpr int capability_major = 75, capability_minor = 76, multiprocessor_count = 16;
inline constexpr int memory_pools_supported = 115;
inline constexpr int pointer_memory_type = 2, pointer_is_managed = 8, pointer_device = 9;
inline constexpr unsigned device_memory = 2;
inline constexpr int pool_release_threshold = 4;
inline constexpr int relaxed_capture = 2;
inline constexpr unsigned event_blocking_wait = 1, event_without_timing = 2;

struct PoolProperties {
  int allocation_type = 1;  // Pinned.
  int handle_types = 0;
  int location_type = 1;  // A device.
  int device = 0;
  std::array<void*, 9> reserved{};
};

/// Null if the driver lacks it. Throws Error if there is no driver.
void* find_function(const char* name);
[[noreturn]] void fail_for_missing(const char* name);
/// Throws std::bad_alloc for exhausted memory, and otherwise Error.
[[noreturn]] void fail_for_result(const char* function, Result result);

template <class... Parameters>
class Function {
 public:
  explicit Function(const char* name)
      : name_(name), address_(reinterpret_cast<Result (*)(Parameters...)>(find_function(name))) {
    if (address_ == nullptr) {
      fail_for_missing(name);
    }
  }

  void operator()(Parameters... arguments) const {
    if (const Result result = address_(arguments...); result != success) {
      fail_for_result(name_, result);
    }
  }

  /// For callers that word the failure themselves, or can do nothing about it.
  // NOLINTNEXTLINE(modernize-use-nodiscard)
  Result attempt(Parameters... arguments) const { return address_(arguments...); }

 private:
  const char* name_;
  Result (*address_)(Parameters...);
};

struct Driver {
  Function<unsigned> initialize{"cuInit"};
  Function<Result, const char**> error_name{"cuGetErrorName"};
  Function<int*> version{"cuDriverGetVersion"};
  Function<int*> device_count{"cuDeviceGetCount"};
  Function<int*, int> device{"cuDeviceGet"};
  Function<int*, int, int> device_attribute{"cuDeviceGetAttribute"};
  Function<Handle*, int> retain_primary_context{"cuDevicePrimaryCtxRetain"};
  Function<Handle> push_context{"cuCtxPushCurrent_v2"};
  Function<Handle*> pop_context{"cuCtxPopCurrent_v2"};
  Function<Handle, Handle*> stream_context{"cuStreamGetCtx"};
  Function<Handle, int*> capture_status{"cuStreamIsCapturing"};
  Function<int*> exchange_capture_mode{"cuThreadExchangeStreamCaptureMode"};
  Function<unsigned, const int*, void**, uintptr_t> pointer_attributes{"cuPointerGetAttributes"};

  Function<void**, size_t> allocate{"cuMemAlloc_v2"};
  Function<void*> free{"cuMemFree_v2"};
  Function<Handle*, const PoolProperties*> create_pool{"cuMemPoolCreate"};
  Function<Handle> destroy_pool{"cuMemPoolDestroy"};
  Function<Handle, int, void*> set_pool_attribute{"cuMemPoolSetAttribute"};
  Function<void**, size_t, Handle, Handle> allocate_on_stream{"cuMemAllocFromPoolAsync"};
  Function<void*, Handle> free_on_stream{"cuMemFreeAsync"};
  Function<void*, const void*, size_t> copy_to_device{"cuMemcpyHtoD_v2"};
  Function<void*, const void*, size_t> copy_to_host{"cuMemcpyDtoH_v2"};

  Function<Handle*, unsigned> create_event{"cuEventCreate"};
  Function<Handle> destroy_event{"cuEventDestroy_v2"};
  Function<Handle, Handle> record_event{"cuEventRecord"};
  Function<Handle, Handle, unsigned> hold_stream{"cuStreamWaitEvent"};
  Function<Handle> wait_for_event{"cuEventSynchronize"};
  Function<Handle> wait_for_stream{"cuStreamSynchronize"};
  Function<> wait_for_context{"cuCtxSynchronize"};

  Function<Handle*, const void*, int*, void**, unsigned, int*, void**, unsigned> load_library{
      "cuLibraryLoadData"};
  Function<Handle> unload_library{"cuLibraryUnload"};
  Function<Handle*, Handle, const char*> find_kernel{"cuLibraryGetKernel"};
  Function<Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle,
           void**, void**>
      launch{"cuLaunchKernel"};
};

/// Loads and initialises the driver on first use. Throws Error if that fails.
const Driver& driver();

/// For example "CUDA_ERROR_NO_DEVICE".
std::string_view result_name(const Driver& functions, Result result);

}  // namespace sylvite::runtime::cuda
