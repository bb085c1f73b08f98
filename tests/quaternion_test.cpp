#include "kernels/quaternion.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <utility>
#include <vector>

#include "tests/cases/quaternion/case.h"
#include "tests/support/support.h"

namespace sylvite::test {
namespace {

using cases::all_quaternion_operators;
using cases::QuaternionCase;
using cases::QuaternionData;
using cases::QuaternionSpec;
using runtime::ShapeClass;
using Op = cases::QuaternionOperator;

constexpr std::array precisions = {Precision::float64, Precision::float32};

std::vector<float> result_of(QuaternionCase& layer, const Context& context) {
  layer.output().reset();
  layer.run(context);
  const MutableQuaternions out = layer.output().view<float, 5>();
  return {out.data(), out.data() + out.extent(0) * out.stride(0)};
}

class OnEveryForm : public OnEveryPath {
 protected:
  /// One of each kind of loop, in both precisions, on the routes that the plan prefers.
  static void check(QuaternionSpec spec) {
    for (const Precision precision : precisions) {
      for (const Op op : {Op::conv, Op::conv_input_grad, Op::weight_grad}) {
        spec.options.precision = precision;
        spec.op = op;
        EXPECT_TRUE(passes(QuaternionCase(spec)));
      }
    }
  }

  /// The same, but on every route, and with the precisions in turn.
  static void check_routes(QuaternionSpec spec) {
    for (const Op op : {Op::conv, Op::conv_input_grad, Op::weight_grad}) {
      spec.options.precision = precisions.at((spec.width + static_cast<int>(op)) % 2);
      spec.op = op;
      EXPECT_TRUE(passes_on_every_route(QuaternionCase(spec), context()));
    }
  }
};

class QuaternionTiles : public OnEveryForm {};
INSTANTIATE_TEST_SUITE_P(, QuaternionTiles,
                         testing::ValuesIn(paths({ShapeClass::general, ShapeClass::few_columns,
                                                  ShapeClass::one_column})),
                         testing::PrintToStringParamName());

TEST_P(QuaternionTiles, MatchAroundEveryEdge) {
  // Without padding these are read in place, and with it they are lifted.
  for (const Padding padding : {Padding{0}, Padding{0, 1, 0, 0}}) {
    for (int64_t size = 1; size <= 10; ++size) {
      check({1, 1, size, 11 - size, size, 1, {.padding = padding}});
      check({1, 1, 19 - size, size + 8, 1 + size % 3, 1, {.padding = padding}});
    }
  }
  // Doubles take another kernel for long sums.
  for (int64_t size = 1; size <= 10; ++size) {
    EXPECT_TRUE(passes(
        QuaternionCase({1, 1, size, 49, 11 - size, 1, {.padding = {0, 1, 0, 0}}, Op::conv})));
  }
}

class Quaternion : public OnEveryForm {
 protected:
  /// Any 96 in a row take each operator, side, precision and placement together once.
  static void check_variation(QuaternionSpec spec, uint64_t index, bool on_every_route) {
    spec.op = all_quaternion_operators.at(index % 6);
    spec.options.weight_side = index / 6 % 2 == 0 ? WeightSide::right : WeightSide::left;
    spec.options.precision = precisions.at(index / 12 % 2);
    spec.placement = cases::all_placements.at(index / 24 % 4);
    EXPECT_TRUE(on_every_route ? passes_on_every_route(QuaternionCase(spec), context())
                               : passes(QuaternionCase(spec)));
  }
};
INSTANTIATE_TEST_SUITE_P(, Quaternion, testing::ValuesIn(paths()),
                         testing::PrintToStringParamName());

TEST_P(Quaternion, EveryOperatorMatchesOnRandomLayers) {
  cases::Random random(6);
  for (uint64_t seed = 0; seed < 96; ++seed) {
    check_variation(cases::random_quaternion_layer(random, 7, 3), seed, /*on_every_route=*/true);
  }
}

TEST_P(Quaternion, MatchesWithDilationGroupsAndPaddingModes) {
  for (const QuaternionSpec& spec : cases::random_general_quaternion_layers(192)) {
    EXPECT_TRUE(passes_on_every_route(QuaternionCase(spec), context()));
  }
}

TEST_P(Quaternion, EveryOperatorMatchesOnPointwiseLayers) {
  cases::Random random(11);
  for (uint64_t seed = 0; seed < 96; ++seed) {
    QuaternionSpec spec = cases::random_quaternion_layer(random, 5, 5);
    spec.kernel = 1;
    spec.options.padding = 0;
    spec.in_channels += seed % 5 == 0 ? 32 : 0;
    spec.out_channels += seed % 7 == 0 ? 32 : 0;
    check_variation(spec, seed, /*on_every_route=*/seed % 11 == 1);
  }
}

TEST_P(Quaternion, CutsChannelsIntoBlocks) {
  check({.height = 3, .width = 2, .in_channels = 67, .out_channels = 35});
  check({.height = 4, .width = 5, .in_channels = 29, .out_channels = 2, .kernel = 4});
}

TEST_P(Quaternion, SkipsPixelsBetweenWindowsAndReadsOnlyPadding) {
  check_routes({1, 9, 11, 2, 2, {1, 2}, {.stride = {4, 5}, .padding = {1, 3, 0, 2}}});
  check_routes({2, 1, 1, 1, 2, 2, {.stride = 7, .padding = 5}});
  check_routes({1, 2, 2, 1, 1, 1, {.stride = 900'000'000, .padding = 900'000'000}});
}

TEST_P(Quaternion, TransposesImagesSmallerThanTheKernel) {
  for (const QuaternionSpec& spec : cases::small_transposed_images()) {
    EXPECT_TRUE(passes_on_every_route(QuaternionCase(spec), context()));
  }
}

TEST_P(Quaternion, TransposesNonFiniteValuesOnlyOntoThePixelsThatTheyReach) {
  for (const QuaternionSpec& spec : cases::transposed_infinities()) {
    EXPECT_TRUE(passes_on_every_route(QuaternionCase(spec), context()));
  }
}

TEST_P(Quaternion, LeavesOutTapsThatNeverMeetTheImage) {
  check({2, 1, 9, 2, 3, 5, {.padding = 2}});
  check({2, 9, 2, 3, 2, {3, 7}, {.stride = {2, 3}, .padding = {1, 4}}});
  check({3, 2, 7, 2, 3, 4, {.stride = 2, .padding = 1}});
}

TEST_P(Quaternion, MultipliesThePaddingByAWeightThatIsNotFinite) {
  // Rows of the window above the image: at every position, and then only at the first row of them.
  for (const auto& [height, is_generic] : {std::pair(1, false), {2, false}, {1, true}}) {
    cases::Probe probe;
    if (is_generic) {
      probe.switch_off("quaternion/lifted");
    }
    constexpr int64_t width = 40, channels = 12;
    const std::vector<float> x(int64_t{height} * width * channels * 4, 1);
    std::vector<float> w(9 * channels * channels * 4, 1), y(x.size());
    const Quaternions::Extents image = {1, height, width, channels, 4};
    const MutableQuaternions weights(w.data(), {3, 3, channels, channels, 4});
    weights(0, 1, 5, 7, 2) = INFINITY;
    quaternion_conv2d({x.data(), image}, weights, {y.data(), image}, {.padding = 1}, context());
    for (int64_t index = 0; index < std::ssize(y); ++index) {
      ASSERT_EQ(std::isfinite(y[index]), index / 4 % channels != 5) << index;
    }
  }
}

TEST_P(Quaternion, CutsABatchOfSmallImagesIntoZones) {
  const cases::Probe probe;
  EXPECT_TRUE(passes_on_every_route(QuaternionCase({16, 2, 2, 12, 12, 3, {.padding = 1}, Op::conv}),
                                    context()));
  EXPECT_TRUE(probe.taken().contains("quaternion/zones"));
}

TEST_P(Quaternion, PrefetchingChangesNoBit) {
  auto& limits = thresholds::quaternion::prefetch_above_kib.values;
  for (QuaternionSpec spec : {QuaternionSpec{1, 40, 48, 4, 2, {1, 2}}, {1, 15, 20, 35, 2}}) {
    for (const auto& [op, precision] : {std::pair(Op::conv, Precision::float32),
                                        {Op::conv, Precision::float64},
                                        {Op::weight_grad, Precision::float32},
                                        {Op::weight_grad, Precision::float64}}) {
      spec.op = op;
      spec.options.precision = precision;
      QuaternionCase layer(spec);
      const std::vector<float> plain = result_of(layer, context());
      const cases::Probe probe;
      const auto usual = std::exchange(limits, {});
      EXPECT_TRUE(result_of(layer, context()) == plain) << to_string(spec);
      limits = usual;
      EXPECT_TRUE(probe.taken().contains("quaternion/prefetched"));
    }
  }
}

TEST_P(Quaternion, SumsOfNothingAreZero) {
  check({0, 3, 3, 2, 2, 2});
  check({1, 3, 3, 0, 2, 2});
  check({1, 3, 3, 2, 0, 2});
  check({1, 0, 3, 2, 2, 2, {.padding = 1}});
}

class QuaternionLarge : public OnEveryForm {};
INSTANTIATE_TEST_SUITE_P(, QuaternionLarge, testing::ValuesIn(paths()),
                         testing::PrintToStringParamName());

TEST_P(QuaternionLarge, DoubleSumsMeetTensorShadersToleranceOnItsGrid) {
  for (QuaternionSpec spec : cases::tensorshader_grid()) {
    for (const Op op : {Op::weight_grad, Op::transposed_weight_grad}) {
      spec.op = op;
      ASSERT_TRUE(passes(QuaternionCase(spec)));
    }
  }
}

TEST_P(QuaternionLarge, MatchesAcrossTilesOfPixels) {
  check({1, 70, 90, 3, 5, 3, {.padding = 1}});
  check({1, 131, 67, 8, 8, 3, {.stride = 2}});
  check({37, 7, 7, 9, 6, 3, {.padding = 1}});
  check({1, 1, 9001, 2, 3, {1, 9}, {.stride = {1, 2}, .padding = {0, 4}}});
  check({1, 5003, 1, 2, 3, {5, 1}, {.padding = {2, 0}}});
  check({2, 60, 70, 4, 4, 2, {.stride = 3, .padding = 40}});
  check({1, 20, 23, 45, 37, 3, {.padding = 1}});
}

TEST_P(QuaternionLarge, MatchesAcrossBlocksOfPointwiseLayers) {
  for (const cases::Placement placement : cases::all_placements) {
    for (QuaternionSpec spec : {QuaternionSpec{3, 41, 43, 2, 3}, QuaternionSpec{2, 9, 23, 261, 5},
                                QuaternionSpec{5, 19, 17, 3, 131, 1, {.stride = 2}},
                                QuaternionSpec{2, 5, 401, 35, 2, 1, {.stride = 2}}}) {
      spec.placement = placement;
      check(spec);
    }
  }
}

TEST_P(QuaternionLarge, MatchesOnArraysThatArePrefetched) {
  check({1, 250, 260, 7, 6, 3, {.stride = 2, .padding = 1}});
}

TEST_P(QuaternionLarge, MatchesOnPointwiseLayersOfSeveralBlocks) {
  check({1, 9, 11, 64, 64, 1});
  check({1, 13, 11, 67, 130, 1});
}

TEST_P(QuaternionLarge, MatchesInZonesAroundThePadding) {
  check({1, 2, 101, 22, 14, 5, {.padding = 2}});
  check({1, 101, 2, 22, 14, 5, {.padding = 2}});
  check({32, 4, 5, 9, 17, 3, {.padding = 1}});
  check({16, 5, 6, 9, 17, {5, 4}, {.stride = {2, 3}, .padding = {3, 2, 2, 3}}});
  check({8, 6, 5, 9, 17, {2, 3}, {.stride = {3, 2}, .padding = {7, 9, 10, 6}}});
}

TEST_P(QuaternionLarge, TransposesBatchesOfSmallImagesInZones) {
  for (const Op op : {Op::conv_input_grad, Op::transposed}) {
    EXPECT_TRUE(passes(QuaternionCase({64, 6, 7, 33, 8, 4, {.stride = {2, 1}}, op})));
  }
}

TEST_P(QuaternionLarge, TransposesThinImagesInZonesAlongOneAxis) {
  for (QuaternionSpec spec : {QuaternionSpec{1, 2, 19, 55, 6, 4, {.padding = 1}},
                              QuaternionSpec{1, 19, 2, 55, 6, 4, {.padding = 1}}}) {
    spec.op = Op::conv_input_grad;
    EXPECT_TRUE(passes(QuaternionCase(spec)));
    spec.data = QuaternionData::one_infinity;
    for (spec.seed = 0; spec.seed < 16; ++spec.seed) {
      EXPECT_TRUE(passes(QuaternionCase(spec)));
    }
  }
}

TEST_P(QuaternionLarge, MatchesWithLargeWindows) {
  check({1, 40, 40, 2, 5, 33, {.padding = 1}});
  check({1, 48, 64, 1, 9, 16, {.stride = 16}});
  check({2, 70, 105, 1, 2, 35, {.stride = 35}});
  check({1, 37, 70, 2, 1, 37, {.stride = 33}});
}

TEST_P(QuaternionLarge, SingleSumsKeepTheirBoundOverAMillionPixels) {
  for (const int64_t padding : {0, 1}) {
    EXPECT_TRUE(
        passes(QuaternionCase({.height = 1000,
                               .width = 1000,
                               .options = {.padding = padding, .precision = Precision::float32},
                               .data = QuaternionData::ramps})));
  }
}

TEST_P(QuaternionLarge, ThreadsChangeNoBit) {
  for (QuaternionSpec spec :
       {QuaternionSpec{3, 90, 80, 4, 5, 3, {.stride = 2, .padding = 1}},
        QuaternionSpec{2, 12, 12, 70, 70, 3}, QuaternionSpec{3, 40, 50, 70, 3},
        QuaternionSpec{1, 12, 12, 16, 16, 3, {.padding = 1}},
        QuaternionSpec{32, 4, 5, 9, 17, 3, {.padding = 1}},
        QuaternionSpec{2, 5, 401, 35, 2, 1, {.stride = 2}},
        QuaternionSpec{5, 7, 14, 6, 109, 3, {.stride = 2, .padding = 1}}}) {
    spec.options.precision = Precision::float32;
    for (const Op op : {Op::conv, Op::conv_input_grad, Op::weight_grad}) {
      spec.op = op;
      QuaternionCase layer(spec);
      const auto result = [&](int threads) { return result_of(layer, context(threads)); };
      const std::vector<float> serial = result(1);
      EXPECT_TRUE(serial == result(2) && serial == result(7)) << to_string(spec);
    }
  }
}

TEST_P(QuaternionLarge, TheGenericRouteSharesItsResultsAmongThreads) {
  cases::Probe probe;
  probe.switch_off("quaternion/lifted");
  for (const Op op : {Op::conv, Op::conv_input_grad, Op::weight_grad}) {
    EXPECT_TRUE(passes(QuaternionCase({2, 21, 23, 7, 9, 3, {.stride = {1, 2}}, op}), 3));
  }
}

TEST(QuaternionLargeStrides, StepsOverRowsBeyond32Bits) {
  constexpr int64_t row = 1'500'000'000;
  const cases::SparsePages pages(sizeof(float) * (2 * row + 4));
  const MutableQuaternions x(static_cast<float*>(pages.data()), {1, 3, 1, 1, 4}, {0, row, 4, 4, 1});
  const std::array<float, 4> i = {0, 1, 0, 0};
  const std::array<float, 8> y = {1, 2, 3, 4, 5, 6, 7, 8};
  std::array<float, 8> back{};
  const Quaternions w(i.data(), {1, 1, 1, 1, 4});
  quaternion_conv_transpose2d({y.data(), {1, 2, 1, 1, 4}}, w, x, {.stride = 2});
  EXPECT_EQ(x(0, 2, 0, 0, 0), -6);
  quaternion_conv_transpose2d_input_grad(x, w, {back.data(), {1, 2, 1, 1, 4}}, {.stride = 2});
  EXPECT_EQ(back, y);
}

class QuaternionErrors : public testing::Test {
 protected:
  void TearDown() override { EXPECT_EQ(std::ranges::count(out_, 7.0F), std::ssize(out_)); }

