#include <array>
#include <limits>
#include <vector>

#include "runtime/cuda.h"
#include "schedules/binary_gemm/plan/gpu.h"
#include "tests/cases/binary_gemm/case.h"
#include "tests/cuda/gpu_support.h"

namespace sylvite::test {
namespace {

using cases::BinaryGemmCase;
using cases::GemmBits;
using cases::GemmOutput;
using cases::GuardedArray;
using cases::Placement;
using cases::WeightForm;

/// The parameter allows tensor cores. Without them Halide's kernels serve every shape.
// NOLINTNEXTLINE(misc-multiple-inheritance): how GoogleTest gives a fixture parameters.
class BinaryGemmGpu : public OnGpu, public testing::WithParamInterface<bool> {
 protected:
  void SetUp() override {
    OnGpu::SetUp();
    if (!IsSkipped() && GetParam() && !has_tensor_cores(runtime::cuda::open_device(0))) {
      GTEST_SKIP() << "there are no tensor cores";
    }
  }

  void check_shape(int64_t m, int64_t n, int64_t depth) {
    for (const GemmOutput output : cases::all_gemm_outputs) {
      EXPECT_TRUE(passes(BinaryGemmCase(cases::random_gemm_spec(m, n, depth, output, random_()))));
    }
  }

  cases::Random random_{1};
  cases::Probe probe_{GetParam() ? runtime::ShapeClass::tensor_cores
                                 : runtime::ShapeClass::general};
};

INSTANTIATE_TEST_SUITE_P(, BinaryGemmGpu, testing::Bool(),
                         [](const auto& p) { return p.param ? "tensor_cores" : "halide"; });

TEST_P(BinaryGemmGpu, RunsTheKernelsThatItShould) {
  check_shape(100, 100, 1000);
  for (const std::string output : {"i32", "f32", "q8_8"}) {
    EXPECT_THAT(probe_.ran(),
                testing::Contains("binary_gemm_gpu_" + output +
                                  (GetParam() ? "/tensor_cores/cuda" : "/general/cuda")));
  }
}

TEST_P(BinaryGemmGpu, MatchesAroundEveryEdgeOfATile) {
  for (const int64_t size : {1, 2, 3, 4, 5, 15, 16, 17, 31, 33, 63, 64, 65, 127, 128, 129, 257}) {
    check_shape(size, 1, 300);
    check_shape(2, size, 290);
    check_shape(size, 36, 70);
    check_shape(5, size, 512);
  }
}

TEST_P(BinaryGemmGpu, MatchesAroundEveryWordEdgeWhateverThePaddingBits) {
  for (const int64_t words :
       {1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 48, 49, 64, 65, 97}) {
    for (const int64_t depth : {32 * words, 32 * words - random_.between(1, 31)}) {
      check_shape(2, 3, depth);
      check_shape(3, 2, depth);
      check_shape(19, 20, depth);
    }
  }
}

TEST_P(BinaryGemmGpu, MatchesOnRandomShapes) {
  for (int i = 0; i < 12; ++i) {
    const int64_t m = random_.between(1, 150);
    const int64_t n = random_.between(1, 150);
    check_shape(m, n, random_.between(1, 2000));
  }
}

TEST_P(BinaryGemmGpu, EveryRouteMatches) {
  for (const auto& [m, n, depth] :
       {std::array{1, 1, 1}, {2, 67, 290}, {41, 1, 256}, {19, 35, 70}, {3, 70, 0}}) {
    for (const WeightForm weights : cases::all_weight_forms) {
      for (const GemmOutput output : cases::all_gemm_outputs) {
        cases::GemmSpec spec = cases::random_gemm_spec(m, n, depth, output, random_());
        spec.weights = weights;
        EXPECT_TRUE(passes_on_every_route(BinaryGemmCase(spec), context()));
      }
    }
  }
}

TEST_P(BinaryGemmGpu, EmptyOperandsAreValid) {
  for (const auto& [m, n, depth] :
       {std::array{0, 5, 40}, {5, 0, 400}, {0, 0, 0}, {3, 70, 0}, {1, 1, 0}}) {
    check_shape(m, n, depth);
  }
}

/// The CPU's results for these scales are tested against known values.
TEST_P(BinaryGemmGpu, UnusualScalesGiveTheBitsThatTheCpuDoes) {
  using Limits = std::numeric_limits<float>;
  const std::vector<float> scales = {
      0.0F, -0.0F, Limits::denorm_min(), -Limits::min(), 0.0039F,    -0.00391F,   200,
      -200, 1e30F, Limits::max(),        -Limits::max(), 0.5F / 256, -1.5F / 256, 0.5F / 256 / 3};
  const int64_t m = std::ssize(scales), n = 3;
  GuardedArray a(type_of<uint32_t>, {m, 1}, Placement::at_end);
  GuardedArray b(type_of<uint32_t>, {1, n}, Placement::at_end);
  GuardedArray scale(type_of<float>, {m}, Placement::at_end);
  a.fill<uint32_t>([] { return 0; });
  b.fill<uint32_t>([word = 0U]() mutable { return word = word * 4 + 1; });
  scale.fill<float>([&, i = 0]() mutable { return scales[i++]; });
  const auto results = [&](const Context& on) {
    GuardedArray floats(type_of<float>, {m, n}, Placement::at_end);
    GuardedArray fixed(type_of<int16_t>, {m, n}, Placement::at_end);
    const Words left = a.view<const uint32_t, 2>(on), right = b.view<const uint32_t, 2>(on);
    binary_gemm(left, right, 5, floats.view<float, 2>(on), {.row_scale = scale.view<float, 1>(on)},
                on);
    binary_gemm_q8_8(left, right, 5, scale.view<float, 1>(on), fixed.view<int16_t, 2>(on), on);
    floats.fetch();
    fixed.fetch();
    return std::pair(std::vector(&floats.at<uint32_t>({0, 0}), &floats.at<uint32_t>({m, 0})),
                     std::vector(&fixed.at<int16_t>({0, 0}), &fixed.at<int16_t>({m, 0})));
  };
  EXPECT_EQ(results(context()), results({}));
}

TEST_P(BinaryGemmGpu, AScaleThatIsNotFiniteFillsItsRowWithTheLowestCode) {
  const std::vector<float> scales = {NAN, 1, INFINITY, -INFINITY, -NAN};
  constexpr int64_t m = 5, words = 8;
  for (const int64_t n : {2, 3}) {  // For the thin kernel and the tiled one.
    GuardedArray a(type_of<uint32_t>, {m, words}, Placement::at_end);
    GuardedArray b(type_of<uint32_t>, {n, words}, Placement::at_end);
    GuardedArray scale(type_of<float>, {m}, Placement::at_end);
    GuardedArray out(type_of<int16_t>, {m, n}, Placement::at_end);
    // The dot products are 0, 16 and -16.
    constexpr std::array<uint32_t, 3> columns = {0xFFFF, 0x7FFF, 0x1'FFFF};
    a.fill<uint32_t>([] { return 0; });
    b.fill<uint32_t>([&, i = 0]() mutable { return columns.at(i++ / words); });
    scale.fill<float>([&, i = 0]() mutable { return scales[i++]; });
    binary_gemm_q8_8(a.view<const uint32_t, 2>(context()),
                     transposed(b.view<const uint32_t, 2>(context())), 32 * words,
                     scale.view<float, 1>(context()), out.view<int16_t, 2>(context()), context());
    out.fetch();
    for (int64_t i = 0; i < m * n; ++i) {
      const int finite = std::array{0, 4096, -4096}.at(i % n);
      EXPECT_EQ(out.at<int16_t>({i / n, i % n}), i / n == 1 ? finite : INT16_MIN) << i;
    }
  }
}

TEST_P(BinaryGemmGpu, LargeProductsMatch) {
  for (const auto& [m, n, depth] : {std::array{2048, 2048, 4096},
                                    {2100, 2301, 999},
                                    {5000, 900, 130},
                                    {2000, 2004, 700},
                                    {70, 70'001, 256},
                                    {1, 100'003, 1024},
                                    {100'003, 2, 1000}}) {
    check_shape(m, n, depth);
  }
  for (const int64_t n : {1, 9}) {
    EXPECT_TRUE(passes(BinaryGemmCase({.m = 3,
                                       .n = n,
                                       .depth = max_depth,
                                       .bits = n == 1 ? GemmBits::equal : GemmBits::opposite})));
  }
}

class PackedWeightsGpu : public OnGpu {};

TEST_F(PackedWeightsGpu, ComeBackTransposedWithZeroSpareBits) {
  const int64_t words = 9, columns = 131;
  GuardedArray b(type_of<uint32_t>, {words, columns}, Placement::reversed);
  GuardedArray out(type_of<uint32_t>, {columns, words}, Placement::padded);
  b.fill<uint32_t>([random = cases::Random(3)]() mutable { return random(); });
  const PackedWeights packed(b.view<uint32_t, 2>(context()), 32 * words - 5, context());
  EXPECT_EQ(packed.memory(), Memory::cuda);
  packed.copy_transposed(out.view<uint32_t, 2>(context()), context());
  out.fetch();
  for (int64_t n = 0; n < columns; ++n) {
    for (int64_t word = 0; word < words; ++word) {
      ASSERT_EQ(out.at<uint32_t>({n, word}),
                b.at<uint32_t>({word, n}) & (word == words - 1 ? UINT32_MAX >> 5 : UINT32_MAX));
    }
  }
  EXPECT_TRUE(out.gaps_untouched());
}

class BinaryGemmLaunches : public Launches {};

TEST_F(BinaryGemmLaunches, ExtremeShapesStayWithinTheLimits) {
  for (const int device : {0, 1}) {
    for (const auto& [m, n, depth] : {std::array<int64_t, 3>{max_extent, 1, 256},
                                      {1, max_extent, 256},
                                      {max_extent, 3, 1},
                                      {3, max_extent, 1},
                                      {200'000, 200'000, 64},
                                      {1000, 1000, max_depth}}) {
      const auto a = unbacked<uint32_t, 2>({m, packed_words(depth)}, device);
      const PackedWeights b(unbacked<uint32_t, 2>({packed_words(depth), n}, device), depth,
                            context(device));
      driver().launches.clear();
      binary_gemm(a, b, depth, unbacked<int32_t, 2>({m, n}, device), context(device));
      EXPECT_EQ(driver().launches.size(), 1);
      binary_gemm(a, b, depth, unbacked<float, 2>({m, n}, device), {}, context(device));
    }
  }
}

}  // namespace
}  // namespace sylvite::test
