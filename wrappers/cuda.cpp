#include "sylvite/cuda.h"

#include <algorithm>

#include "runtime/cuda.h"

namespace sylvite {

using namespace runtime::cuda;

CudaEvent::CudaEvent(int device, void* stream) : device_(device) {
  const CurrentContext current(device);
  Handle event = nullptr;
  driver().create_event(&event, event_blocking_wait | event_without_timing);
  event_.reset(event, [device](Handle held) {
    release_quietly(device, [&] { driver().destroy_event(held); });
  });
  driver().record_event(event, stream);
}

void CudaEvent::precede(void* stream) const {
  const CurrentContext current(device_);
  driver().hold_stream(stream, event_.get(), 0);
}

void CudaEvent::wait() const {
  const CurrentContext current(device_);
  const OutsideCapture outside;
  driver().wait_for_event(event_.get());
}

CudaStaging::CudaStaging(int device, size_t size)
    : memory_(allocate_lasting(device, std::max<size_t>(size, 1))), size_(size), device_(device) {
  const CurrentContext current(device);
  driver().wait_for_context();
}

CudaStaging::~CudaStaging() {
  release_quietly(device_, [] { driver().wait_for_context(); });
}

void CudaStaging::copy_from(const void* host) const {
  const CurrentContext current(device_);
  if (size_ > 0) {
    driver().copy_to_device(data(), host, size_);
  }
  driver().wait_for_context();  // The copy may return while its last bytes are on their way.
}

void CudaStaging::copy_to(void* host) const {
  const CurrentContext current(device_);
  driver().wait_for_context();
  if (size_ > 0) {
    driver().copy_to_host(host, data(), size_);
  }
}

}  // namespace sylvite