  [[nodiscard]] Quaternions in(const Quaternions::Extents& extents) const {
    return {in_.data(), extents};
  }
  MutableQuaternions out(const Quaternions::Extents& extents) { return {out_.data(), extents}; }

 private:
  std::vector<float> in_ = std::vector<float>(4096), out_ = std::vector<float>(4096, 7);
};

TEST_F(QuaternionErrors, GiveTheExpectedShape) {
  const Quaternions x = in({2, 5, 6, 3, 4}), y = in({2, 3, 4, 2, 4}), w = in({3, 3, 2, 3, 4});
  const auto expect = [](const std::function<void()>& call,
                         std::initializer_list<std::string_view> phrases) {
    EXPECT_TRUE(refuses(call, ErrorCode::bad_shape, phrases));
  };
  expect([&] { quaternion_conv2d(in({2, 5, 6, 4, 3}), w, out(y.extents())); },
         {"quaternion_conv2d: x has shape [2, 5, 6, 4, 3]", "[2, 5, 6, 4, 4]", "4 floats"});
  expect([&] { quaternion_conv2d(x, in({3, 3, 3, 2, 4}), out({2, 3, 4, 3, 4})); },
         {"w has shape [3, 3, 3, 2, 4]", "[3, 3, 3, 3, 4]"});
  expect([&] { quaternion_conv2d(x, w, out({2, 3, 4, 2, 3})); }, {"out", "[2, 3, 4, 2, 4]"});
  expect([&] { quaternion_conv2d_input_grad(y, w, out({2, 6, 6, 3, 4})); },
         {"dy has shape [2, 3, 4, 2, 4]", "[2, 4, 4, 2, 4]"});
  expect([&] { quaternion_conv_transpose2d(y, w, out({2, 5, 6, 2, 4})); },
         {"out", "[2, 5, 6, 3, 4]"});
  expect([&] { quaternion_conv2d_weight_grad(x, y, out(w.extents()), false, {.stride = 2}); },
         {"y has shape [2, 3, 4, 2, 4]", "[2, 2, 2, 2, 4]"});
  expect([&] { quaternion_conv2d_weight_grad(x, y, out({6, 3, 2, 3, 4})); }, {"[6, 3]", "[5, 6]"});
}

TEST_F(QuaternionErrors, RefuseBadGroupsAndPaddingModes) {
  const Quaternions x = in({1, 3, 3, 4, 4}), w = in({1, 1, 2, 2, 4});
  const auto refuses_options = [&](const QuaternionOptions& options, ErrorCode code,
                                   std::initializer_list<std::string_view> phrases) {
    return refuses([&] { quaternion_conv2d(x, w, out({1, 3, 3, 2, 4}), options); }, code, phrases);
  };
  EXPECT_TRUE(refuses_options({.groups = 0}, ErrorCode::bad_value, {"groups is 0"}));
  EXPECT_TRUE(refuses_options({.groups = 4}, ErrorCode::bad_shape, {"groups is 4", "the 2 of y"}));
  EXPECT_TRUE(refuses_options({.dilation = 0}, ErrorCode::bad_value, {"dilation is [0, 0]"}));
  EXPECT_TRUE(refuses_options({.padding = 3, .padding_mode = PaddingMode::reflect},
                              ErrorCode::bad_value, {"[3, 3, 3, 3]", "reflect"}));
  EXPECT_TRUE(refuses_options({.padding = 4, .padding_mode = PaddingMode::circular},
                              ErrorCode::bad_value, {"[4, 4, 4, 4]", "circular"}));
}

TEST_F(QuaternionErrors, RefuseBadWindowsAndOverlap) {
  const Quaternions x = in({1, 3, 3, 1, 4}), w = in({1, 1, 1, 1, 4});
  const MutableQuaternions y = out(x.extents());
  EXPECT_TRUE(refuses([&] { quaternion_conv2d(x, w, y, {.stride = 0}); }, ErrorCode::bad_value,
                      {"stride is [0, 0]"}));
  EXPECT_TRUE(refuses([&] { quaternion_conv2d(x, w, y, {.padding = -1}); }, ErrorCode::bad_value,
                      {"padding"}));
  EXPECT_TRUE(refuses([&] { quaternion_conv2d(y, w, y); }, ErrorCode::overlap, {"x"}));
  EXPECT_TRUE(refuses([&] { quaternion_conv2d_weight_grad_shape(x, x, 1025, {.padding = 511}); },
                      ErrorCode::too_large, {"[1025, 1025]", "1048576"}));
}

}  // namespace
}  // namespace sylvite::test
