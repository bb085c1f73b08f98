// 16-bit codes, dilation, a given divisor, and windows as large as a frame.
#include <cstdint>
#include <vector>

#include "tests/cases/pool/case.h"
#include "tests/support/support.h"

namespace sylvite::test {
namespace {

using cases::PoolCase;
using testing::ElementsAre;

class PoolWithOptions : public OnEveryPath {
 protected:
  static std::vector<int64_t> pooled_row(const std::vector<int64_t>& codes, Type type, bool is_max,
                                         const PoolOptions& options) {
    size_t index = 0;
    PoolCase c({1, 1, std::ssize(codes), 1, is_max, options, PoolLayout::nchw, type},
               [&] { return codes[index++]; });
    EXPECT_EQ(c.check(context()), "");
    return c.result();
  }
};

INSTANTIATE_TEST_SUITE_P(, PoolWithOptions, testing::ValuesIn(paths()),
                         testing::PrintToStringParamName());

TEST_P(PoolWithOptions, MatchesPlainLoops) {
  cases::Random random(22);
  for (int i = 0; i < 400; ++i) {
    ASSERT_TRUE(
        passes_on_every_route(PoolCase(cases::random_pool_with_options(random)), context()));
  }
}

TEST_P(PoolWithOptions, GivesKnownResults) {
  EXPECT_THAT(pooled_row({30000, 32000, -2000, 4000}, type_of<int16_t>, false, {}),
              ElementsAre(16000));
  EXPECT_THAT(pooled_row({1, 9, 2, -3, 4}, type_of<int8_t>, true,
                         {.kernel_size = Size2d(1, 2), .stride = 1, .dilation = 2}),
              ElementsAre(2, 9, 4));
  EXPECT_THAT(pooled_row({1, 2, 200, 100}, type_of<uint8_t>, false,
                         {.kernel_size = Size2d(1, 2), .divisor_override = 1}),
              ElementsAre(3, 255));
  // Both taps miss the image.
  EXPECT_THAT(pooled_row({5, 6}, type_of<int8_t>, true,
                         {.kernel_size = Size2d(1, 2), .padding = {0, 1}, .dilation = 3}),
              ElementsAre(-128));
}

TEST_P(PoolWithOptions, RoundsEveryWideCodeExactly) {
  for (const int32_t multiplier : {1 << 30, (1 << 30) + 1, INT32_MAX, 1'431'655'765}) {
    for (const int32_t shift : {INT32_MIN, -15, 0, 31, INT32_MAX}) {
      const PoolOptions options{.kernel_size = 1,
                                .quantization = FixedPointQuantization{-7, 3, multiplier, shift},
                                .divisor_override = shift == 31 ? max_extent : 1};
      int64_t code = INT16_MIN;
      PoolCase c({1, 1, 1, 1 << 16, false, options, PoolLayout::nhwc, type_of<int16_t>},
                 [&] { return code++; });
      ASSERT_EQ(c.check(context()), "");
    }
  }
}

TEST_P(PoolWithOptions, ASmallDivisorKeepsASmallRatio) {
  const PoolOptions options{.quantization = Quantization{.out_scale = 9000.0F},
                            .divisor_override = 1};
  EXPECT_THAT(pooled_row(std::vector<int64_t>(900, 250), type_of<uint8_t>, false, options),
              ElementsAre(25));
}

TEST_P(PoolWithOptions, TakesHugeWindows) {
  for (const PoolLayout layout : {PoolLayout::nhwc, PoolLayout::nchw}) {
    for (const bool is_max : {false, true}) {
      EXPECT_TRUE(
          passes_on_every_route(PoolCase({1, 520, 1030, 2, is_max, {}, layout}), context()));
    }
  }
  EXPECT_TRUE(passes_on_every_route(PoolCase({1, 30, 20, 3, false, {Size2d(800, 900), 300, 500}}),
                                    context()));
}

using LargePool = PoolWithOptions;
INSTANTIATE_TEST_SUITE_P(, LargePool, testing::Values(paths().back()),
                         testing::PrintToStringParamName());

TEST_P(LargePool, RoundsExactlyOverTheMostCells) {
  for (const Type type : {type_of<uint8_t>, type_of<uint16_t>}) {
    const int64_t top = type.bytes == 1 ? UINT8_MAX : UINT16_MAX;
    // The mean is one code short of the tie below the top code.
    int64_t index = 0;
    PoolCase c({1, 4096, 4096, 1, false, {.rounding = Rounding::tflite}, PoolLayout::nhwc, type},
               [&] { return index++ <= max_pool_cells / 2 ? top - 1 : top; });
    c.run(context());
    EXPECT_THAT(c.result(), ElementsAre(top - 1));
  }
}

}  // namespace
}  // namespace sylvite::test
