#include "tests/cases/device_pages.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <mutex>
#include <utility>

#include "runtime/cuda.h"

namespace sylvite::cases {
namespace {

using namespace runtime::cuda;

/// The driver's CUmemAllocationProp and CUmemAccessDesc.
struct PageProperties {
  int type = 1, handle_types = 0, location_type = 1, device = 0;
  std::array<void*, 2> reserved{};
};
struct PageAccess {
  int location_type = 1, device = 0, read_and_write = 3;
};

constexpr size_t page = size_t{2} << 20;

/// Mapping is slow, so pages of up to this size are kept for the next array.
constexpr size_t largest_kept = 16 * page;
std::mutex kept_mutex;
std::multimap<std::pair<int, size_t>, std::byte*> kept;

std::byte* map_pages(int device, size_t size) {
  const PageProperties properties{.device = device};
  const PageAccess access{.device = device};
  std::byte* reserved = nullptr;
  uint64_t handle = 0;
  Function<std::byte**, size_t, size_t, void*, uint64_t>("cuMemAddressReserve")(
      &reserved, size + 2 * page, 0, nullptr, 0);
  Function<uint64_t*, size_t, const PageProperties*, uint64_t>("cuMemCreate")(&handle, size,
                                                                              &properties, 0);
  Function<void*, size_t, size_t, uint64_t, uint64_t>("cuMemMap")(reserved + page, size, 0, handle,
                                                                  0);
  Function<uint64_t>{"cuMemRelease"}(handle);
  Function<void*, size_t, const PageAccess*, size_t>("cuMemSetAccess")(reserved + page, size,
                                                                       &access, 1);
  return reserved + page;
}

void synchronize() { Function<>{"cuCtxSynchronize"}(); }

}  // namespace

DevicePages::DevicePages(const Context& context, size_t bytes) : device_(context.device()) {
  const size_t size = (std::max<size_t>(bytes, 1) + page - 1) / page * page;
  const CurrentContext current(device_);
  const std::scoped_lock lock(kept_mutex);
  const auto reused = kept.extract({device_, size});
  bytes_ = {reused.empty() ? map_pages(device_, size) : reused.mapped(), size};
}

DevicePages::~DevicePages() {
  const std::scoped_lock lock(kept_mutex);
  if (bytes_.size() <= largest_kept) {
    kept.emplace(std::pair{device_, bytes_.size()}, bytes_.data());
    return;
  }
  Function<void*, size_t>("cuMemUnmap").attempt(bytes_.data(), bytes_.size());
  Function<void*, size_t>("cuMemAddressFree")
      .attempt(bytes_.data() - page, bytes_.size() + 2 * page);
}

void DevicePages::copy(void* to, const void* from, size_t bytes) const {
  const CurrentContext current(device_);
  synchronize();
  Function<void*, const void*, size_t>("cuMemcpy")(to, from, bytes);
  synchronize();
}

void finish(const Context& context) {
  if (context.memory() == Memory::cuda) {
    const CurrentContext current(context.device());
    synchronize();
  }
}

}  // namespace sylvite::cases
