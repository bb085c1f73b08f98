#include <cmath>
#include <limits>
#include <numeric>

#include "tests/cases/layers/case.h"
#include "tests/support/support.h"

namespace sylvite::test {
namespace {

using cases::FloatConvCase;
using cases::FloatConvSpec;
using cases::FloatPoolCase;
using cases::LayerValues;
using cases::Placement;
using cases::RowLayer;
using cases::RowLayerCase;
using runtime::ShapeClass;

constexpr float nan = std::numeric_limits<float>::quiet_NaN();

class FloatConvolution : public OnEveryPath {};
INSTANTIATE_TEST_SUITE_P(, FloatConvolution,
                         testing::ValuesIn(paths({ShapeClass::general, ShapeClass::few_rows,
                                                  ShapeClass::few_columns})),
                         testing::PrintToStringParamName());

FloatConvSpec on_pixels(FloatConvSpec spec, LayerValues values = LayerValues::uint8) {
  spec.thresholded = true;
  spec.values = values;
  spec.largest_weight = std::max<int64_t>(spec.largest_weight, 1);
  return spec;
}

TEST_P(FloatConvolution, FillsEdgeTiles) {
  for (const int64_t filters : {1, 8, 16, 17, 24, 27, 33}) {
    for (const int64_t width : {2, 7, 10}) {
      SCOPED_TRACE(cases::shape_name({filters, width}));
      FloatConvSpec spec{.x = {1, 2, width, 3}, .filters = filters, .size = 2};
      spec.placement = width == 7 ? Placement::at_start : Placement::at_end;
      EXPECT_TRUE(passes(FloatConvCase(spec)));
      EXPECT_TRUE(passes(FloatConvCase(on_pixels(spec))));
      spec.thresholded = true;
      EXPECT_TRUE(passes(FloatConvCase(spec)));
    }
  }
}

TEST_P(FloatConvolution, TakesEveryGeometry) {
  for (const ConvOptions& options : {ConvOptions{.stride = {2, 3}},
                                     {.padding = {1, 0, 4, 2}},
                                     {.padding = 1, .dilation = {2, 3}},
                                     {.padding = 1, .pad_value = -1},
                                     {.padding = 1, .pad_value = 0.5}}) {
    const FloatConvSpec spec{.x = {2, 5, 6, 1}, .filters = 5, .size = {2, 3}, .options = options};
    EXPECT_TRUE(passes(FloatConvCase(spec)));
    EXPECT_TRUE(passes(FloatConvCase(on_pixels(spec))));
    EXPECT_TRUE(passes(FloatConvCase(on_pixels(spec, LayerValues::int8))));
  }
}

TEST_P(FloatConvolution, SkipsPaddingThatNoWindowReads) {
  for (const ConvOptions& options :
       {ConvOptions{.stride = 50'001, .padding = 50'000},
        {.stride = 2, .padding = 50'000, .dilation = {100'000, 50'000}, .pad_value = 1},
        {.stride = {1, 90'000}, .padding = {1, 90'001, 0, 90'000}},
        {.stride = {700, 2}, .padding = {698, 0, 0, 0}, .dilation = {2, 1}}}) {
    SCOPED_TRACE(options.padding.top);
    FloatConvSpec spec{.x = {2, 5, 6, 3}, .filters = 3, .size = {2, 3}, .options = options};
    EXPECT_TRUE(passes(FloatConvCase(spec)));
    EXPECT_TRUE(passes(FloatConvCase(on_pixels(spec))));
    spec.options.groups = 3;
    EXPECT_TRUE(passes(FloatConvCase(spec)));
  }
}

TEST_P(FloatConvolution, AddsLongSumsInRuns) {
  for (const int64_t taps : {256, 257, 320}) {
    SCOPED_TRACE(taps);
    for (const int64_t filters : {3, 17, 33}) {
      FloatConvSpec spec{.x = {3, 1, 1, taps}, .filters = filters};
      EXPECT_TRUE(passes(FloatConvCase(spec)));
      spec.thresholded = true;
      EXPECT_TRUE(passes(FloatConvCase(spec)));
    }
    EXPECT_TRUE(passes(FloatConvCase(
        {.x = {1, 1, taps + 2, 3}, .filters = 3, .size = {1, taps}, .options = {.groups = 3}})));
  }
}

TEST_P(FloatConvolution, PoolsBeforeItsThresholds) {
  for (const int64_t filters : {3, 40}) {
    for (const Size2d pool : {Size2d(2), Size2d(1, 3), Size2d(5, 9)}) {
      const FloatConvSpec spec{.x = {2, 5, 10, 1},
                               .filters = filters,
                               .size = {1, 2},
                               .thresholded = true,
                               .pool = pool};
      EXPECT_TRUE(passes(FloatConvCase(spec)));
      EXPECT_TRUE(passes(FloatConvCase(on_pixels(spec))));
    }
  }
}

TEST_P(FloatConvolution, TakesGroups) {
  for (const auto& [channels, filters, groups] : {std::array<int64_t, 3>{6, 9, 3},
                                                  {2, 2, 2},
                                                  {35, 35, 35},
                                                  {3, 6, 3},
                                                  {7, 35, 7},
                                                  {2, 18, 2},
                                                  {2, 38, 2},
                                                  {2, 96, 2}}) {
    EXPECT_TRUE(passes(FloatConvCase(
        {.x = {2, 3, 4, channels}, .filters = filters, .size = 2, .options = {.groups = groups}})));
  }
}

TEST_P(FloatConvolution, TakesFewFiltersAsPlanes) {
  for (const FloatConvSpec& spec : std::initializer_list<FloatConvSpec>{
           {.x = {1, 17, 19, 8}, .filters = 1, .size = 3},
           {{2, 9, 40, 6}, 6, {3, 7}, {.padding = {1, 3}, .dilation = {2, 1}, .groups = 2}},
           {.x = {1, 36, 40, 30}, .filters = 2, .size = 3, .options = {.dilation = {2, 3}}},
           {.x = {2, 41, 44, 4}, .filters = 3, .size = 7, .options = {.stride = 2, .padding = 3}},
           {.x = {1, 50, 30, 2},
            .filters = 4,
            .size = {9, 4},
            .options = {.stride = {3, 1}, .padding = {0, 1, 2, 3}, .groups = 2, .pad_value = 1}}}) {
    SCOPED_TRACE(to_string(spec.x));
    const cases::Probe probe;
    EXPECT_TRUE(passes(FloatConvCase(spec)));
    EXPECT_TRUE(probe.taken().contains("layers/conv_planar"));
  }
}

TEST_P(FloatConvolution, TakesABatchOfSeveralSubBatches) {
  const FloatConvSpec spec{.x = {250, 1, 1, 2}, .filters = 3};
  EXPECT_TRUE(passes(FloatConvCase(spec)));
  EXPECT_TRUE(passes(FloatConvCase(on_pixels(spec))));
}

TEST(FloatConvMemory, SmallGroupsSharePanels) {
  const std::vector<float> weights(128 * 3 * 3 * 4);
  const FloatConv conv({8, 8, 128}, {weights.data(), {128, 3, 3, 4}}, {.groups = 32});
  EXPECT_LT(conv.weight_bytes(), 5 * std::ssize(weights));
}

TEST_P(FloatConvolution, SumsOfPixelsNeverOverflow) {
  for (const auto& [taps, weight] : {std::array<int64_t, 2>{256, 1}, {257, 1}, {4, 64}, {2, 65}}) {
    SCOPED_TRACE(taps);
    EXPECT_TRUE(passes(FloatConvCase(on_pixels(
        {.x = {2, 1, 1, taps}, .filters = 14, .largest_weight = weight}, LayerValues::extremes))));
  }
}

TEST_P(FloatConvolution, NoticesOneValueThatIsNoPixel) {
  for (const float value : {256.0F, -1.0F, 128.0F, -129.0F, 7.5F, 1e-30F, 65536.0F, 4e9F, nan}) {
    for (const LayerValues values : {LayerValues::uint8, LayerValues::int8}) {
      SCOPED_TRACE(value);
      EXPECT_TRUE(passes(FloatConvCase(
          on_pixels({.x = {1, 1, 3, 7}, .filters = 28, .last_value = value}, values))));
    }
  }
}

TEST_P(FloatConvolution, LargeLayersUseThreads) {
  const FloatConvSpec spec{.x = {1, 64, 64, 3}, .filters = 48, .size = 5};
  EXPECT_TRUE(passes(FloatConvCase(spec), 2));
  EXPECT_TRUE(passes(FloatConvCase(on_pixels(spec)), 2));
}

TEST_P(FloatConvolution, LargeLayersComeInBlocksAndSubBatches) {
  for (const FloatConvSpec& spec :
       {FloatConvSpec{.x = {1, 61, 67, 8}, .filters = 42, .options = {.groups = 2}},
        {.x = {1, 91, 91, 19}, .filters = 19, .size = 2, .options = {.groups = 19}},
        {.x = {1, 7, 9, 1024}, .filters = 288, .options = {.groups = 8}},
        {.x = {301, 3, 3, 40}, .filters = 21},
        {.x = {301, 3, 3, 40}, .filters = 21, .thresholded = true}}) {
    for (const int threads : {1, 2}) {
      SCOPED_TRACE(to_string(spec.x));
      EXPECT_TRUE(passes(FloatConvCase(spec), threads));
    }
  }
}

class FloatLayers : public OnEveryPath {};
INSTANTIATE_TEST_SUITE_P(, FloatLayers, testing::ValuesIn(paths()),
                         testing::PrintToStringParamName());

TEST_P(FloatLayers, ConvolvesOnEveryRoute) {
  for (const int64_t filters : {5, 21, 32}) {
    SCOPED_TRACE(filters);
    FloatConvSpec spec{.x = {2, 3, 4, 3}, .filters = filters, .size = 2};
    EXPECT_TRUE(passes_on_every_route(FloatConvCase(spec), context()));
    EXPECT_TRUE(passes_on_every_route(FloatConvCase(on_pixels(spec)), context()));
    spec.thresholded = true;
    EXPECT_TRUE(passes_on_every_route(FloatConvCase(spec), context()));
    const FloatConvSpec depthwise{
        .x = {1, 3, 4, filters}, .filters = filters, .size = 2, .options = {.groups = filters}};
    EXPECT_TRUE(passes_on_every_route(FloatConvCase(depthwise), context()));
  }
}

TEST_P(FloatLayers, PoolsOnEveryRoute) {
  for (const Shape& x : {Shape{2, 3, 13, 3}, {1, 21, 3, 2}}) {
    for (const int64_t stride : {1, 2}) {
      SCOPED_TRACE(to_string(x) + " stride " + std::to_string(stride));
      EXPECT_TRUE(passes_on_every_route(FloatPoolCase({x, true, {3, stride, 1}}), context()));
      EXPECT_TRUE(passes_on_every_route(FloatPoolCase({x, false, {3, stride, 1}}), context()));
    }
  }
}

TEST_P(FloatLayers, RowsOfEveryWidth) {
  for (const RowLayer layer : {RowLayer::pointwise, RowLayer::threshold, RowLayer::uint8,
                               RowLayer::int8, RowLayer::softmax, RowLayer::log_softmax}) {
    for (const int64_t channels : {1, 7, 8, 9, 20, 32, 43, 70}) {
      for (const Placement placement : cases::all_placements) {
        SCOPED_TRACE(cases::shape_name({static_cast<int64_t>(layer), channels}));
        EXPECT_TRUE(
            passes(RowLayerCase({layer, channels < 10 ? 11 : 3, channels, "mbrc", placement})));
      }
    }
  }
}

TEST_P(FloatLayers, PointwiseSkipsAbsentSteps) {
  for (const char* steps : {"", "m", "d", "b", "r", "s", "c", "mbrsc", "dbrsc"}) {
    SCOPED_TRACE(steps);
    EXPECT_TRUE(passes(RowLayerCase({RowLayer::pointwise, 2, 3, steps})));
    EXPECT_TRUE(passes(RowLayerCase({RowLayer::pointwise, 2, 35, steps})));
  }
}

TEST_P(FloatLayers, Pools) {
  const std::vector<PoolWindow> windows = {
      {},
      {.kernel_size = 2},
      {.kernel_size = 2, .ceil_mode = true},
      {.kernel_size = 3, .stride = 2, .padding = 1, .ceil_mode = true},
      {.kernel_size = Size2d(2, 3),
       .stride = Size2d(1, 4),
       .padding = {1, 2, 0, 1},
       .count_include_pad = false}};
  for (const int64_t channels : {1, 3, 6, 19, 70}) {
    for (size_t i = 0; i < 2 * windows.size(); ++i) {
      SCOPED_TRACE(cases::shape_name({channels, static_cast<int64_t>(i)}));
      EXPECT_TRUE(passes(FloatPoolCase({{2, 5, channels == 70 ? 4 : 23, channels},
                                        i % 2 == 0,
                                        windows[i / 2],
                                        cases::all_placements[(i + channels) % 4]})));
    }
  }
}

TEST_P(FloatLayers, PoolsNarrowImagesAndFlatRows) {
  for (const Shape& x : {Shape{2, 21, 4, 3},
                         {1, 37, 3, 9},
                         {1, 21, 3, 1},
                         {2, 3, 37, 1},
                         {1, 3, 21, 5},
                         {1, 4, 5, 35}}) {
    for (const int64_t stride : {1, 2}) {
      for (const Placement placement : cases::all_placements) {
        SCOPED_TRACE(to_string(x) + " stride " + std::to_string(stride));
        const PoolWindow window{3, stride, {2, 1, 0, 1}, true, placement == Placement::at_end};
        EXPECT_TRUE(passes(FloatPoolCase({x, true, window, placement})));
        EXPECT_TRUE(passes(FloatPoolCase({x, false, window, placement})));
      }
    }
  }
}

TEST_P(FloatLayers, AveragesLongWindowsInDouble) {
  for (const int64_t channels : {1, 3, 70}) {
    for (const PoolWindow& window : {PoolWindow{Size2d(8, 32)},
                                     {Size2d(9, 29), Size2d(1, channels < 70 ? 1 : 9), 1},
                                     {Size2d(9, 29), 2, 2, true, false}}) {
      SCOPED_TRACE(cases::shape_name({channels, window.padding.top}));
      EXPECT_TRUE(passes(FloatPoolCase({{1, 8, channels < 70 ? 47 : 32, channels}, true, window})));
    }
  }
}

TEST_P(FloatLayers, ANanWinsAMaxPool) {
  for (const int64_t channels : {1, 4, 70}) {
    std::vector<float> x(3 * channels), out(channels);
    for (int64_t cell = 0; cell < 3; ++cell) {
      std::iota(x.begin(), x.end(), 0.0F);
      std::fill_n(x.begin() + cell * channels, channels, nan);
      float_max_pool({x.data(), {1, 1, 3, channels}}, {out.data(), {1, 1, 1, channels}}, {},
                     context());
      EXPECT_THAT(out, testing::Each(testing::IsNan()));
    }
  }
}

TEST_P(FloatLayers, LargePoolsComeInPieces) {
  for (const Shape& x : {Shape{2, 2503, 9, 3}, {2, 151, 153, 3}, {701, 9, 7, 2}}) {
    for (const int threads : {1, 2}) {
      SCOPED_TRACE(to_string(x));
      EXPECT_TRUE(passes(FloatPoolCase({x, true, {3, 2, 1}}), threads));
    }
  }
}

TEST_P(FloatLayers, SoftmaxCrossesItsBlocks) {
  for (const RowLayer layer : {RowLayer::softmax, RowLayer::log_softmax}) {
    for (const auto& [rows, columns] :
         {std::array<int64_t, 2>{16, 2}, {311, 7}, {131, 9}, {43, 100}, {2, 4099}}) {
      SCOPED_TRACE(cases::shape_name({rows, columns}));
      EXPECT_TRUE(
          passes(RowLayerCase({layer, rows, columns, "", cases::all_placements[rows % 4]})));
    }
  }
}

TEST_P(FloatLayers, SoftmaxIsAccurateForEveryDifference) {
  constexpr int64_t rows = 701;
  std::vector<float> x(2 * rows), out(x.size());
  for (int64_t row = 0; row < rows; ++row) {
    x[2 * row] = static_cast<float>(row) * -0.1237F;
  }
  x[0] = -std::numeric_limits<float>::infinity();
  softmax({x.data(), {rows, 2}}, {out.data(), {rows, 2}}, context());
  for (int64_t row = 0; row < rows; ++row) {
    const double power = std::exp(double{x[2 * row]}), wanted = power / (1 + power);
    ASSERT_NEAR(out[2 * row], wanted, 4e-7 * wanted) << x[2 * row];
  }
}

TEST_P(FloatLayers, SoftmaxOfALargeRowSumsToOne) {
  constexpr int64_t classes = 1 << 20;
  std::vector<float> x(classes, -9), out(classes);
  x[0] = 0;
  softmax({x.data(), {1, classes}}, {out.data(), {1, classes}}, context());
  EXPECT_NEAR(std::accumulate(out.begin(), out.end(), 0.0), 1, 3e-7);
}

TEST_P(FloatLayers, NansReachTheOutput) {
  const std::array x = {1.0F, nan, 2.0F, 0.0F, 0.0F, 0.0F, 0.0F, 0.0F, 0.0F};
  std::vector<float> out(3);
  pointwise({x.data(), {1, 3}}, {.lowest = 0, .highest = 1}, {out.data(), {1, 3}}, context());
  EXPECT_THAT(out, testing::ElementsAre(1, testing::IsNan(), 1));
  const std::vector<float> nans(40, nan), slope(40, 0.5);
  out.resize(40);
  pointwise({nans.data(), {1, 40}},
            {.slope = View<const float, 1>(slope), .lowest = 0, .highest = 1},
            {out.data(), {1, 40}}, context());
  EXPECT_THAT(out, testing::Each(testing::IsNan()));
  for (const int64_t columns : {3, 9}) {
    for (const auto layer : {softmax, log_softmax}) {
      out.assign(columns, 0);
      layer({x.data(), {1, columns}}, {out.data(), {1, columns}}, context());
      EXPECT_THAT(out, testing::Each(testing::IsNan()));
    }
  }
}

TEST_P(FloatLayers, LargeArraysUseThreads) {
  for (const RowLayer layer : {RowLayer::pointwise, RowLayer::threshold}) {
    EXPECT_TRUE(passes(RowLayerCase({layer, 5001, 101}), 2));
  }
  for (const int64_t columns : {7, 11}) {
    EXPECT_TRUE(passes(RowLayerCase({RowLayer::softmax, 7001, columns}), 2));
  }
  EXPECT_TRUE(passes(FloatPoolCase({{1, 45, 45, 64}, true, {.kernel_size = 3, .stride = 1}}), 2));
}

TEST(FloatLayerErrors, NameTheArgumentAndTheRule) {
  std::vector<float> in(64), result(64);
  const FloatRows x(in.data(), {2, 4});
  const View<float, 2> out(result.data(), {2, 4});
  const View<const float, 1> three(in.data(), {3}), four(in.data(), {4});
  EXPECT_TRUE(refuses([&] { pointwise(x, {.bias = three}, out); }, ErrorCode::bad_shape,
                      {"pointwise", "bias", "[3]", "[4]"}));
  EXPECT_TRUE(
      refuses([&] { pointwise(x, {.residual = out}, out); }, ErrorCode::overlap, {"residual"}));
  EXPECT_TRUE(
      refuses([&] { pointwise(x, {.lowest = nan}, out); }, ErrorCode::bad_value, {"lowest"}));
  EXPECT_TRUE(refuses([&] { softmax(x, {result.data(), {2, 3}}); }, ErrorCode::bad_shape, {"out"}));
  std::array<uint32_t, 2> words{};
  const std::array<uint32_t, 1> spare{16};
  EXPECT_TRUE(refuses([&] { threshold_bits(x, {four, spare}, {words.data(), {2, 1}}); },
                      ErrorCode::bad_value, {"flip", "spare"}));
  EXPECT_TRUE(refuses([] { float_pool_shape({4, 4, 1}, {.kernel_size = 2, .padding = 2}); },
                      ErrorCode::bad_value, {"padding", "smaller"}));
  EXPECT_TRUE(refuses([] { float_pool_shape({4, 4, 1}, {.kernel_size = 5}); }, ErrorCode::bad_shape,
                      {"[5, 5]", "[4, 4]"}));
  EXPECT_TRUE(refuses([] { float_conv_shape({4, 4, 6}, {4, 1, 1, 2}, {.groups = 3}); },
                      ErrorCode::bad_value, {"groups is 3"}));
  EXPECT_TRUE(refuses([] { float_conv_shape({4, 4, 1}, {1, 1, 1, 1}, {.padding = 1 << 20}); },
                      ErrorCode::too_large, {"padded image"}));

  const FloatConv conv({2, 2, 1}, {in.data(), {1, 1, 1, 1}}, {.padding = 1});
  std::vector<std::byte> scratch(conv.scratch_bytes());
  const View<float, 4> padded(result.data(), {1, 4, 4, 1});
  EXPECT_TRUE(refuses([&] { conv.run({in.data(), {1, 2, 2, 1}}, padded, {}); },
                      ErrorCode::bad_shape, {"scratch"}));
  EXPECT_TRUE(refuses([&] { conv.run({in.data(), {1, 2, 2, 1}, {8, 4, 1, 1}}, padded, scratch); },
                      ErrorCode::bad_layout, {"x", "dense"}));
}

}  // namespace
}  // namespace sylvite::test
