#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "tests/cases/quaternion/case.h"
#include "tests/support/support.h"

namespace sylvite::test {
namespace {

using cases::QuaternionCase;
using cases::QuaternionData;
using cases::QuaternionSpec;
using Op = cases::QuaternionOperator;

constexpr std::array loops = {Op::conv, Op::conv_input_grad, Op::weight_grad};

class QuaternionWinograd : public OnEveryPath {
 protected:
  /// On the winograd route. Returns whether any result was computed again.
  static bool check(QuaternionSpec spec, Op op) {
    const cases::Probe probe;
    spec.op = op;
    EXPECT_TRUE(passes(QuaternionCase(spec)));
    EXPECT_TRUE(probe.taken().contains("quaternion/winograd")) << to_string(spec);
    return probe.taken().contains("quaternion/lifted");
  }
};
INSTANTIATE_TEST_SUITE_P(, QuaternionWinograd, testing::ValuesIn(paths()),
                         testing::PrintToStringParamName());

TEST_P(QuaternionWinograd, RunsEveryKernel) {
  for (const Op op : {Op::conv, Op::weight_grad}) {
    EXPECT_FALSE(check({1, 16, 16, 16, 24, 3, {.padding = 1}}, op));
    EXPECT_FALSE(check({1, 12, 20, 16, 8, 5}, op));
  }
}

class QuaternionWinogradLarge : public QuaternionWinograd {};
INSTANTIATE_TEST_SUITE_P(, QuaternionWinogradLarge, testing::ValuesIn(paths()),
                         testing::PrintToStringParamName());

TEST_P(QuaternionWinogradLarge, EveryOperatorMatchesWithoutTheDirectRoutes) {
  size_t turn = 0;
  for (QuaternionSpec spec :
       {QuaternionSpec{3, 11, 15, 15, 21, 3, {.padding = {1, 2, 0, 1}}},
        QuaternionSpec{2, 12, 12, 37, 45, 3, {.padding = 1}},
        QuaternionSpec{2, 14, 15, 16, 14, {4, 5}, {.padding = 2}},
        QuaternionSpec{1, 16, 16, 16, 16, {9, 7}, {.padding = {4, 3}}},
        QuaternionSpec{1, 23, 22, 16, 16, 3, {.padding = {2, 3}, .dilation = {2, 3}}},
        QuaternionSpec{1,
                       16,
                       24,
                       32,
                       32,
                       3,
                       {.padding = 1, .groups = 2, .padding_mode = PaddingMode::reflect}},
        QuaternionSpec{9, 28, 28, 16, 16, 3, {.padding = 1}}}) {
    for (const Op op : cases::all_quaternion_operators) {
      spec.options.weight_side = turn / 6 % 2 == 0 ? WeightSide::right : WeightSide::left;
      spec.placement = cases::all_placements.at(turn++ % 4);
      EXPECT_FALSE(check(spec, op));
    }
    ++turn;
  }
}

TEST_P(QuaternionWinogradLarge, CutsAStridedWindowIntoPhases) {
  for (const Op op : {Op::conv, Op::weight_grad}) {
    EXPECT_FALSE(check({2, 31, 32, 16, 24, {5, 6}, {.stride = 2, .padding = 2}}, op));
  }
}

TEST_P(QuaternionWinogradLarge, OutliersSpoilOnlyWhatTheyReach) {
  for (QuaternionSpec spec :
       {QuaternionSpec{2, 15, 12, 16, 40, 3, {.padding = 1}},
        QuaternionSpec{1, 16, 16, 16, 16, 3, {.padding = 2, .dilation = 2}}}) {
    for (const Op op : loops) {
      spec.data = QuaternionData::one_giant;
      const bool is_repeated = check(spec, op);
      EXPECT_TRUE(is_repeated);
      // The reference leaves out the padding, which an infinite factor would turn into NaNs.
      spec.data = QuaternionData::one_infinity;
      QuaternionSpec unpadded = spec;
      unpadded.images = 4;
      unpadded.options.padding = op == Op::conv_input_grad ? spec.options.padding : 0;
      EXPECT_TRUE(check(unpadded, op));
      ++spec.seed;
    }
  }
}

TEST_P(QuaternionWinogradLarge, MeetsTensorShadersToleranceOnRamps) {
  for (const int64_t kernel : {3, 5}) {
    for (const Op op : cases::all_quaternion_operators) {
      check({.images = 2,
             .height = 19,
             .width = 17,
             .in_channels = 16,
             .out_channels = 16,
             .kernel = kernel,
             .data = QuaternionData::ramps},
            op);
    }
  }
}

TEST_P(QuaternionWinogradLarge, ThreadsChangeNoBit) {
  for (QuaternionSpec spec : {QuaternionSpec{3, 48, 48, 16, 16, 3}, {2, 18, 18, 40, 70, 3}}) {
    for (const Op op : loops) {
      spec.op = op;
      spec.data = op == Op::conv_input_grad ? QuaternionData::one_giant : QuaternionData::random;
      QuaternionCase layer(spec);
      const auto result = [&](int threads) {
        layer.run(context(threads));
        const MutableQuaternions out = layer.output().view<float, 5>();
        return std::vector(out.data(), out.data() + out.extent(0) * out.stride(0));
      };
      const std::vector<float> serial = result(1);
      EXPECT_TRUE(serial == result(2) && serial == result(7)) << to_string(spec);
    }
  }
}

}  // namespace
}  // namespace sylvite::test
