#include <array>
#include <vector>

#include "tests/cases/quaternion/case.h"
#include "tests/cuda/gpu_support.h"

namespace sylvite::test {
namespace {

using cases::QuaternionCase;
using cases::QuaternionSpec;
using Op = cases::QuaternionOperator;

constexpr std::array precisions = {Precision::float64, Precision::float32};
constexpr std::array loops = {Op::conv, Op::conv_input_grad, Op::weight_grad};

class QuaternionGpu : public OnGpu {
 protected:
  static void check(QuaternionSpec spec) {
    for (const Precision precision : precisions) {
      for (const Op op : loops) {
        spec.options.precision = precision;
        spec.op = op;
        EXPECT_TRUE(passes(QuaternionCase(spec)));
      }
    }
  }
};

TEST_F(QuaternionGpu, EveryOperatorMatchesOnRandomLayers) {
  cases::Random random(8);
  for (uint64_t seed = 0; seed < 192; ++seed) {
    QuaternionSpec spec = cases::random_quaternion_layer(random, 9, seed < 96 ? 5 : 24);
    spec.op = cases::all_quaternion_operators.at(seed % 6);
    spec.options.weight_side = seed / 6 % 2 == 0 ? WeightSide::right : WeightSide::left;
    spec.options.precision = precisions.at(seed / 12 % 2);
    spec.placement = cases::all_placements.at(seed / 24 % 4);
    EXPECT_TRUE(seed < 96 ? passes_on_every_route(QuaternionCase(spec), context())
                          : passes(QuaternionCase(spec)));
  }
}

TEST_F(QuaternionGpu, MatchesWithDilationGroupsAndPaddingModes) {
  for (const QuaternionSpec& spec : cases::random_general_quaternion_layers(96)) {
    EXPECT_TRUE(passes_on_every_route(QuaternionCase(spec), context()));
  }
}

TEST_F(QuaternionGpu, MatchesAroundEveryEdgeOfABlock) {
  for (const int64_t size : {7, 8, 9, 16, 17, 31, 32, 33, 63, 65, 72, 73, 129}) {
    check({.width = size, .in_channels = 3, .out_channels = 2});
    check({.width = 5, .in_channels = size, .out_channels = 18});
    check({.width = size, .in_channels = 18, .out_channels = size});
  }
}

TEST_F(QuaternionGpu, SumsManyParts) {
  check({1, 31, 32, 1, 2, 1});
  check({3, 21, 19, 2, 3, 3, {.padding = 1}});
}

TEST_F(QuaternionGpu, SkipsPixelsBetweenWindowsAndReadsOnlyPadding) {
  check({1, 9, 11, 2, 2, {1, 2}, {.stride = {4, 5}, .padding = {1, 3, 0, 2}}});
  check({2, 1, 1, 1, 2, 2, {.stride = 7, .padding = 5}});
  const QuaternionSpec vast = {1, 2, 2, 1, 1, 1, {.stride = 900'000'000, .padding = 900'000'000}};
  check(vast);
  cases::Probe probe;
  probe.switch_off("quaternion/lifted");
  check(vast);
}

TEST_F(QuaternionGpu, TransposesImagesSmallerThanTheKernel) {
  for (const QuaternionSpec& spec : cases::small_transposed_images()) {
    EXPECT_TRUE(passes_on_every_route(QuaternionCase(spec), context()));
  }
}

TEST_F(QuaternionGpu, AnInfinityInAnImageReachesOnlyItsOwnWindows) {
  for (QuaternionSpec spec : {QuaternionSpec{2, 7, 6, 2, 3, 3, {.padding = {1, 0, 0, 1}}},
                              QuaternionSpec{2, 8, 9, 5, 2, 3, {.stride = 2}}}) {
    spec.data = cases::QuaternionData::infinity_in_y;
    for (spec.seed = 0; spec.seed < 4; ++spec.seed) {
      check(spec);
    }
  }
}

TEST_F(QuaternionGpu, TransposesNonFiniteValuesOnlyOntoThePixelsThatTheyReach) {
  for (const QuaternionSpec& spec : cases::transposed_infinities()) {
    EXPECT_TRUE(passes_on_every_route(QuaternionCase(spec), context()));
  }
  cases::Random random(9);
  for (int i = 0; i < 100; ++i) {
    QuaternionSpec spec = cases::random_quaternion_layer(random, 12, 2);
    spec.op = i % 2 == 0 ? Op::conv_input_grad : Op::transposed;
    spec.data = cases::QuaternionData::one_infinity;
    EXPECT_TRUE(passes(QuaternionCase(spec)));
  }
}

TEST_F(QuaternionGpu, SumsOfNothingAreZero) {
  check({0, 3, 3, 2, 2, 2});
  check({1, 3, 3, 0, 2, 2});
  check({1, 3, 3, 2, 0, 2});
  check({1, 0, 3, 2, 2, 2, {.padding = 1}});
}

TEST_F(QuaternionGpu, DoubleSumsMeetTensorShadersToleranceOnItsGrid) {
  for (QuaternionSpec spec : cases::tensorshader_grid()) {
    spec.op = spec.images % 2 == 0 ? Op::weight_grad : Op::transposed_weight_grad;
    ASSERT_TRUE(passes(QuaternionCase(spec)));
  }
}

TEST_F(QuaternionGpu, LargeLayersMatch) {
  check({1, 256, 256, 8, 8, 3, {.stride = 2}});
  check({8, 14, 14, 70, 100, 3, {.padding = 1}});
  check({1, 48, 64, 1, 9, 16, {.stride = 16}});
  EXPECT_TRUE(passes(QuaternionCase({.height = 1000,
                                     .width = 1000,
                                     .options = {.precision = Precision::float32},
                                     .data = cases::QuaternionData::ramps})));
}

TEST_F(QuaternionGpu, RepeatsEveryBit) {
  QuaternionCase layer({2, 40, 40, 3, 4, 3, {.precision = Precision::float32}});
  const auto result = [&] {
    layer.output().reset();
    layer.run(context());
    layer.output().fetch();
    const MutableQuaternions out = layer.output().view<float, 5>();
    return std::vector(out.data(), out.data() + out.extent(0) * out.stride(0));
  };
  EXPECT_EQ(result(), result());
}

class QuaternionLaunches : public Launches {
 protected:
  MutableQuaternions array(const Shape& shape) {
    return unbacked<float, 5>({shape[0], shape[1], shape[2], shape[3], 4});
  }
};

TEST_F(QuaternionLaunches, ExtremeShapesStayWithinTheLimits) {
  constexpr int64_t most = max_gpu_quaternions;
  for (const QuaternionSpec& spec :
       std::vector<QuaternionSpec>{{.images = most},
                                   {.height = most},
                                   {4, 1, most / 4},
                                   {1, 1, 1, 20'000, 20'000},
                                   {1, 1, 1, 1, most / 4},
                                   {4, 20'000, 20'000, 1, 1, 1024, {.stride = 1024}},
                                   {4, 20'000, 20'000, 1, 1, 1, {.stride = 19'999}}}) {
    const auto x = array(spec.x_shape()), y = array(spec.y_shape()), w = array(spec.w_shape());
    for (const Precision precision : precisions) {
      const QuaternionOptions options = {.stride = spec.options.stride, .precision = precision};
      driver().launches.clear();
      quaternion_conv2d(x, w, y, options, context());
      quaternion_conv2d_input_grad(y, w, x, options, context());
      quaternion_conv2d_weight_grad(x, y, w, false, options, context());
      // Two more clear the last rows and columns, where no window covers them.
      EXPECT_EQ(driver().launches.size(), spec.kernel.y == 1024 ? 6 : 4) << to_string(spec);
    }
    cases::Probe probe;
    probe.switch_off("quaternion/lifted");
    driver().launches.clear();
    quaternion_conv2d(x, w, y, spec.options, context());
    quaternion_conv2d_input_grad(y, w, x, spec.options, context());
    quaternion_conv2d_weight_grad(x, y, w, false, spec.options, context());
    EXPECT_EQ(driver().launches.size(), 3) << to_string(spec);
  }
}

TEST_F(QuaternionLaunches, OverlappingWindowsAddOneLaunchForTheBorder) {
  constexpr int64_t most = max_gpu_quaternions;
  quaternion_conv_transpose2d(array({most / 4, 1, 3, 1}), array({1, 2, 1, 1}),
                              array({most / 4, 1, 4, 1}), {}, context());
  EXPECT_EQ(driver().launches.size(), 2);
}

TEST_F(QuaternionLaunches, RefusesArraysBeyondTheLimit) {
  const Shape shape = {50'000, 50'000, 1, 1};
  EXPECT_TRUE(refuses(
      [&] { quaternion_conv2d(array(shape), array({1, 1, 1, 1}), array(shape), {}, context()); },
      ErrorCode::too_large, {"x has shape [50000, 50000, 1, 1, 4]", "2000000000 quaternions"}));
}

}  // namespace
}  // namespace sylvite::test
