#include "kernels/binary_gemm.h"

#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <vector>

#include "tests/cases/binary_gemm/case.h"
#include "tests/support/support.h"

namespace sylvite::test {
namespace {

using cases::BinaryGemmCase;
using cases::GemmBits;
using cases::GemmOutput;
using cases::GuardedArray;
using cases::Placement;
using cases::WeightForm;
using runtime::ShapeClass;
using testing::ElementsAre;

class BinaryGemm : public OnEveryPath {
 protected:
  /// Checks a shape with every output, taking the other choices at random.
  void check_shape(int64_t m, int64_t n, int64_t depth) {
    for (const GemmOutput output : cases::all_gemm_outputs) {
      EXPECT_TRUE(passes(BinaryGemmCase(cases::random_gemm_spec(m, n, depth, output, random_()))));
    }
  }

  cases::Random random_{1};
};

// The panel kernels have all these classes, and the row kernels the last two.
INSTANTIATE_TEST_SUITE_P(, BinaryGemm,
                         testing::ValuesIn(paths({ShapeClass::general, ShapeClass::streaming,
                                                  ShapeClass::plain, ShapeClass::few_rows,
                                                  ShapeClass::few_columns})),
                         testing::PrintToStringParamName());

TEST_P(BinaryGemm, MatchesAroundEveryRowEdge) {
  for (const int64_t m : {1, 2, 3, 4, 5, 7, 8, 9, 31, 32, 33, 63, 64, 65, 127, 128, 129, 257}) {
    check_shape(m, 3, 300);
    check_shape(m, 13, 40);
    check_shape(m, 33, 70);
  }
}

TEST_P(BinaryGemm, MatchesAroundEveryColumnEdge) {
  for (const int64_t n : {1,  2,  3,  4,  5,  7,  8,  9,   15,  16,  17,  31,  32,
                          33, 63, 64, 65, 95, 96, 97, 127, 128, 129, 255, 256, 257}) {
    check_shape(1, n, 290);
    check_shape(5, n, 260);
  }
  check_shape(2, 1025, 256);
}

TEST_P(BinaryGemm, MatchesAroundEveryWordEdgeWhateverThePaddingBits) {
  for (int64_t words = 1; words <= 34; ++words) {
    for (const int64_t depth : {32 * words, 32 * words - random_.between(1, 31)}) {
      check_shape(2, 3, depth);
      check_shape(3, 10, depth);
    }
  }
  for (int64_t depth = 1; depth <= 33; ++depth) {
    check_shape(3, 9, depth);
    check_shape(1, 2, 256 + depth);
  }
}

TEST_P(BinaryGemm, MatchesOnRandomShapes) {
  for (int i = 0; i < 12; ++i) {
    const int64_t m = random_.between(1, 40);
    const int64_t n = random_.between(1, 150);
    check_shape(m, n, random_.between(1, 1300));
  }
}

TEST_P(BinaryGemm, PrefetchesALargeNumberOfShortPanels) {
  EXPECT_TRUE(passes(
      BinaryGemmCase({.m = 1, .n = (1 << 20) + 3, .depth = 20, .placement = Placement::at_end})));
}

TEST_P(BinaryGemm, CountersDoNotOverflow) {
  // Byte counters are full after 31 steps of 1, 4 or 8 words, and 16-bit ones after 2047 words.
  for (const int64_t words : {15, 31, 62, 124, 248, 2047, 4094}) {
    for (const int64_t depth : {32 * words, 32 * words + 1, 32 * (words + 9)}) {
      for (const int64_t n : {2, 9}) {
        const GemmBits bits = depth % 2 == 0 ? GemmBits::opposite : GemmBits::random;
        EXPECT_TRUE(passes(BinaryGemmCase(
            {.m = 3, .n = n, .depth = depth, .bits = bits, .placement = Placement::at_end})));
      }
    }
  }
}

TEST_P(BinaryGemm, TakesEveryCombinationOfFloatOptions) {
  for (int options = 0; options < 16; ++options) {
    for (const int64_t n : {5, 70}) {
      EXPECT_TRUE(passes(BinaryGemmCase({.m = 5,
                                         .n = n,
                                         .depth = 256,
                                         .output = GemmOutput::f32,
                                         .row_scale = (options & 1) != 0,
                                         .column_scale = (options & 2) != 0,
                                         .bias = (options & 4) != 0,
                                         .accumulate = (options & 8) != 0,
                                         .placement = Placement::padded})));
    }
  }
}

TEST_P(BinaryGemm, KeepsTheSignOfZeroWhenThereIsNoBias) {
  const std::array<uint32_t, 1> a = {0b01}, b = {0b11};
  const std::array scale = {-2.0F};
  float out = 1;
  binary_gemm({a.data(), {1, 1}}, Words(b.data(), {1, 1}), 2, View<float, 2>(&out, {1, 1}),
              {.row_scale = scale}, context());
  EXPECT_EQ(std::bit_cast<uint32_t>(out), 0x8000'0000);
}

TEST_P(BinaryGemm, Q88RoundsTheProductToEvenAndSaturates) {
  const auto products = [&](int64_t dot, const std::vector<float>& scales) {
    const int64_t depth = std::abs(dot);
    const std::vector<uint32_t> a(packed_words(depth), 0), b(a.size(), dot < 0 ? UINT32_MAX : 0);
    std::vector<int16_t> out(scales.size());
    binary_gemm_q8_8({a.data(), {std::ssize(scales), std::ssize(a)}, {0, 1}},
                     Words(b.data(), {std::ssize(b), 1}), depth, scales,
                     {out.data(), {std::ssize(out), 1}}, context());
    return out;
  };
  constexpr int16_t top = INT16_MAX, bottom = INT16_MIN;
  constexpr float most = std::numeric_limits<float>::max(), half = 0.5F / 256;
  EXPECT_THAT(products(1024, {0.003F, 0.007F, -0.003F}), ElementsAre(786, 1835, -786));
  EXPECT_THAT(products(1, {half, 3 * half, 5 * half, -half, -3 * half, -5 * half}),
              ElementsAre(0, 2, 2, 0, -2, -2));
  EXPECT_THAT(products(-1, {65'533 * half, 65'535 * half, -65'533 * half, -65'535 * half, 200}),
              ElementsAre(-32'766, bottom, 32'766, top, bottom));
  // The exact product is just above a half, but as a float it is a tie.
  EXPECT_THAT(products(3, {half / 3}), ElementsAre(0));
  EXPECT_THAT(products(-(1 << 17), {1e-4F, 1e-40F, 1, most, -most}),
              ElementsAre(-3355, 0, bottom, bottom, top));
  EXPECT_THAT(products(0, {most, -most}), ElementsAre(0, 0));
}

TEST_P(BinaryGemm, EmptyOperandsAreValid) {
  for (const auto& [m, n, depth] :
       {std::array{0, 5, 40}, {5, 0, 400}, {0, 0, 0}, {3, 70, 0}, {70, 3, 0}}) {
    check_shape(m, n, depth);
  }
  EXPECT_NO_THROW(binary_gemm({nullptr, {0, 2}}, Words(nullptr, {2, 0}), 64,
                              View<int32_t, 2>(nullptr, {0, 0}), context()));
}

class BinaryGemmRoutes : public OnEveryPath {};
INSTANTIATE_TEST_SUITE_P(, BinaryGemmRoutes, testing::ValuesIn(paths()),
                         testing::PrintToStringParamName());

TEST_P(BinaryGemmRoutes, AllMatchWithEveryFormOfWeights) {
  cases::Random random(4);
  for (const auto& [m, n, depth] :
       {std::array{1, 1, 1}, {9, 3, 300}, {2, 131, 257}, {1, 64, 64}, {5, 77, 33}, {3, 70, 0}}) {
    for (const WeightForm weights : cases::all_weight_forms) {
      for (const GemmOutput output : cases::all_gemm_outputs) {
        cases::GemmSpec spec = cases::random_gemm_spec(m, n, depth, output, random());
        spec.weights = weights;
        EXPECT_TRUE(passes_on_every_route(BinaryGemmCase(spec), context()));
      }
    }
  }
}

TEST_P(BinaryGemmRoutes, MatchAtBothEndsOfEveryThreshold) {
  using namespace thresholds::binary_gemm;
  cases::Random random(5);
  for (runtime::Threshold* threshold : {&few_rows, &few_columns, &few_steps, &block_bytes}) {
    const auto usual = threshold->values;
    for (const int32_t value : {threshold->least, threshold->most}) {
      threshold->values.fill(value);
      for (const WeightForm weights : cases::all_weight_forms) {
        for (const auto& [m, n, depth] : {std::array{2, 11, 260}, {7, 140, 260}}) {
          cases::GemmSpec spec = cases::random_gemm_spec(m, n, depth, GemmOutput::f32, random());
          spec.weights = weights;
          EXPECT_TRUE(passes(BinaryGemmCase(spec))) << threshold->name << " is " << value;
        }
      }
    }
    threshold->values = usual;
  }
}

TEST(LargeBinaryGemm, TheFormulaMatchesInManyTilesOnSeveralThreads) {
  cases::Probe probe;
  probe.switch_off("binary_gemm/panels");
  BinaryGemmCase gemm(
      {.m = 130, .n = 140, .depth = 9001, .output = GemmOutput::f32, .bias = false});
  EXPECT_EQ(gemm.check(Context::cpu(3)), "");
  EXPECT_THAT(probe.taken(), testing::Contains("binary_gemm/generic"));
}

class BinaryGemmLarge : public OnEveryPath {};
INSTANTIATE_TEST_SUITE_P(, BinaryGemmLarge, testing::ValuesIn(paths()),
                         testing::PrintToStringParamName());

TEST_P(BinaryGemmLarge, IsExactAtTheGreatestDepth) {
  for (const int64_t n : {1, 9}) {
    EXPECT_TRUE(passes(BinaryGemmCase({.m = 3,
                                       .n = n,
                                       .depth = max_depth,
                                       .output = GemmOutput::f32,
                                       .bits = n == 1 ? GemmBits::equal : GemmBits::opposite})));
  }
}

TEST(LargeBinaryGemm, MatchesWhereDeepRowsAreTakenInPieces) {
  for (const auto& [m, n] : {std::array{66, 17}, {3, 131}}) {
    for (const GemmOutput output : cases::all_gemm_outputs) {
      BinaryGemmCase gemm({.m = m, .n = n, .depth = (1 << 19) + 5, .output = output});
      EXPECT_EQ(gemm.check(Context::cpu(2)), "");
    }
  }
}

TEST_P(BinaryGemmLarge, MatchesWhereManyShortRowsArePrefetched) {
  for (const GemmOutput output : cases::all_gemm_outputs) {
    for (const auto& [m, n] : {std::array{1, 4099}, {4099, 2}}) {
      EXPECT_TRUE(passes(BinaryGemmCase({.m = m,
                                         .n = n,
                                         .depth = 270,
                                         .weights = WeightForm::transposed,
                                         .output = output,
                                         .placement = Placement::at_end})));
    }
  }
}

TEST_P(BinaryGemmLarge, ReadsPlainWeightsInSeveralBlocks) {
  for (const GemmOutput output : cases::all_gemm_outputs) {
    for (const int threads : {1, 3}) {
      EXPECT_TRUE(passes(BinaryGemmCase({.m = 2,
                                         .n = 4200,
                                         .depth = 3001,
                                         .weights = WeightForm::plain,
                                         .output = output,
                                         .placement = Placement::at_end}),
                         threads));
    }
  }
}

TEST_P(BinaryGemmLarge, ThreadsAndBlocksOfUnpackedWeightsChangeNothing) {
  for (const WeightForm weights : cases::all_weight_forms) {
    for (const auto& [m, n] : {std::array{301, 333}, {3, 14'001}, {1, 30'001}, {20'001, 5}}) {
      EXPECT_TRUE(passes(BinaryGemmCase({.m = m,
                                         .n = n,
                                         .depth = 1000,
                                         .weights = weights,
                                         .output = GemmOutput::f32,
                                         .accumulate = true,
                                         .placement = Placement::padded}),
                         /*threads=*/3));
    }
  }
}

class BinaryGemmErrors : public testing::Test {
 protected:
  ~BinaryGemmErrors() override { EXPECT_TRUE(out_array_.untouched()); }

  std::vector<uint32_t> words_ = std::vector<uint32_t>(100);
  Words a_{words_.data(), {3, 2}}, b_{words_.data(), {2, 5}};
  GuardedArray out_array_{type_of<int32_t>, {3, 5}, Placement::at_end};
  View<int32_t, 2> out_ = out_array_.view<int32_t, 2>();
};

TEST_F(BinaryGemmErrors, ShapesMustFit) {
  EXPECT_TRUE(refuses([&] { binary_gemm(a_, b_, 65, out_); }, ErrorCode::bad_shape,
                      {"binary_gemm: b has shape [2, 5]", "depth of 65 needs 3"}));
  EXPECT_TRUE(refuses([&] { binary_gemm(a_, transposed(b_), 64, out_); }, ErrorCode::bad_shape,
                      {"b has shape [2, 5]", "transposed"}));
  EXPECT_TRUE(refuses([&] { binary_gemm(a_.slice(1, 0, 1), b_, 64, out_); }, ErrorCode::bad_shape,
                      {"a has shape [3, 1]", "needs 2 words"}));
  EXPECT_TRUE(refuses([&] { binary_gemm(a_, b_, 64, out_.slice(1, 0, 4)); }, ErrorCode::bad_shape,
                      {"out has shape [3, 4]", "[3, 5]"}));
  EXPECT_TRUE(refuses([&] { binary_gemm(a_, PackedWeights(b_, 63), 64, out_); },
                      ErrorCode::bad_shape, {"depth is 64", "packed for a depth of 63"}));
}

TEST_F(BinaryGemmErrors, SizesMustBeWithinTheLimits) {
  EXPECT_TRUE(
      refuses([&] { binary_gemm(a_, b_, -1, out_); }, ErrorCode::bad_value, {"depth is -1"}));
  EXPECT_TRUE(refuses([&] { binary_gemm(a_, b_, max_depth + 1, out_); }, ErrorCode::too_large,
                      {"depth is 16777217", "16777216"}));
  EXPECT_TRUE(refuses([&] { binary_gemm({a_.data(), {3, 2}, {600'000'000, 1}}, b_, 64, out_); },
                      ErrorCode::too_large, {"a has a row stride of 600000000"}));
  EXPECT_TRUE(refuses(
      [&] {
        binary_gemm_shape({a_.data(), {max_extent, 2}, {0, 1}},
                          transposed({b_.data(), {max_extent, 2}, {0, 1}}), 64);
      },
      ErrorCode::too_large, {"the product has shape"}));
}

TEST_F(BinaryGemmErrors, ScalesMustFit) {
  const std::vector<float> four(4), with_nan = {1, 2, NAN}, infinite = {1, -INFINITY, 3};
  const View<float, 2> floats = out_array_.view<float, 2>();
  EXPECT_TRUE(refuses([&] { binary_gemm(a_, b_, 64, floats, {.row_scale = four}); },
                      ErrorCode::bad_shape, {"row_scale has shape [4]", "[3]"}));
  EXPECT_TRUE(refuses([&] { binary_gemm(a_, b_, 64, floats, {.column_scale = four}); },
                      ErrorCode::bad_shape, {"column_scale has shape [4]", "[5]"}));
  EXPECT_TRUE(refuses([&] { binary_gemm(a_, b_, 64, floats, {.bias = {{floats.data(), {5}}}}); },
                      ErrorCode::overlap, {"bias"}));
  EXPECT_TRUE(
      refuses([&] { binary_gemm_q8_8(a_, b_, 64, with_nan, out_array_.view<int16_t, 2>()); },
              ErrorCode::bad_value, {"row_scale[2] is NaN"}));
  EXPECT_TRUE(
      refuses([&] { binary_gemm_q8_8(a_, b_, 64, infinite, out_array_.view<int16_t, 2>()); },
              ErrorCode::bad_value, {"row_scale[1] is infinite"}));
}

TEST_F(BinaryGemmErrors, EveryOperandHasItsMemoryChecked) {
  const uint32_t* inside = out_array_.view<uint32_t, 2>().data() + 1;
  EXPECT_TRUE(refuses([&] { binary_gemm({inside, {3, 2}}, b_, 64, out_); }, ErrorCode::overlap,
                      {"memory with a"}));
  EXPECT_TRUE(refuses([&] { binary_gemm(a_, Words(inside, {2, 5}), 64, out_); }, ErrorCode::overlap,
                      {"memory with b"}));
  EXPECT_TRUE(refuses([&] { binary_gemm(a_, b_, 64, View<int32_t, 2>(nullptr, {3, 5})); },
                      ErrorCode::bad_layout, {"out has null data"}));
}

}  // namespace
}  // namespace sylvite::test
