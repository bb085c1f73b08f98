#include "runtime/cuda_driver.h"

#include <dlfcn.h>

#include <atomic>
#include <memory>
#include <new>

#include "runtime/cached.h"
#include "runtime/fail.h"

namespace sylvite::runtime::cuda {

void* find_function(const char* name) {
  static constinit Cached<void*> library;
  return dlsym(library.get([] {
    // The name without a version comes only with the toolkit.
    void* handle = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (handle == nullptr) {
      fail(ErrorCode::unsupported, "CUDA cannot be used, because NVIDIA's driver did not load: ",
           dlerror());  // NOLINT(concurrency-mt-unsafe): glibc keeps it for each thread.
    }
    return handle;
  }),
               name);
}

void fail_for_missing(const char* name) {
  fail(ErrorCode::unsupported, "CUDA cannot be used, because NVIDIA's driver lacks ", name,
       "; it must support CUDA 12 or later");
}

void fail_for_result(const char* function, Result result) {
  if (result == out_of_memory) {
    throw std::bad_alloc();
  }
  fail(ErrorCode::kernel_failed, "CUDA: ", function, " failed with ",
       result_name(driver(), result));
}

std::string_view result_name(const Driver& functions, Result result) {
  const char* name = nullptr;
  return functions.error_name.attempt(result, &name) == success ? name : "an unknown error";
}

const Driver& driver() {
  static constinit std::atomic<const Driver*> loaded{nullptr};
  return publish_once(loaded, [] {
    auto functions = std::make_unique<const Driver>();
    if (const Result result = functions->initialize.attempt(0); result != success) {
      fail(ErrorCode::unsupported, "CUDA cannot be used, because cuInit failed with ",
           result_name(*functions, result));
    }
    return functions;
  });
}

}  // namespace sylvite::runtime::cuda
