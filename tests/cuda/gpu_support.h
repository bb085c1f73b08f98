// What the suites in tests/*_gpu_test.cpp use. They are linked into two programs: with the CUDA
// kernels, and with the same schedules as OpenCL.
#pragma once

#include <memory>
#include <vector>

#include "tests/cases/device_pages.h"
#include "tests/cuda/stand_in.h"
#include "tests/support/support.h"

namespace sylvite::test {

/// What answers to the driver's name in this process.
enum class Gpu : uint8_t {
  none,
  real,
  opencl,  ///< The stand-in, which runs OpenCL kernels on the CPU.
  stub,    ///< The stand-in, which runs nothing.
};

Gpu available_gpu();

/// A suite that checks results, on a real GPU or on OpenCL. Elsewhere it skips, or fails if
/// SYLVITE_REQUIRE_GPU is set. OpenCL leaves out the tests with Large in their names.
class OnGpu : public testing::Test {
 protected:
  void SetUp() override;

  [[nodiscard]] static Context context() { return Context::cuda(0); }
  static testing::AssertionResult passes(cases::Case&& c);
};

/// A suite that checks launches on the stub. Calls throw if they pass a limit of the hardware, and
/// the test fails if they leak, copy or wait.
class Launches : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  [[nodiscard]] static stand_in::State& driver();
  /// On the stub, device 0 has tensor cores and device 1 has none.
  [[nodiscard]] static Context context(int device = 0) { return Context::cuda(device); }

  /// A dense array of any size, which takes only addresses.
  AnyView unbacked(Type type, const Shape& extents, int device = 0);

  template <class T, int Rank>
  View<T, Rank> unbacked(const View<T, Rank>::Extents& extents, int device = 0) {
    return {static_cast<T*>(unbacked(type_of<T>, Shape(extents), device).data()), extents,
            Memory::cuda};
  }

 private:
  std::vector<std::shared_ptr<void>> arrays_;
};

}  // namespace sylvite::test
