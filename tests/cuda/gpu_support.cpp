#include "tests/cuda/gpu_support.h"

#include <cstdlib>

#include "runtime/cuda.h"

namespace sylvite::test {
namespace {

stand_in::State* stand_in_state() {
  void* function = runtime::cuda::find_function("sylvite_stand_in_state");
  return function != nullptr ? reinterpret_cast<decltype(&sylvite_stand_in_state)>(function)()
                             : nullptr;
}

}  // namespace

Gpu available_gpu() try {
  if (const stand_in::State* state = stand_in_state()) {
    return state->engine ? Gpu::opencl : Gpu::stub;
  }
  Context::cuda(0);
  return Gpu::real;
} catch (const Error&) {
  return Gpu::none;
}

void OnGpu::SetUp() {
  const Gpu gpu = available_gpu();
  if (std::getenv("SYLVITE_REQUIRE_GPU") != nullptr) {
    ASSERT_EQ(gpu, Gpu::real) << "SYLVITE_REQUIRE_GPU is set, but there is no GPU";
  }
  if (gpu == Gpu::none || gpu == Gpu::stub) {
    GTEST_SKIP() << "there is no GPU";
  }
}

testing::AssertionResult OnGpu::passes(cases::Case&& c) {
  const std::string difference = c.check(context());
  return difference.empty() ? testing::AssertionSuccess()
                            : testing::AssertionFailure() << difference;
}

stand_in::State& Launches::driver() { return *stand_in_state(); }

void Launches::SetUp() {
  if (available_gpu() != Gpu::stub) {
    GTEST_SKIP() << "this runs only on the stub driver";
  }
  driver().calls.clear();
  driver().launches.clear();
  driver().allocations = 0;
}

void Launches::TearDown() {
  if (IsSkipped()) {
    return;
  }
  arrays_.clear();
  EXPECT_EQ(driver().allocations, 0) << "device memory leaked";
  EXPECT_THAT(driver().failures, testing::IsEmpty()) << "a planted failure was never reached";
  EXPECT_EQ(driver().calls["cuMemcpy"] + driver().calls["cuCtxSynchronize"], 0);
  driver().failures.clear();
}

AnyView Launches::unbacked(Type type, const Shape& extents, int device) {
  size_t bytes = type.bytes;
  for (const int64_t extent : extents) {
    bytes *= std::max<int64_t>(extent, 1);
  }
  arrays_.push_back(runtime::cuda::allocate_lasting(device, bytes));
  return {arrays_.back().get(), type, extents, dense_strides(extents), Memory::cuda};
}

}  // namespace sylvite::test
