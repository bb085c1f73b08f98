#include <bit>
#include <cmath>
#include <limits>

#include "tests/cases/arithmetic/case.h"
#include "tests/reference/arithmetic.h"
#include "tests/support/support.h"

namespace sylvite::test {
namespace {

using cases::all_placements;
using cases::ArithmeticCase;
using cases::Placement;
using Limits = std::numeric_limits<float>;

/// Every `step`th bit pattern, and the floats around the places where formulas change.
std::vector<float> floats_everywhere(uint32_t step) {
  std::vector<float> values;
  for (uint64_t bits = 0; bits <= UINT32_MAX; bits += step) {
    values.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  }
  for (const float edge : {0.0F, Limits::min(), 1.0F, 3.0F, 4.0F, 10.0F, 11.0F, 14.0F, 15.0F, 88.72284F,
                           103.97208F, 120.0F, Limits::infinity()}) {
    for (const float near : {std::nextafter(edge, 0.0F), edge, std::nextafter(edge, 200.0F)}) {
      values.insert(values.end(), {near, -near});
    }
  }
  return values;
}

/// `run` takes the input, the output and a context. Its results must be within `allowed` last
/// places of `exact`, and have the bits that the lowest instruction set gives.
template <class Run, class Exact>
void expect_accurate(const std::vector<float>& x, const Context& context, double allowed,
                     const Run& run, const Exact& exact) {
  const std::array<int64_t, 4> shape{1, 1, 1, std::ssize(x)};
  std::vector<float> found(x.size()), lowest(x.size());
  run(FloatImages(x.data(), shape), View<float, 4>(found.data(), shape), context);
  run(FloatImages(x.data(), shape), View<float, 4>(lowest.data(), shape),
      context.with_max_isa(runtime::built_isas[0]));
  for (size_t i = 0; i < x.size(); ++i) {
    ASSERT_LE(reference::last_places(found[i], exact(x[i])), allowed)
        << x[i] << " gives " << found[i];
    ASSERT_TRUE(std::isnan(found[i]) ||
                std::bit_cast<uint32_t>(found[i]) == std::bit_cast<uint32_t>(lowest[i]))
        << x[i];
  }
}

void expect_accurate_functions(uint32_t step, const Context& context) {
  const std::vector<float> x = floats_everywhere(step);
  for (uint8_t index = 0; const std::string_view name : cases::function_names) {
    SCOPED_TRACE(name);
    const auto apply = std::bind_front(arithmetic::apply, Function{index++});
    expect_accurate(x, context, cases::allowed_error(name), apply,
                    [&](double value) { return reference::applied(name, value); });
  }
}

class Arithmetic : public OnEveryPath {};
INSTANTIATE_TEST_SUITE_P(, Arithmetic, testing::ValuesIn(paths()),
                         testing::PrintToStringParamName());

TEST_P(Arithmetic, FunctionsAreAccurateEverywhere) { expect_accurate_functions(15'485'863, context()); }

TEST_P(Arithmetic, FunctionsAreAccurateOnALargeSample) { expect_accurate_functions(104'729, context()); }

TEST_P(Arithmetic, PowersFollowC) {
  const std::vector<float> x = floats_everywhere(15'485'863);
  for (const float exponent :
       {0.0F, 1.0F, 2.0F, 3.0F, -1.0F, 4.0F, 5.0F, -3.0F, 0.3F, -2.5F, 127.0F, 1e-30F, 3e9F}) {
    SCOPED_TRACE(exponent);
    const auto power = [&](const auto& in, const auto& out, const Context& own) {
      arithmetic::power(in, exponent, out, own);
    };
    expect_accurate(x, context(), cases::allowed_error("power"), power,
                    [&](double value) { return std::pow(value, double{exponent}); });
  }
  for (const float exponent : {0.5F, -0.5F}) {
    EXPECT_TRUE(passes(ArithmeticCase({.name = "power", .shape = {1, 2, 3, 9}, .exponent = exponent})));
  }
}

TEST_P(Arithmetic, FunctionsTakeAnyRows) {
  for (const Placement placement : all_placements) {
    for (const int64_t channels : {1, 2, 3, 5, 15, 16, 17}) {
      for (const int64_t width : {1, 9}) {
        EXPECT_TRUE(passes(ArithmeticCase({.name = "tanh", .shape = {1, 2, width, channels}, .in = placement})));
        EXPECT_TRUE(passes(ArithmeticCase({.name = "exp", .shape = {2, 1, width, channels}, .out = placement})));
      }
    }
  }
}

TEST_P(Arithmetic, CombinesWithEveryBroadcast) {
  cases::Random random(1);
  for (const int64_t channels : {1, 2, 3, 5, 9, 17}) {
    for (int repeats = 0; repeats < 16; ++repeats) {
      const int other = random() % 3 == 0 ? static_cast<int>(random() % 16) : 0;
      const bool swaps = random() % 2 == 0;
      const Placement placement = random() % 2 == 0 ? Placement::at_end : all_placements[random() % 4];
      EXPECT_TRUE(passes(ArithmeticCase({.name = std::string(cases::combination_names[random() % 6]),
                                         .shape = {2, 2, channels < 4 ? 17 : 3, channels},
                                         .a_repeats = swaps ? repeats : other,
                                         .b_repeats = swaps ? other : repeats,
                                         .in = placement,
                                         .out = placement})))
          << repeats << " and " << other;
    }
  }
}

TEST_P(Arithmetic, ReducesRunsOfAnyLength) {
  cases::Random random(2);
  for (const std::string_view name : cases::reduction_names) {
    for (const int64_t length : {1, 2, 3, 4, 7, 8, 9, 16, 23}) {
      for (const int64_t groups : {1, 3}) {
        EXPECT_TRUE(passes(ArithmeticCase({.name = std::string(name),
                                           .shape = {1, 1, 11, groups * length},
                                           .results = groups,
                                           .in = all_placements[random() % 4],
                                           .out = all_placements[random() % 3]})));
      }
    }
  }
}

TEST_P(Arithmetic, ALargeSumDoesNotDrift) {
  const std::vector<float> tenths(1 << 20, 0.1F);
  float mean = 0;
  arithmetic::reduce(Reduction::mean, {tenths.data(), {1, std::ssize(tenths)}}, {&mean, {1, 1}}, context());
  EXPECT_EQ(mean, 0.1F);
}

TEST_P(Arithmetic, LargeCallsAreSharedAmongThreads) {
  // The last tile of the first is shorter than a kernel's row.
  for (const Shape& shape : {Shape{1, 1, 1, 6 * 16384 + 5}, {3, 100, 110, 3}, {2, 50, 50, 20}}) {
    EXPECT_TRUE(passes(ArithmeticCase({.name = "sigmoid", .shape = shape}), 3));
    EXPECT_TRUE(passes(ArithmeticCase({.name = "divide", .shape = shape, .b_repeats = 0b0110}), 3));
    EXPECT_TRUE(passes(ArithmeticCase({.name = "max", .shape = shape}), 3));
  }
}

TEST(TopK, RanksNanHighestAndTiesByIndex) {
  for (const char* name : {"top_k", "top_k_indices"}) {
    for (const bool largest : {true, false}) {
      for (const int64_t k : {1, 2, 5, 40}) {
        ArithmeticCase c({.name = name, .shape = {1, 1, 20, 40}, .results = k, .largest = largest,
                          .in = Placement::padded, .out = Placement::reversed});
        EXPECT_EQ(c.check({}), "");
      }
    }
  }
}

}  // namespace
}  // namespace sylvite::test
