#include <cmath>
#include <cstdint>

#include "tests/cases/guarded_array.h"
#include "tests/support/support.h"

namespace sylvite::test {
namespace {

using cases::GuardedArray;
using cases::Placement;

class PoolErrors : public testing::Test {
 protected:
  void expect_refusal(const PoolOptions& options, ErrorCode code,
                      std::initializer_list<std::string_view> phrases) {
    EXPECT_TRUE(refuses([&] { avg_pool2d(x_.any(), out_.any(), PoolLayout::nhwc, options); }, code,
                        phrases));
    EXPECT_TRUE(refuses([&] { max_pool2d(x_.any(), out_.any(), PoolLayout::nhwc, options); }, code,
                        phrases));
  }

  void SetUp() override { out_.reset(); }
  void TearDown() override { EXPECT_TRUE(out_.untouched()); }

  GuardedArray x_{type_of<uint8_t>, {1, 4, 4, 3}, Placement::at_start};
  GuardedArray out_{type_of<uint8_t>, {1, 1, 1, 3}, Placement::at_end};
};

TEST_F(PoolErrors, NameABadWindow) {
  expect_refusal({2, 2, {0, 0, 0, 2}}, ErrorCode::bad_value,
                 {"padding is [0, 0, 0, 2]", "smaller"});
  expect_refusal({2, 2, -1}, ErrorCode::bad_value, {"padding is [-1, -1, -1, -1]"});
  expect_refusal({0}, ErrorCode::bad_value, {"kernel size is [0, 0]"});
  expect_refusal({2, 0}, ErrorCode::bad_value, {"stride is [0, 0]"});
  expect_refusal({5, 2}, ErrorCode::bad_shape, {"kernel size is [5, 5]", "fit in", "[4, 4]"});
  expect_refusal({6, 2, 0, true}, ErrorCode::bad_shape, {"kernel size is [6, 6]", "overhang"});
  expect_refusal({Size2d(4097, 4096), {}, 0, true}, ErrorCode::too_large, {"16777216 cells"});
  expect_refusal({INT64_MAX}, ErrorCode::too_large, {"kernel size"});
  expect_refusal({2}, ErrorCode::bad_shape, {"out has shape [1, 1, 1, 3]", "[1, 2, 2, 3]"});
}

TEST_F(PoolErrors, NameABadQuantization) {
  for (const float scale : {0.0F, -0.0F, -1.0F, 1e-40F, INFINITY, NAN}) {
    expect_refusal({.quantization = Quantization{scale}}, ErrorCode::bad_value,
                   {": scale is", "positive"});
    expect_refusal({.quantization = Quantization{.out_scale = scale}}, ErrorCode::bad_value,
                   {"out_scale is"});
  }
  expect_refusal({.quantization = Quantization{.zero_point = -1}}, ErrorCode::bad_value,
                 {": zero_point is -1", "0 to 255 for uint8"});
  expect_refusal({.quantization = Quantization{.out_zero_point = 256}}, ErrorCode::bad_value,
                 {"out_zero_point is 256"});
  expect_refusal({.quantization = FixedPointQuantization{}}, ErrorCode::bad_value,
                 {"multiplier is 0"});
  expect_refusal({.quantization = FixedPointQuantization{300, 0, 1}}, ErrorCode::bad_value,
                 {"input_offset is 300"});
  expect_refusal({.clamp = Clamp{9, 8}}, ErrorCode::bad_value, {"clamp is [9, 8]"});
  expect_refusal({.clamp = Clamp{0, 256}}, ErrorCode::bad_value, {"highest code is 256"});
}

TEST_F(PoolErrors, KeepToTheLimitsOfTflite) {
  const auto average = [&](PoolOptions options) {
    options.rounding = Rounding::tflite;
    return [&, options] { avg_pool2d(x_.any(), out_.any(), PoolLayout::nhwc, options); };
  };
  EXPECT_TRUE(refuses(average({.quantization = Quantization{.out_scale = 2.0F}}),
                      ErrorCode::bad_value, {"tflite", "scale"}));
  EXPECT_TRUE(refuses(average({.quantization = Quantization{.out_zero_point = 1}}),
                      ErrorCode::bad_value, {"tflite", "zero point"}));
  EXPECT_TRUE(refuses(average({6, 6, 1}), ErrorCode::bad_value, {"tflite", "count_include_pad"}));
  EXPECT_TRUE(refuses(
      [&] { max_pool2d(x_.any(), out_.any(), PoolLayout::nhwc, {.rounding = Rounding::tflite}); },
      ErrorCode::bad_value, {"rounding is tflite but must be nearest_even"}));
}

TEST_F(PoolErrors, NameABadArray) {
  const auto average_of = [&](Type type, const Shape& shape, PoolLayout layout = PoolLayout::nhwc) {
    return [this, type, shape, layout] {
      avg_pool2d(GuardedArray(type, shape, Placement::at_start).any(), out_.any(), layout);
    };
  };
  EXPECT_TRUE(refuses(average_of(type_of<float>, {1, 4, 4, 3}), ErrorCode::bad_type,
                      {"x has type float32", "uint8 or int8"}));
  EXPECT_TRUE(refuses(average_of(type_of<int8_t>, {1, 4, 4, 3}), ErrorCode::bad_type,
                      {"out has type uint8", "must be int8"}));
  EXPECT_TRUE(refuses(average_of(type_of<uint8_t>, {4, 4}), ErrorCode::bad_shape, {"rank 4"}));
  EXPECT_TRUE(
      refuses(average_of(type_of<uint8_t>, {1, 0, 4, 3}), ErrorCode::bad_shape, {"height"}));
  // NOLINTNEXTLINE(*EnumCastOutOfRange)
  EXPECT_TRUE(refuses(average_of(type_of<uint8_t>, {1, 4, 4, 3}, static_cast<PoolLayout>(7)),
                      ErrorCode::bad_value, {"layout is 7"}));
  EXPECT_TRUE(refuses([&] { max_pool2d(out_.any(), out_.any(), PoolLayout::nhwc); },
                      ErrorCode::overlap, {"out shares memory with x"}));
}

TEST_F(PoolErrors, NameAnOptionOfTheOtherPool) {
  const auto call = [&](auto pool, const PoolOptions& options) {
    return [=, this] { pool(x_.any(), out_.any(), PoolLayout::nhwc, options, {}); };
  };
  EXPECT_TRUE(refuses(call(avg_pool2d, {.kernel_size = 2, .dilation = 3}), ErrorCode::bad_value,
                      {"dilation is [3, 3] but must be 1"}));
  EXPECT_TRUE(refuses(call(max_pool2d, {.divisor_override = 2}), ErrorCode::bad_value,
                      {"divisor_override is 2", "max"}));
  EXPECT_TRUE(refuses(call(avg_pool2d, {.rounding = Rounding::tflite, .divisor_override = 2}),
                      ErrorCode::bad_value, {"divisor_override is 2", "tflite"}));
  for (const int64_t divisor : {int64_t{0}, max_extent + 1, INT64_MIN}) {
    EXPECT_TRUE(refuses(call(avg_pool2d, {.divisor_override = divisor}), ErrorCode::bad_value,
                        {"divisor_override is", "from 1 to"}));
  }
  EXPECT_TRUE(refuses(call(max_pool2d, {.kernel_size = 2, .dilation = 4}), ErrorCode::bad_shape,
                      {"dilated kernel size is [5, 5]", "[4, 4]"}));
  EXPECT_TRUE(
      refuses(call(max_pool2d, {.dilation = 0}), ErrorCode::bad_value, {"dilation is [0, 0]"}));
}

}  // namespace
}  // namespace sylvite::test
