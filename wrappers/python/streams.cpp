// The event that _cuda.py uses for arrays whose libraries have streams of their own.

#include <cstdint>
#include <new>

#include "sylvite/cuda.h"
#include "wrappers/python/binding.h"

namespace sylvite::python {
namespace {

void* stream_at(uintptr_t address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

void construct(CudaEvent* self, int device, uintptr_t stream) {
  new (self) CudaEvent(device, stream_at(stream));
}

void precede(const CudaEvent& self, uintptr_t stream) { self.precede(stream_at(stream)); }

void wait(const CudaEvent& self) {
  const WithoutGil unlocked;
  self.wait();
}

const Bindings bindings([](nb::module_& module) {
  nb::class_<CudaEvent>(module, "_CudaEvent")
      .def("__init__", construct, "device"_a, "stream"_a)
      .def("precede", precede, "stream"_a)
      .def("wait", wait);
});

}  // namespace
}  // namespace sylvite::python
