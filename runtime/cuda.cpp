#include "runtime/cuda.h"

#include <atomic>
#include <string>
#include <string_view>
#include <tuple>

#include "runtime/cached.h"
#include "runtime/fail.h"

namespace sylvite::runtime::cuda {
namespace {

constexpr int max_devices = 256;
constexpr int lowest_capability = 75;

/// The device's default pool gives its memory back at every wait, which makes the next call slow.
/// Ours keeps this much.
constexpr uint64_t kept_scratch_bytes = uint64_t{128} << 20;

constinit std::array<std::atomic<const Device*>, max_devices> devices{};

/// For a device that another thread opened first.
struct CloseDevice {
  void operator()(const Device* device) const {
    if (device->pool != nullptr) {
      driver().destroy_pool.attempt(device->pool);
    }
    delete device;
  }
};

std::unique_ptr<const Device, CloseDevice> describe_device(int ordinal) {
  const Driver& cuda = driver();
  const OutsideCapture outside;
  int handle = 0;
  cuda.device(&handle, ordinal);
  const auto attribute = [&](int which) {
    int value = 0;
    cuda.device_attribute(&value, which, handle);
    return value;
  };
  int version = 0;
  cuda.version(&version);
  Device device{.capability = 10 * attribute(capability_major) + attribute(capability_minor),
                .multiprocessors = attribute(multiprocessor_count),
                .driver_major = version / 1000,
                .context = nullptr,
                .pool = nullptr};
  if (device.capability < lowest_capability) {
    fail(ErrorCode::unsupported, "Context::cuda: device ", ordinal, " has compute capability ",
         device.capability / 10, ".", device.capability % 10, " but must have 7.5 or more");
  }
  cuda.retain_primary_context(&device.context, handle);
  std::unique_ptr<Device, CloseDevice> owner(new Device(device));
  if (attribute(memory_pools_supported) != 0) {
    const PoolProperties properties{.device = ordinal};
    cuda.create_pool(&owner->pool, &properties);
    uint64_t threshold = kept_scratch_bytes;
    cuda.set_pool_attribute(owner->pool, pool_release_threshold, &threshold);
  }
  return owner;
}

bool is_capturing(const Queue& queue) {
  const CurrentContext current(queue.device);
  int status = 0;
  return driver().capture_status.attempt(queue.stream, &status) == success && status != 0;
}

/// Loaded code, and those of its kernels that have been launched. One that is in use is never
/// freed.
class Library {
 public:
  explicit Library(const char* code) {
    const OutsideCapture outside;
    driver().load_library(&handle_, code, nullptr, nullptr, 0, nullptr, nullptr, 0);
  }
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  ~Library() { driver().unload_library.attempt(handle_); }

  /// Two threads may both add one kernel.
  Handle find(std::string_view name) {
    for (const Kernel* known = newest_; known != nullptr; known = known->next) {
      if (known->name == name) {
        return known->handle;
      }
    }
    auto kernel = std::make_unique<Kernel>(Kernel{std::string(name), nullptr, newest_});
    driver().find_kernel(&kernel->handle, handle_, kernel->name.c_str());
    while (!newest_.compare_exchange_weak(kernel->next, kernel.get())) {
    }
    return kernel.release()->handle;
  }

 private:
  struct Kernel {
    std::string name;
    Handle handle;
    const Kernel* next;
  };

  Handle handle_ = nullptr;
  std::atomic<const Kernel*> newest_ = nullptr;
};

}  // namespace

const Device& open_device(int ordinal) {
  const bool in_table = ordinal >= 0 && ordinal < max_devices;
  if (const Device* device = in_table ? devices[ordinal].load() : nullptr) {
    return *device;
  }
  int count = 0;
  driver().device_count(&count);
  if (!in_table || ordinal >= count) {
    fail(ErrorCode::bad_value, "Context::cuda: device is ", ordinal, " but must be from 0 to ",
         count - 1);
  }
  return publish_once(devices[ordinal], [&] { return describe_device(ordinal); });
}

void check_stream(int ordinal, Handle stream) {
  // 0 to 2 name the default streams of whichever context is current.
  if (reinterpret_cast<uintptr_t>(stream) <= 2) {
    return;
  }
  Handle context = nullptr;
  if (driver().stream_context.attempt(stream, &context) != success ||
      context != open_device(ordinal).context) {
    fail(ErrorCode::bad_value, "Context::cuda: stream is ", stream,
         " but must belong to the primary context of device ", ordinal);
  }
}

CurrentContext::~CurrentContext() {
  Handle popped = nullptr;
  driver().pop_context.attempt(&popped);
}

std::optional<int> device_holding(uintptr_t address, const Queue& queue) {
  constexpr std::array attributes = {pointer_memory_type, pointer_is_managed, pointer_device};
  unsigned type = 0, is_managed = 0;
  int holder = 0;
  std::array<void*, attributes.size()> values = {&type, &is_managed, &holder};
  driver().pointer_attributes(attributes.size(), attributes.data(), values.data(), address);
  // What a graph allocates while it is being captured is unknown to the driver until it runs.
  if (is_managed != 0 || (type == 0 && is_capturing(queue))) {
    return queue.device;
  }
  return type == device_memory ? std::optional(holder) : std::nullopt;
}

void FreeOnStream::operator()(void* memory) const noexcept {
  release_quietly(queue.device, [&] {
    if (open_device(queue.device).pool != nullptr) {
      driver().free_on_stream(memory, queue.stream);
    } else {
      driver().wait_for_stream(queue.stream);
      driver().free(memory);
    }
  });
}

Scratch allocate(const Queue& queue, size_t bytes) {
  const CurrentContext current(queue.device);
  void* memory = nullptr;
  if (Handle pool = open_device(queue.device).pool) {
    const OutsideCapture outside;  // For a stream that is not the one being captured.
    driver().allocate_on_stream(&memory, bytes, pool, queue.stream);
  } else {
    driver().allocate(&memory, bytes);
  }
  return Scratch(memory, {queue});
}

std::shared_ptr<void> allocate_lasting(int ordinal, size_t bytes) {
  const CurrentContext current(ordinal);
  const OutsideCapture outside;
  void* memory = nullptr;
  driver().allocate(&memory, bytes);
  return {memory,
          [ordinal](void* held) { release_quietly(ordinal, [&] { driver().free(held); }); }};
}

void load_once(const Queue& queue, Handle& library, const char* code) {
  const std::atomic_ref<Handle> slot(library);
  if (slot.load() != nullptr) {
    return;
  }
  const CurrentContext current(queue.device);
  auto loaded = std::make_unique<Library>(code);
  if (Handle none = nullptr; slot.compare_exchange_strong(none, loaded.get())) {
    std::ignore = loaded.release();
  }
}

void launch(const Queue& queue, Handle library, const Launch& launch) {
  const auto& [name, blocks, threads, shared_bytes, arguments] = launch;
  const Driver& cuda = driver();
  const CurrentContext current(queue.device);
  Handle kernel = static_cast<Library*>(library)->find(name);
  const Result result =
      cuda.launch.attempt(kernel, blocks[0], blocks[1], blocks[2], threads[0], threads[1],
                          threads[2], shared_bytes, queue.stream, arguments, nullptr);
  if (result == out_of_memory) {
    throw std::bad_alloc();
  }
  if (result != success) {
    fail(ErrorCode::kernel_failed, "CUDA: launching ", blocks[0], "x", blocks[1], "x", blocks[2],
         " blocks of ", name, " failed with ", result_name(cuda, result));
  }
}

}  // namespace sylvite::runtime::cuda
