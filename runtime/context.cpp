#include "sylvite/context.h"

#include <algorithm>
#include <atomic>

#include "built_isas.h"
#include "runtime/cuda.h"
#include "runtime/fail.h"
#include "runtime/isa.h"
#include "runtime/thread_limits.h"

namespace sylvite {
namespace {

std::atomic<int> default_threads{0};

int checked_threads(const char* function, int threads) {
  if (threads < 0) {
    runtime::fail(ErrorCode::bad_value, function, ": threads is ", threads,
                  " but must be 1 or more, or 0 for the default");
  }
  return threads;
}

}  // namespace

Context Context::cpu(int threads) {
  Context context;
  context.threads_ = checked_threads("Context::cpu", threads);
  return context;
}

Context Context::cpu(Executor& executor) {
  Context context;
  context.executor_ = &executor;
  return context;
}

Context Context::cuda(int device, void* stream) {
  if (!runtime::has_cuda) {
    runtime::fail(ErrorCode::unsupported, "Context::cuda: device ", device,
                  " cannot be used, because this build has no CUDA kernels");
  }
  runtime::cuda::open_device(device);
  runtime::cuda::check_stream(device, stream);
  Context context;
  context.stream_ = stream;
  context.device_ = device;
  context.isa_ = Isa::cuda;
  context.memory_ = Memory::cuda;
  return context;
}

Context Context::with_max_isa(Isa limit) const {
  Context context = *this;
  if (memory_ == Memory::host) {
    context.isa_ = runtime::lower_isa(isa(), limit);
  }
  return context;
}

Isa Context::isa() const { return isa_.has_value() ? *isa_ : runtime::default_isa(); }

int Context::threads() const {
  int wanted = executor_ != nullptr ? std::max(executor_->concurrency(), 1) : threads_;
  if (wanted == 0) {
    wanted = default_threads.load(std::memory_order_relaxed);
  }
  return std::min(wanted != 0 ? wanted : runtime::available_cpus(),
                  runtime::environment_thread_limit());
}

void set_num_threads(int threads) {
  default_threads.store(checked_threads("set_num_threads", threads), std::memory_order_relaxed);
}

}  // namespace sylvite
