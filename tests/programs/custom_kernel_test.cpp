// The kernels that tests/CMakeLists.txt compiles with sylvite_add_kernel.

#include <gmock/gmock.h>

#include <cstdint>
#include <functional>

#include "fixed_product.h"
#include "foreign_unpack.h"
#include "lenient_product.h"
#include "own_bit_pool.h"
#include "tests/cases/binary_conv/case.h"
#include "tests/cases/binary_gemm/case.h"
#include "tests/support/support.h"

namespace sylvite::test {
namespace {

using cases::BinaryGemmCase;
using cases::GemmOutput;
using cases::GemmSpec;
using cases::WeightForm;

Context custom_context(int threads = 1) {
  return Context::cpu(threads).with_kernel(custom::fixed_product);
}

GemmSpec spec(int64_t m, int64_t n = 200, int64_t depth = 1000) {
  return {.m = m, .n = n, .depth = depth, .output = GemmOutput::f32};
}

std::function<void()> product(const GemmSpec& gemm) {
  return [gemm] { BinaryGemmCase(gemm).run(custom_context()); };
}

TEST(CustomKernel, IsExactAndReplacesTheBuiltInOne) {
  for (const int64_t rows : {1, 2, 17, 1500}) {
    for (const int threads : {1, 3}) {
      BinaryGemmCase gemm(spec(rows));
      cases::Probe probe;
      EXPECT_EQ(gemm.check(custom_context(threads)), "") << rows << " rows";
      EXPECT_THAT(probe.ran(), testing::Each(testing::Not(testing::HasSubstr("binary_gemm"))));
    }
  }
}

TEST(CustomKernel, TakesTheAxesOfAWindow) {
  cases::BitPoolCase pool(
      {.images = 2, .image = {7, 9}, .words = 3, .window = {.size = 3, .stride = 2}});
  cases::Probe probe;
  EXPECT_EQ(pool.check(Context().with_kernel(custom::own_bit_pool)), "");
  EXPECT_THAT(probe.ran(), testing::Each(testing::Not(testing::StartsWith("max_pool_bits"))));
}

TEST(CustomKernel, LeavesTheKernelsOfOtherGeneratorsAlone) {
  GemmSpec unpacked = spec(20);
  unpacked.weights = WeightForm::plain;
  cases::Probe probe;
  EXPECT_EQ(BinaryGemmCase(unpacked).check(custom_context()), "");
  EXPECT_THAT(probe.ran(), testing::Contains(testing::StartsWith("pack_weights/")));
}

TEST(CustomKernel, RefusesAnotherShape) {
  EXPECT_TRUE(refuses(product(spec(5, 199)), ErrorCode::kernel_failed,
                      {"fixed_product", "out has extent 199 along axis 1", "compiled for 200"}));
  EXPECT_TRUE(refuses(product(spec(5, 200, 999)), ErrorCode::kernel_failed,
                      {"depth is 999", "compiled for 1000"}));
}

TEST(CustomKernel, NamesTheKernelThatACallNeeds) {
  GemmSpec integers = spec(5);
  integers.output = GemmOutput::i32;
  EXPECT_TRUE(refuses(product(integers), ErrorCode::kernel_failed,
                      {"needs the kernel binary_gemm_i32", "compiled from binary_gemm_f32"}));
}

TEST(CustomKernel, FallsBackIfAskedTo) {
  const auto uses_built_in = [](int64_t columns, GemmOutput output) {
    BinaryGemmCase gemm({.m = 5, .n = columns, .depth = 100, .output = output});
    cases::Probe probe;
    EXPECT_EQ(gemm.check(Context().with_kernel(custom::lenient_product)), "");
    return testing::Value(probe.ran(), testing::Contains(testing::StartsWith("binary_gemm")));
  };
  EXPECT_FALSE(uses_built_in(200, GemmOutput::i32));
  EXPECT_TRUE(uses_built_in(199, GemmOutput::i32));
  EXPECT_TRUE(uses_built_in(200, GemmOutput::f32));
}

TEST(CustomKernel, RefusesACpuThatCannotRunIt) {
  EXPECT_TRUE(refuses([] { static_cast<void>(Context().with_kernel(custom::foreign_unpack)); },
                      ErrorCode::unsupported,
                      {"foreign_unpack", "fma4", "cannot run", "is missing"}));
}

}  // namespace
}  // namespace sylvite::test
