#include "tuner/trial_device.h"

#include <array>
#include <fstream>
#include <stdexcept>

#include "benchmarks/limits.h"
#include "runtime/cuda.h"
#include "tests/cases/probe.h"
#include "tuner/system.h"

namespace sylvite::tuner {
namespace {

namespace cuda = runtime::cuda;
using cases::Limit;

Context context_for(const std::string& target) {
  if (target == to_string(Isa::cuda)) {
    return Context::cuda(0);
  }
  for (const Isa isa : cases::usable_isas()) {
    if (target == to_string(isa)) {
      return Context().with_max_isa(isa);
    }
  }
  throw std::invalid_argument("this machine cannot run " + target +
                              "; use `build --bundle`, and measure on one that can");
}

/// A copy within the GPU's memory, which reads and writes each byte.
std::function<void()> gpu_copy(size_t bytes) {
  return [bytes, to = cuda::allocate_lasting(0, bytes), from = cuda::allocate_lasting(0, bytes),
          copy = cuda::Function<void*, void*, size_t, cuda::Handle>("cuMemcpyDtoDAsync_v2")] {
    const cuda::CurrentContext current(0);
    copy(to.get(), from.get(), bytes, nullptr);
  };
}

}  // namespace

Device::Device(const std::string& target) : context_(context_for(target)) {}

std::string Device::name() const {
  if (is_gpu()) {
    std::array<char, 256> name{};
    cuda::Function<char*, int, int>("cuDeviceGetName")(name.data(), name.size(), 0);
    return name.data();
  }
  std::ifstream cpus("/proc/cpuinfo");
  for (std::string line; std::getline(cpus, line);) {
    if (line.starts_with("model name") || line.starts_with("CPU part")) {
      return (line.starts_with("CPU") ? "Arm part" : "") + line.substr(line.find(':') + 1);
    }
  }
  return "an unknown CPU";
}

Context Device::context(int threads) const {
  return is_gpu() ? context_ : Context::cpu(threads).with_max_isa(context_.isa());
}

void Device::wait() const {
  if (is_gpu()) {
    const cuda::CurrentContext current(0);
    cuda::driver().wait_for_context();
  }
}

std::function<void()> Device::limit(const Limit& limit, double work) const {
  const double amount = work * limit.per_work;
  const auto bytes = static_cast<size_t>(amount) + 2;
  if (is_gpu()) {
    const bool moves_data = limit.kind == Limit::copy || limit.kind == Limit::read;
    return moves_data ? gpu_copy(limit.kind == Limit::copy ? bytes : bytes / 2) : nullptr;
  }
#ifdef __x86_64__
  if (limit.kind == Limit::copy) {
    return benchmarks::copy_limit(bytes).prepare();
  }
  // These loops are written for the best instruction set of the CPU.
  if (context_.isa() == isa() && isa() != Isa::baseline) {
    switch (limit.kind) {
      case Limit::read:
        return benchmarks::read_limit(bytes).prepare();
      case Limit::popcount:
        return benchmarks::popcount_limit(amount).prepare();
      case Limit::multiply_add:
        return benchmarks::multiply_add_limit(amount).prepare();
      default:
        break;
    }
  }
#endif
  return nullptr;
}

}  // namespace sylvite::tuner
