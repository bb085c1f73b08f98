#include "tests/cuda/stand_in.h"

#include <sys/mman.h>

#include <cstdint>
#include <cstring>
#include <iterator>
#include <mutex>
#include <set>
#include <utility>

#include "runtime/cuda_driver.h"

namespace {

using namespace sylvite::runtime::cuda;
using namespace sylvite::test::stand_in;

constexpr Result invalid_device = 101, invalid_context = 201, invalid_handle = 400;
constexpr Result not_supported = 801, forbidden_in_capture = 900;

struct Region {
  size_t bytes;
  int device;
};

struct Devices {
  std::mutex mutex;
  State state;
  std::array<char, 2> contexts{};
  std::map<std::byte*, Region> regions;
  std::set<std::pair<const char*, std::string>> kernels;
};

/// Never destroyed, since programs free device memory as they exit.
Devices& devices() {
  static auto* const all = new Devices;
  return *all;
}

thread_local std::vector<int> current;
thread_local int capture_mode = 0;

/// Counts the call, and gives its planted failure or else the result of `work`.
template <class Work>
Result enter(const char* function, const Work& work) {
  const std::scoped_lock lock(devices().mutex);
  State& state = devices().state;
  ++state.calls[function];
  const auto failure = state.failures.extract(function);
  return failure.empty() ? work() : failure.mapped();
}

template <class Work>
Result in_context(const char* function, const Work& work) {
  return enter(function, [&] { return current.empty() ? invalid_context : work(); });
}

/// The same for a call that no graph can replay.
template <class Work>
Result outside_capture(const char* function, const Work& work) {
  return in_context(function, [&] {
    State& state = devices().state;
    const bool is_forbidden = state.capturing && capture_mode != relaxed_capture;
    state.capture_spoiled |= is_forbidden;
    return is_forbidden ? forbidden_in_capture : work();
  });
}

template <class T>
Result give(T* to, T value) {
  *to = value;
  return success;
}

/// -1 if it is no stream.
int device_of_stream(Handle stream) {
  for (int device = 0; device < 2; ++device) {
    for (char& own : devices().state.streams.at(device)) {
      if (stream == &own) {
        return device;
      }
    }
  }
  return reinterpret_cast<uintptr_t>(stream) <= 2 && !current.empty() ? current.back() : -1;
}

/// Device memory is unreadable except during a launch or a copy, so a wrapper that touches it
/// faults.
class DeviceAccess {
 public:
  DeviceAccess() { protect(PROT_READ | PROT_WRITE); }
  DeviceAccess(const DeviceAccess&) = delete;
  DeviceAccess& operator=(const DeviceAccess&) = delete;
  ~DeviceAccess() { protect(PROT_NONE); }

