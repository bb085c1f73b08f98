#include <utility>

#include "runtime/thread_limits.h"
#include "tests/cases/output_step/case.h"
#include "tests/support/support.h"

namespace sylvite::test {
namespace {

using cases::OutputStepCase;
using cases::OutputStepSpec;
using cases::StepSource;

constexpr std::array binary_sources = {StepSource::binary_conv, StepSource::binary_conv_in_place};

class OutputStep : public OnEveryPath {
 protected:
  /// With other steps, planes and arrays each time.
  void expect_to_pass(const OutputStepSpec& layer, int threads = 1) {
    const OutputStepSpec spec = cases::with_random_steps(layer, random_);
    const double usual = std::exchange(runtime::min_nanoseconds_per_thread, 1);
    EXPECT_TRUE(passes(OutputStepCase(spec), threads))
        << "source " << static_cast<int>(spec.source) << ", " << to_string(spec.x) << " to "
        << spec.filters << ", " << spec.steps.size() << " steps" << ", " << spec.planes
        << " planes, result " << static_cast<int>(spec.result) << ", placement "
        << static_cast<int>(spec.placement);
    runtime::min_nanoseconds_per_thread = usual;
  }

  cases::Random random_{1};
};
INSTANTIATE_TEST_SUITE_P(, OutputStep, testing::ValuesIn(paths()),
                         testing::PrintToStringParamName());

TEST_P(OutputStep, TakesEachStepAloneAndAllTogether) {
  std::vector lists = {cases::all_steps(Arithmetic::multiply),
                       cases::all_steps(Arithmetic::multiply_by_pixel)};
  for (int kind = 0; kind < arithmetic_kinds; ++kind) {
    lists.push_back({static_cast<Arithmetic>(kind)});
  }
  for (const std::vector<Arithmetic>& steps : lists) {
    for (OutputStepSpec spec : std::initializer_list<OutputStepSpec>{
             {.x = {1, 1, 9, 37}},
             {StepSource::float_conv, {1, 1, 9, 2}, 48},
             {StepSource::float_conv, {1, 1, 9, 48}, 48, 1, {.groups = 48}},
             {StepSource::binary_conv, {1, 1, 9, 5}, 37},
             {StepSource::binary_conv_in_place, {1, 1, 9, 32}}}) {
      spec.steps = steps;
      spec.planes = 1;
      EXPECT_TRUE(passes(OutputStepCase(spec)))
          << testing::PrintToString(steps) << " on " << to_string(spec.x);
    }
  }
}

TEST_P(OutputStep, FinishesFloatsOfAnyShape) {
  for (const int64_t channels : {1, 3, 8, 15, 16, 17, 31, 32, 33, 64, 95}) {
    for (const int64_t pixels : {1, 2, 3, 4, 5, 8, 9}) {
      expect_to_pass({.x = {1 + pixels % 2, 1, pixels, channels}});
    }
  }
}

TEST_P(OutputStep, EndsBinaryConvolutions) {
  for (const StepSource source : binary_sources) {
    for (const auto& [channels, filters] :
         {std::pair{32, 32}, {64, 64}, {33, 32}, {8, 7}, {32, 40}}) {
      for (const int64_t width : {1, 4, 7, 9}) {
        const auto side = [&] { return random_.between(0, 2); };
        expect_to_pass({.source = source,
                        .x = {1 + width % 2, 3, width, channels},
                        .filters = filters,
                        .size = {random_.between(1, 3), width > 1 ? 2 : 1},
                        .options = {.stride = {1, random_.between(1, 2)},
                                    .padding = {side(), side(), side(), side()},
                                    .dilation = {1, random_.between(1, 2)},
                                    .pad_value = static_cast<float>(random_.between(-1, 1))},
                        .zeros_one_in = std::array{0, 1, 5, 400}[random_() % 4]});
      }
    }
  }
}

TEST_P(OutputStep, EndsBinaryConvolutionsInGroups) {
  for (const int64_t zeros_one_in : {0, 50}) {
    expect_to_pass(
        {StepSource::binary_conv, {2, 3, 3, 70}, 64, 2, {.padding = 1, .groups = 2}, zeros_one_in});
  }
}

TEST_P(OutputStep, EndsFloatConvolutions) {
  for (const int64_t width : {2, 5, 6, 7, 15}) {
    const ConvOptions options{.stride = {2, 1}, .padding = {width % 2, 1}, .pad_value = 0.5F};
    ConvOptions depthwise = options;
    depthwise.groups = 16 * (1 + width % 5);
    expect_to_pass({StepSource::float_conv, {2, 2, width, 3}, depthwise.groups, {2, 3}, options});
    expect_to_pass({StepSource::float_conv,
                    {2, 2, width, depthwise.groups},
                    depthwise.groups,
                    {2, 3},
                    depthwise});
  }
  // These sums are taken in runs.
  expect_to_pass({StepSource::float_conv, {1, 1, 9, 300}});
  expect_to_pass({StepSource::float_conv, {1, 17, 18, 32}, 32, 17, {.groups = 32}});
}

TEST_P(OutputStep, LargeLayersAreCutIntoBlocksForThreads) {
  for (const int threads : {1, 2, 3}) {
    expect_to_pass({.x = {3, 20, 21, 70}}, threads);
    expect_to_pass({.x = {2, 1, 20, 2100}}, threads);
    expect_to_pass({StepSource::float_conv, {2, 23, 23, 3}, 64, 3, {.padding = 1}}, threads);
    expect_to_pass({StepSource::float_conv, {20, 3, 5, 40}, 160}, threads);
    expect_to_pass({StepSource::float_conv, {2, 5, 7, 1056}, 1056, 3, {.groups = 1056}}, threads);
    for (const StepSource source : binary_sources) {
      expect_to_pass({source, {2, 17, 19, 32}, 64, 3, {.padding = 1}, 5000}, threads);
      expect_to_pass({source, {1, 3, 5, 256}, 160, 3, {.padding = 1}, 2000}, threads);
      expect_to_pass({source, {2, 3, 5, 32}, 1120}, threads);
    }
  }
}

// More mismatches than a counter of 16 bits holds.
TEST_P(OutputStep, LargeFiltersAreCountedInParts) {
  for (const StepSource source : binary_sources) {
    expect_to_pass({source, {1, 1, 7, 140'000}, 32, 1, {}, 100'000});
  }
}

}  // namespace
}  // namespace sylvite::test
