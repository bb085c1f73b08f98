// What generated code calls to reach a GPU, in place of Halide's CUDA runtime. That one caps
// kernels at 64 registers, takes global locks in every call, never returns its scratch memory, and
// aborts on some failures.

#include <array>
#include <cstdint>

#include "runtime/call.h"
#include "runtime/cuda.h"
#include "runtime/fail.h"
#include "runtime/halide_runtime.h"

namespace {

using namespace sylvite::runtime;

constexpr size_t max_kernel_arguments = 256;

template <class Work>
int on_queue(void* user_context, const Work& work) noexcept {
  Call& call = *static_cast<Call*>(user_context);
  return call.status_of([&] { work(call.queue()); });
}

}  // namespace

extern "C" {

/// Empty, as only the functions that this file replaces would look inside it.
const halide_device_interface_t* halide_cuda_device_interface() {
  static constexpr halide_device_interface_t unused{};
  return &unused;
}

int halide_cuda_initialize_kernels(void* user_context, void** state_ptr, const char* src,
                                   int /*size*/) {
  return on_queue(user_context,
                  [&](const cuda::Queue& queue) { cuda::load_once(queue, *state_ptr, src); });
}

void halide_cuda_finalize_kernels(void* /*user_context*/, void* /*state_ptr*/) {}

// NOLINTBEGIN(readability-inconsistent-*,readability-non-const-parameter): Halide declares it.
int halide_cuda_run(void* user_context, void* library, const char* kernel, int blocks_x,
                    int blocks_y, int blocks_z, int threads_x, int threads_y, int threads_z,
                    int shared_bytes, size_t* sizes, void** arguments, int8_t* is_buffer) {
  // NOLINTEND(readability-inconsistent-*,readability-non-const-parameter)
  return on_queue(user_context, [&](const cuda::Queue& queue) {
    std::array<void*, max_kernel_arguments> addresses;
    for (size_t i = 0; sizes[i] != 0; ++i) {
      addresses.at(i) =
          is_buffer[i] != 0 ? &static_cast<halide_buffer_t*>(arguments[i])->device : arguments[i];
    }
    cuda::launch(queue, library,
                 {.kernel = kernel,
                  .blocks = {blocks_x, blocks_y, blocks_z},
                  .threads = {threads_x, threads_y, threads_z},
                  .shared_bytes = shared_bytes,
                  .arguments = addresses.data()});
  });
}

/// Nothing is ever copied: arguments are on the device already, and intermediates start there.
int halide_copy_to_device(void* user_context, halide_buffer_t* buf,
                          const halide_device_interface_t* device_interface) {
  return halide_device_malloc(user_context, buf, device_interface);
}

int halide_device_malloc(void* user_context, halide_buffer_t* buf,
                         const halide_device_interface_t* /*device_interface*/) {
  return on_queue(user_context, [&](const cuda::Queue& queue) {
    if (buf->host != nullptr) {
      fail(sylvite::ErrorCode::kernel_failed, "a GPU kernel was given host memory");
    }
    if (buf->device == 0) {
      buf->device =
          reinterpret_cast<uintptr_t>(cuda::allocate(queue, buf->size_in_bytes()).release());
    }
  });
}

int halide_device_free(void* user_context, halide_buffer_t* buf) {
  return on_queue(user_context, [&](const cuda::Queue& queue) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const cuda::Scratch owner(reinterpret_cast<void*>(buf->device), {queue});
    buf->device = 0;
  });
}

void halide_device_free_as_destructor(void* user_context, void* buf) {
  halide_device_free(user_context, static_cast<halide_buffer_t*>(buf));
}

}  // extern "C"