 private:
  static void protect(int access) {
    for (const auto& [start, region] : devices().regions) {
      mprotect(start, region.bytes, access);
    }
  }
};

Result reserve(void** memory, size_t bytes) {
  *memory = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return *memory == MAP_FAILED ? out_of_memory : success;
}

Result allocate(void** memory, size_t bytes) {
  if (bytes == 0) {
    return invalid_value;
  }
  const Result result = reserve(memory, bytes);
  if (result == success) {
    devices().regions[static_cast<std::byte*>(*memory)] = {bytes, current.back()};
    ++devices().state.allocations;
  }
  return result;
}

Result release(void* memory) {
  const auto region = devices().regions.extract(static_cast<std::byte*>(memory));
  if (region.empty()) {
    return invalid_value;
  }
  --devices().state.allocations;
  return munmap(memory, region.mapped().bytes);
}

Result copy(const char* function, void* to, const void* from, size_t bytes) {
  return in_context(function, [&] {
    const DeviceAccess access;
    std::memcpy(to, from, bytes);
    return success;
  });
}

bool within_limits(const Launch& launch) {
  const auto& [x, y, z] = launch.blocks;
  const uint64_t threads = uint64_t{launch.threads[0]} * launch.threads[1] * launch.threads[2];
  return x >= 1 && x <= INT32_MAX && y >= 1 && y <= 65535 && z >= 1 && z <= 65535 && threads >= 1 &&
         threads <= 1024 && launch.threads[2] <= 64 && launch.shared_bytes <= 48 * 1024;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

State* sylvite_stand_in_state() { return &devices().state; }

Result cuInit(unsigned /*flags*/) {
  return enter(__func__, [] { return success; });
}

Result cuGetErrorName(Result result, const char** name) {
  const std::map<Result, const char*> names = {{invalid_value, "CUDA_ERROR_INVALID_VALUE"},
                                               {launch_failed, "CUDA_ERROR_LAUNCH_FAILED"}};
  return names.contains(result) ? give(name, names.at(result)) : invalid_value;
}

Result cuDriverGetVersion(int* version) { return give(version, 99'000); }
Result cuDeviceGetCount(int* count) { return give(count, 2); }
Result cuDeviceGet(int* device, int ordinal) {
  return ordinal == 0 || ordinal == 1 ? give(device, ordinal) : invalid_device;
}

Result cuDeviceGetAttribute(int* value, int attribute, int device) {
  // An engine has no tensor cores.
  const int capability = devices().state.engine ? 75 : devices().state.capabilities.at(device);
  const std::map<int, int> values = {{capability_major, capability / 10},
                                     {capability_minor, capability % 10},
                                     {multiprocessor_count, 132},
                                     {memory_pools_supported, devices().state.has_pools}};
  return values.contains(attribute) ? give(value, values.at(attribute)) : invalid_value;
}

Result cuDevicePrimaryCtxRetain(Handle* context, int device) {
  return enter(__func__, [&] { return give<Handle>(context, &devices().contexts.at(device)); });
}

Result cuCtxPushCurrent_v2(Handle context) {
  current.push_back(static_cast<int>(static_cast<char*>(context) - devices().contexts.data()));
  return success;
}

Result cuCtxPopCurrent_v2(Handle* /*context*/) {
  current.pop_back();
  return success;
}

Result cuCtxSynchronize() {
  return in_context(__func__, [] { return success; });
}

Result cuStreamSynchronize(Handle /*stream*/) {
  return in_context(__func__, [] { return success; });
}

Result cuThreadExchangeStreamCaptureMode(int* mode) {
  std::swap(*mode, capture_mode);
  return success;
}

// An event is the stream on which it was recorded.

Result cuEventCreate(Handle** event, unsigned /*flags*/) {
  return in_context(__func__, [&] {
    ++devices().state.allocations;
    return give(event, new Handle());
  });
}

Result cuEventDestroy_v2(Handle* event) {
  return in_context(__func__, [&] {
    --devices().state.allocations;
    delete event;
    return success;
  });
}

Result cuEventRecord(Handle* event, Handle stream) {
  return in_context(__func__, [&] {
    return device_of_stream(stream) == current.back() ? give(event, stream) : invalid_handle;
  });
}

Result cuStreamWaitEvent(Handle stream, const Handle* event, unsigned /*flags*/) {
  return in_context(__func__, [&] {
    devices().state.orderings.emplace_back(*event, stream);
    return success;
  });
}

Result cuEventSynchronize(Handle /*event*/) {
  return outside_capture(__func__, [] { return success; });
}

Result cuStreamGetCtx(Handle stream, Handle* context) {
  const int device = device_of_stream(stream);
  return device < 0 ? invalid_handle : give<Handle>(context, &devices().contexts.at(device));
}

Result cuStreamIsCapturing(Handle /*stream*/, int* status) {
  return in_context(__func__, [&] { return give(status, devices().state.capturing ? 1 : 0); });
}

Result cuPointerGetAttributes(unsigned count, const int* attributes, void** values,
                              std::byte* address) {
  return enter(__func__, [&] {
    const auto& regions = devices().regions;
    const auto next = regions.upper_bound(address);
    const auto region = next == regions.begin() ? regions.end() : std::prev(next);
    const bool found = region != regions.end() && address < region->first + region->second.bytes;
    const std::map<int, int> known = {{pointer_memory_type, found ? device_memory : 0},
                                      {pointer_is_managed, 0},
                                      {pointer_device, found ? region->second.device : -2}};
    for (unsigned i = 0; i < count; ++i) {
      *static_cast<int*>(values[i]) = known.at(attributes[i]);
    }
    return success;
  });
}

Result cuMemAlloc_v2(void** memory, size_t bytes) {
  return outside_capture(__func__, [&] { return allocate(memory, bytes); });
}

Result cuMemFree_v2(void* memory) {
  return outside_capture(__func__, [&] { return release(memory); });
}

Result cuMemcpyHtoD_v2(void* to, const void* from, size_t bytes) {
  return copy(__func__, to, from, bytes);
}

Result cuMemcpyDtoH_v2(void* to, const void* from, size_t bytes) {
  return copy(__func__, to, from, bytes);
}

Result cuMemPoolCreate(Handle* pool, const PoolProperties* properties) {
  return enter(__func__, [&] {
    return devices().state.has_pools
               ? give<Handle>(pool, &devices().contexts.at(properties->device))
               : not_supported;
  });
}

Result cuMemPoolDestroy(Handle /*pool*/) { return success; }
Result cuMemPoolSetAttribute(Handle /*pool*/, int /*attribute*/, void* /*value*/) {
  return success;
}

Result cuMemAllocFromPoolAsync(void** memory, size_t bytes, Handle pool, Handle stream) {
  return in_context(__func__, [&] {
    const bool fits = pool == &devices().contexts.at(current.back()) &&
                      device_of_stream(stream) == current.back();
    return fits ? allocate(memory, bytes) : invalid_handle;
  });
}

Result cuMemFreeAsync(void* memory, Handle stream) {
  return in_context(__func__, [&] {
    return device_of_stream(stream) == current.back() ? release(memory) : invalid_handle;
  });
}

Result cuLibraryLoadData(const void** library, const void* code, int* /*jit_options*/,
                         void** /*jit_values*/, unsigned /*jit_count*/, int* /*options*/,
                         void** /*values*/, unsigned /*count*/) {
  return enter(__func__, [&] { return give(library, code); });
}

Result cuLibraryUnload(Handle /*library*/) { return success; }

Result cuLibraryGetKernel(const void** kernel, const char* library, const char* name) {
  return enter(__func__, [&] {
    return give<const void*>(kernel, &*devices().kernels.emplace(library, name).first);
  });
}

Result cuLaunchKernel(const std::pair<const char*, std::string>* kernel, unsigned blocks_x,
                      unsigned blocks_y, unsigned blocks_z, unsigned threads_x, unsigned threads_y,
                      unsigned threads_z, unsigned shared_bytes, Handle stream, void** arguments,
                      void** /*extra*/) {
  return in_context(__func__, [&] {
    State& state = devices().state;
    const Launch launch{kernel->second,
                        {blocks_x, blocks_y, blocks_z},
                        {threads_x, threads_y, threads_z},
                        shared_bytes,
                        current.back(),
                        stream};
    if (device_of_stream(stream) != launch.device) {
      return invalid_handle;
    }
    if (!within_limits(launch)) {
      return invalid_value;
    }
    state.launches.push_back(launch);
    if (state.engine) {
      const DeviceAccess access;
      state.engine->run(kernel->first, launch, arguments);
    }
    return success;
  });
}

// The rest serve tests/cases/device_pages.cpp.

Result cuMemAddressReserve(void** memory, size_t bytes, size_t /*alignment*/, void* /*hint*/,
                           uint64_t /*flags*/) {
  return reserve(memory, bytes);
}

Result cuMemAddressFree(void* memory, size_t bytes) { return munmap(memory, bytes); }
Result cuMemCreate(uint64_t* /*handle*/, size_t /*bytes*/, const void* /*properties*/,
                   uint64_t /*flags*/) {
  return success;
}
Result cuMemRelease(uint64_t /*handle*/) { return success; }
Result cuMemSetAccess(void* /*memory*/, size_t /*bytes*/, const void* /*access*/,
                      size_t /*count*/) {
  return success;
}

Result cuMemMap(std::byte* memory, size_t bytes, size_t /*offset*/, uint64_t /*handle*/,
                uint64_t /*flags*/) {
  return in_context(__func__, [&] {
    devices().regions[memory] = {bytes, current.back()};
    return success;
  });
}

Result cuMemUnmap(std::byte* memory, size_t /*bytes*/) {
  return enter(__func__, [&] { return devices().regions.erase(memory) == 1 ? 0 : invalid_value; });
}

Result cuMemcpy(void* to, const void* from, size_t bytes) {
  return copy(__func__, to, from, bytes);
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
