// The CUDA runtime, on the stub driver: devices, streams, threads and each failure.

#include <new>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "runtime/cuda.h"
#include "sylvite/cuda.h"
#include "tests/cuda/gpu_support.h"

namespace sylvite::test {
namespace {

using runtime::cuda::out_of_memory;
using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::Field;
using testing::IsEmpty;
using testing::Not;
using testing::Pair;

class CudaRuntime : public Launches {
 protected:
  auto product(int device = 0) {
    return
        [a = unbacked<uint32_t, 2>({300, 4}, device), b = unbacked<uint32_t, 2>({4, 300}, device),
         out = unbacked<float, 2>({300, 300}, device)](const Context& context) {
          binary_gemm(a, b, 128, out, {}, context);
        };
  }
};

TEST_F(CudaRuntime, WorkGoesToTheContextsDeviceAndStream) {
  for (const int device : {0, 1}) {
    for (void* stream :
         {static_cast<void*>(nullptr), static_cast<void*>(&driver().streams[device][1])}) {
      driver().launches.clear();
      const Context context = Context::cuda(device, stream).with_max_isa(Isa::avx2);
      EXPECT_EQ(context.isa(), Isa::cuda);
      product(device)(context);
      EXPECT_THAT(driver().launches,
                  AllOf(Not(IsEmpty()), Each(AllOf(Field(&stand_in::Launch::device, device),
                                                   Field(&stand_in::Launch::stream, stream)))));
    }
  }
}

TEST_F(CudaRuntime, LeavesNoContextCurrent) {
  product()(context());
  EXPECT_NE(runtime::cuda::Function<>("cuCtxSynchronize").attempt(), runtime::cuda::success);
  driver().calls.clear();
}

TEST_F(CudaRuntime, AnyThreadsMayShareAContext) {
  const auto multiply = product(1);
  const Context shared = Context::cuda(1, driver().streams[1].data());
  constexpr int threads = 8, calls = 20;
  {
    std::vector<std::jthread> pool;
    pool.reserve(threads);
    for (int i = 0; i < threads; ++i) {
      pool.emplace_back([&] {
        for (int call = 0; call < calls; ++call) {
          multiply(shared);
        }
      });
    }
  }
  EXPECT_EQ(driver().launches.size(), threads * calls);
  driver().calls.clear();
  multiply(shared);
  EXPECT_EQ(driver().calls["cuLibraryLoadData"], 0);
  EXPECT_EQ(driver().calls["cuLibraryGetKernel"], 0);
}

TEST_F(CudaRuntime, DevicesAndStreamsMustExistAndMatch) {
  for (const int device : {-1, 2, 1000}) {
    EXPECT_TRUE(refuses([&] { Context::cuda(device); }, ErrorCode::bad_value,
                        {"device is " + std::to_string(device), "from 0 to 1"}));
  }
  EXPECT_TRUE(refuses([] { Context::cuda(0, driver().streams[1].data()); }, ErrorCode::bad_value,
                      {"stream is 0x", "device 0"}));
}

TEST_F(CudaRuntime, MemoryMustBeOnTheContextsDevice) {
  const std::vector<uint32_t> host(8);
  const auto words = unbacked<uint32_t, 2>({2, 4});
  const auto out = unbacked<int32_t, 2>({2, 2});
  const auto multiply = [&](const Words& a, const Weights& b) {
    return [=] { binary_gemm(a, b, 128, out, context()); };
  };
  for (const Memory label : {Memory::host, Memory::cuda}) {
    EXPECT_TRUE(refuses(multiply({host.data(), {2, 4}, label}, transposed(words)),
                        ErrorCode::bad_layout, {"a is in host memory"}));
  }
  const auto elsewhere = unbacked<uint32_t, 2>({4, 2}, 1);
  EXPECT_TRUE(
      refuses(multiply(words, elsewhere), ErrorCode::bad_layout, {"b is on device 1", "device 0"}));
  EXPECT_TRUE(refuses(multiply(words, PackedWeights(Words(host.data(), {4, 2}), 128)),
                      ErrorCode::bad_layout, {"b is in host memory"}));
  EXPECT_TRUE(refuses([&] { binary_gemm(words, transposed(words), 128, out); },
                      ErrorCode::bad_layout, {"out is in CUDA memory"}));
  EXPECT_THAT(driver().launches, IsEmpty());

  const PackedWeights packed(elsewhere, 128, context(1));
  EXPECT_TRUE(refuses(multiply(words, packed), ErrorCode::bad_layout, {"b is on device 1"}));
  EXPECT_TRUE(
      refuses([&] { PackedWeights(packed, 128); }, ErrorCode::bad_layout, {"b is in CUDA memory"}));
  EXPECT_TRUE(refuses([&] { packed.copy_transposed(words, context()); }, ErrorCode::bad_layout,
                      {"is on device 1"}));
}

TEST_F(CudaRuntime, TakesMemoryThatAGraphHasYetToAllocate) {
  int32_t unknown = 0;
  const auto words = unbacked<uint32_t, 2>({1, 1});
  driver().capturing = true;
  EXPECT_NO_THROW(
      binary_gemm(words, words, 32, View<int32_t, 2>(&unknown, {1, 1}, Memory::cuda), context()));
  driver().capturing = false;
}

TEST_F(CudaRuntime, WeightsComeAndGoWithoutSpoilingACapture) {
  const auto b = unbacked<uint32_t, 2>({4, 2});
  driver().capturing = true;
  EXPECT_NO_THROW(PackedWeights(b, 128, context()));
  EXPECT_NO_THROW(CudaEvent(0, nullptr).wait());
  EXPECT_FALSE(std::exchange(driver().capture_spoiled, false));

  // The thread's own mode is as it was.
  const runtime::cuda::CurrentContext current(0);
  runtime::cuda::driver().wait_for_event.attempt(nullptr);
  EXPECT_TRUE(std::exchange(driver().capture_spoiled, false));
  driver().capturing = false;
}

TEST_F(CudaRuntime, AnEventOrdersOneStreamAfterAnother) {
  void* earlier = driver().streams[1].data();
  driver().orderings.clear();
  CudaEvent(1, earlier).precede(nullptr);
  EXPECT_THAT(driver().orderings, ElementsAre(Pair(earlier, nullptr)));
  EXPECT_TRUE(refuses([&] { CudaEvent(0, earlier); }, ErrorCode::kernel_failed, {"cuEventRecord"}));
}

TEST_F(CudaRuntime, StagingReturnsItsBytes) {
  for (const std::string text : {"", "some bytes"}) {
    const CudaStaging staging(1, text.size());
    staging.copy_from(text.data());
    std::string back(text.size(), '-');
    staging.copy_to(back.data());
    EXPECT_EQ(back, text);
  }
  driver().calls.clear();
}

TEST_F(CudaRuntime, AFailedLaunchIsAnErrorAndLeaksNothing) {
  for (const int device : {0, 1}) {
    driver().failures["cuLaunchKernel"] = stand_in::launch_failed;
    EXPECT_TRUE(refuses([&] { product(device)(context(device)); }, ErrorCode::kernel_failed,
                        {"launching", "CUDA_ERROR_LAUNCH_FAILED"}));
    EXPECT_NO_THROW(product(device)(context(device)));
  }
  const auto b = unbacked<uint32_t, 2>({4, 2});
  driver().failures["cuLaunchKernel"] = stand_in::launch_failed;
  EXPECT_THROW(PackedWeights(b, 128, context()), Error);

  // With no depth, the product takes scratch memory.
  driver().failures["cuLaunchKernel"] = stand_in::launch_failed;
  EXPECT_THROW(
      binary_gemm(b.slice(1, 0, 0), b.slice(0, 0, 0), 0, unbacked<int32_t, 2>({4, 2}), context()),
      Error);
}

TEST_F(CudaRuntime, ExhaustedMemoryIsBadAllocAndLeaksNothing) {
  const auto b = unbacked<uint32_t, 2>({4, 2});
  driver().failures["cuMemAlloc_v2"] = out_of_memory;
  EXPECT_THROW(PackedWeights(b, 128, context()), std::bad_alloc);

  const auto out = unbacked<int32_t, 2>({2, 2});
  driver().failures["cuMemAllocFromPoolAsync"] = out_of_memory;
  EXPECT_THROW(binary_gemm(b.slice(0, 0, 2).slice(1, 0, 0), b.slice(0, 0, 0), 0, out, context()),
               std::bad_alloc);

  driver().failures["cuLaunchKernel"] = out_of_memory;
  EXPECT_THROW(product()(context()), std::bad_alloc);
}

/// These happen once in a process, so each runs in a new one.
class CudaStartDeathTest : public CudaRuntime {
 protected:
  CudaStartDeathTest() { GTEST_FLAG_SET(death_test_style, "threadsafe"); }

