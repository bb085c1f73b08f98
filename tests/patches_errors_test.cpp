#include <cmath>
#include <complex>

#include "tests/cases/guarded_array.h"
#include "tests/support/support.h"

namespace sylvite::test {
namespace {

using cases::GuardedArray;
using cases::Placement;

TEST(PatchErrors, RefuseBadWindowsAndWriteNothing) {
  const GuardedArray x(type_of<float>, {1, 1, 3, 3}, Placement::at_end);
  const GuardedArray columns(type_of<float>, {1, 4, 4}, Placement::at_end);
  const GuardedArray patches(type_of<float>, {1, 1, 4, 4}, Placement::at_end);
  const auto all_refuse = [&](const Window& window, ErrorCode code, std::string_view phrase) {
    EXPECT_TRUE(
        refuses([&] { unfold(x.any(), columns.any(), window); }, code, {"unfold: ", phrase}));
    EXPECT_TRUE(refuses([&] { fold(columns.any(), x.any(), window); }, code, {"fold: ", phrase}));
    EXPECT_TRUE(
        refuses([&] { unwrap(x.any(), patches.any(), window); }, code, {"unwrap: ", phrase}));
    EXPECT_TRUE(refuses([&] { wrap(patches.any(), x.any(), window); }, code, {"wrap: ", phrase}));
  };
  all_refuse({}, ErrorCode::bad_value, "kernel size is [0, 0]");
  all_refuse({.size = 2, .stride = {1, 0}}, ErrorCode::bad_value, "stride is [1, 0]");
  all_refuse({.size = 2, .dilation = -1}, ErrorCode::bad_value, "dilation is [-1, -1]");
  all_refuse({.size = 2, .padding = {0, 0, -1, 0}}, ErrorCode::bad_value,
             "padding is [0, 0, -1, 0]");
  all_refuse({.size = {2, 4}, .stride = 5}, ErrorCode::bad_shape, "spans [2, 4] cells");
  all_refuse({.size = 2, .dilation = 3}, ErrorCode::bad_shape, "padded image of [3, 3]");
  all_refuse({.size = max_extent, .dilation = max_extent}, ErrorCode::bad_shape, "must fit");
  all_refuse({.size = INT64_MAX - 1, .dilation = 1'000'000'000'000}, ErrorCode::too_large,
             "kernel size is [9223372036854775806,");
  all_refuse({.size = 2, .padding = max_extent}, ErrorCode::too_large, "padded image size");
  EXPECT_TRUE(x.untouched() && columns.untouched() && patches.untouched());

  for (const Window& window : {Window{.size = 1, .padding = 900'000'000},
                               Window{.size = 1'800'000'000, .padding = 900'000'000}}) {
    EXPECT_TRUE(refuses([&] { unfold_shape({1, 9, 3, 3}, window); }, ErrorCode::too_large,
                        {"out has shape"}));
  }
}

TEST(PatchErrors, RefuseBadArraysAndWriteNothing) {
  constexpr Window window{.size = 2};
  const GuardedArray x(type_of<int8_t>, {1, 2, 3, 3}, Placement::at_end);
  const GuardedArray columns(type_of<int8_t>, {1, 8, 4}, Placement::at_end);
  const GuardedArray halves(type_of<Float16>, {1, 8, 4}, Placement::at_end);
  const GuardedArray half_image(type_of<Float16>, {1, 2, 3, 3}, Placement::at_end);
  const GuardedArray flags(type_of<bool>, {1, 8, 4}, Placement::at_end);
  const GuardedArray mask(type_of<bool>, {1, 2, 3, 3}, Placement::at_end);
  const AnyView inside_columns(columns.any().data(), type_of<int8_t>, {1, 2, 3, 3}, {18, 9, 3, 1});

  EXPECT_TRUE(refuses([&] { unfold(x.any(), halves.any(), window); }, ErrorCode::bad_type,
                      {"out has type float16", "int8"}));
  EXPECT_TRUE(refuses([&] { fold(flags.any(), mask.any(), window); }, ErrorCode::bad_type,
                      {"columns has type bool", "a float type"}));
  EXPECT_TRUE(refuses([&] { unfold(x.any(), columns.any(), {.size = 3}); }, ErrorCode::bad_shape,
                      {"out has shape [1, 8, 4]", "[1, 18, 1]"}));
  EXPECT_TRUE(refuses([&] { unfold_shape({3, 3}, window); }, ErrorCode::bad_shape,
                      {"x has shape [3, 3]", "[N, C, H, W]"}));
  EXPECT_TRUE(refuses([&] { fold(columns.any(), x.any(), {.size = 3}); }, ErrorCode::bad_shape,
                      {"axis 1 must be a multiple of 9"}));
  EXPECT_TRUE(refuses([&] { fold_shape({1, 8, 4}, {3, 4}, window); }, ErrorCode::bad_shape,
                      {"axis 2 must be 6", "2 by 3 windows"}));
  EXPECT_TRUE(refuses([&] { wrap_shape({4, 8}, 3, window); }, ErrorCode::bad_shape,
                      {"patches has shape [4, 8]", "axis 1 must be 4"}));
  EXPECT_TRUE(refuses([&] { wrap_shape({4}, 3, window); }, ErrorCode::bad_shape, {"2 to 4 axes"}));
  EXPECT_TRUE(refuses([&] { fold(columns.view<int8_t, 3>().slice(1, 0, 4), x.any(), window); },
                      ErrorCode::bad_shape, {"out has shape [1, 2, 3, 3]", "[1, 1, 3, 3]"}));
  EXPECT_TRUE(refuses([&] { unfold(inside_columns, columns.any(), window); }, ErrorCode::overlap,
                      {"memory with x"}));
  EXPECT_TRUE(refuses([&] { fold(columns.any(), inside_columns, window); }, ErrorCode::overlap,
                      {"memory with columns"}));

  for (const FillValue fill : {FillValue(128), FillValue(-129), FillValue(0.5), FillValue(NAN),
                               FillValue(std::complex<float>(1, 1))}) {
    EXPECT_TRUE(refuses([&] { unfold(x.any(), columns.any(), window, {.fill = fill}); },
                        ErrorCode::bad_value, {"fill ", "int8"}));
  }
  EXPECT_TRUE(refuses([&] { unfold(half_image.any(), halves.any(), window, {.fill = 65'520}); },
                      ErrorCode::bad_value, {"fill is 65520", "float16"}));
  EXPECT_TRUE(x.untouched() && columns.untouched() && halves.untouched() && half_image.untouched());
}

TEST(PatchErrors, RefuseOtherTypesOfSumAndWriteNothing) {
  const auto expect_refusal = [](Type from, Type to, Reduce reduce, std::string_view rule) {
    const GuardedArray columns(from, {4, 4}, Placement::at_end);
    const GuardedArray out(to, {1, 3, 3}, Placement::at_end);
    EXPECT_TRUE(refuses([&] { fold(columns.any(), out.any(), {.size = 2}, {.reduce = reduce}); },
                        ErrorCode::bad_type, {"out has type " + to_string(to), rule}));
    EXPECT_TRUE(out.untouched());
  };
  expect_refusal(type_of<int8_t>, type_of<uint32_t>, Reduce::sum, "must be int32");
  expect_refusal(type_of<uint8_t>, type_of<uint64_t>, Reduce::sum, "must be uint32");
  expect_refusal(type_of<int16_t>, type_of<int8_t>, Reduce::sum, "must be int64");
  expect_refusal(type_of<int32_t>, type_of<double>, Reduce::sum, "must be int64");
  expect_refusal(type_of<uint8_t>, type_of<uint32_t>, Reduce::mean, "that of columns, uint8");
  expect_refusal(type_of<float>, type_of<double>, Reduce::sum, "that of columns, float32");
}

}  // namespace
}  // namespace sylvite::test