  /// The first try must fail as described, and the second succeed.
  void expect_recovery(const std::function<void()>& plant, const std::function<void()>& repair,
                       ErrorCode code, std::string_view phrase) {
    EXPECT_EXIT(
        {
          const auto work = [&] { product()(context()); };
          plant();
          const bool refused = refuses(work, code, {phrase});
          repair();
          work();
          std::_Exit(refused ? 0 : 1);
        },
        testing::ExitedWithCode(0), "");
  }

  void expect_recovery_from(const char* function, ErrorCode code) {
    expect_recovery([=] { driver().failures[function] = stand_in::invalid_value; }, [] {}, code,
                    function + std::string(" failed with CUDA_ERROR_INVALID_VALUE"));
  }
};

TEST_F(CudaStartDeathTest, TheDriverDoesNotStart) {
  expect_recovery_from("cuInit", ErrorCode::unsupported);
}

TEST_F(CudaStartDeathTest, TheContextCannotBeMade) {
  expect_recovery_from("cuDevicePrimaryCtxRetain", ErrorCode::kernel_failed);
}

TEST_F(CudaStartDeathTest, AKernelDoesNotLoad) {
  expect_recovery_from("cuLibraryLoadData", ErrorCode::kernel_failed);
}

TEST_F(CudaStartDeathTest, ADeviceWithNoPoolsWaitsBeforeItFreesScratchMemory) {
  EXPECT_EXIT(
      {
        driver().has_pools = false;
        runtime::cuda::allocate({}, 64).reset();
        std::_Exit(driver().calls["cuStreamSynchronize"] == 1 && driver().allocations == 0 ? 0 : 1);
      },
      testing::ExitedWithCode(0), "");
}

TEST_F(CudaStartDeathTest, TheDeviceIsTooOld) {
  expect_recovery([] { driver().capabilities[0] = 61; }, [] { driver().capabilities[0] = 75; },
                  ErrorCode::unsupported, "compute capability 6.1");
}

}  // namespace
}  // namespace sylvite::test
