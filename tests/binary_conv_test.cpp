#include "kernels/binary_conv.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>
#include <vector>

#include "tests/cases/binary_conv/case.h"
#include "tests/support/support.h"

namespace sylvite::test {
namespace {

using cases::all_conv_outputs;
using cases::all_placements;
using cases::BinaryConvCase;
using cases::BinaryConvSpec;
using cases::BitPoolCase;
using cases::ConvOutput;
using cases::ConvResidual;
using cases::Placement;
using runtime::ShapeClass;
using testing::Each;

class BinaryConv : public OnEveryPath {
 protected:
  static void expect_every_output(BinaryConvSpec spec, int threads = 1) {
    for (const ConvOutput output : all_conv_outputs) {
      spec.output = output;
      EXPECT_TRUE(passes(BinaryConvCase(spec), threads));
    }
  }

  static void expect_every_route(BinaryConvSpec spec, int threads = 1) {
    for (const ConvOutput output : all_conv_outputs) {
      spec.output = output;
      EXPECT_TRUE(passes_on_every_route(BinaryConvCase(spec), context(threads)));
    }
  }
};
INSTANTIATE_TEST_SUITE_P(, BinaryConv, testing::ValuesIn(paths()),
                         testing::PrintToStringParamName());

class BinaryConvClasses : public BinaryConv {};
INSTANTIATE_TEST_SUITE_P(, BinaryConvClasses,
                         testing::ValuesIn(paths({ShapeClass::general, ShapeClass::few_rows})),
                         testing::PrintToStringParamName());

TEST_P(BinaryConvClasses, CountsAnyNumberOfPatchesChannelsAndFilters) {
  int64_t turn = 0;
  for (const int64_t channels : {1, 31, 32, 48, 480, 481, 993}) {
    for (const int64_t outputs : {1, 17, 33, 96, 161}) {
      EXPECT_TRUE(passes(BinaryConvCase({.images = 1 + turn++ % 5,
                                         .channels = channels,
                                         .outputs = outputs,
                                         .placement = Placement::at_end})));
    }
  }
}

TEST_P(BinaryConvClasses, CountsDeepFiltersWithoutOverflow) {
  for (const int64_t channels : {65'504, 65'537}) {
    expect_every_output({.channels = channels, .outputs = 3, .opposite = true});
  }
  expect_every_output(
      {.image = 46, .channels = 3, .outputs = 3, .kernel = 46, .options = {.groups = 3}});
  expect_every_output({.image = 2,
                       .channels = 35'003,
                       .outputs = 2,
                       .kernel = 2,
                       .options = {.padding = {1, 0, 0, 0}},
                       .pool = {2, 1}});
}

TEST_P(BinaryConv, MatchesTheReferenceOnRandomLayers) {
  for (uint64_t seed = 0; seed < 24; ++seed) {
    EXPECT_TRUE(
        passes_on_every_route(BinaryConvCase(cases::random_binary_conv_spec(seed)), context()));
  }
}

TEST_P(BinaryConv, MatchesTheReferenceOnALargeNumberOfRandomLayers) {
  for (uint64_t seed = 24; seed < 550; ++seed) {
    BinaryConvCase layer(cases::random_binary_conv_spec(seed));
    EXPECT_TRUE(seed % 8 == 0 ? passes_on_every_route(std::move(layer), context())
                              : passes(std::move(layer)));
  }
}

TEST_P(BinaryConv, TakesEachRouteForNarrowLayers) {
  expect_every_route({.image = {2, 3}, .channels = 40, .outputs = 5});
  expect_every_route({.image = 2, .channels = 39, .outputs = 39, .options = {.groups = 13}});
  expect_every_route(
      {.image = {1, 9}, .channels = 7, .outputs = 7, .kernel = {1, 2}, .options = {.groups = 7}});
}

TEST_P(BinaryConv, CutsLargeLayersForTheGenericKernels) {
  cases::Probe probe;
  probe.switch_off("binary_conv/gathered");
  expect_every_output({.images = 2,
                       .image = {9, 31},
                       .channels = 130,
                       .outputs = 75,
                       .kernel = 3,
                       .options = {.padding = {7, 1, 0, 2}},
                       .pool = {2, 1},
                       .residual = ConvResidual::in_place,
                       .placement = Placement::reversed},
                      3);
}

TEST_P(BinaryConv, GivesTheSameResultsWithTheLeastThresholds) {
  namespace ours = thresholds::binary_conv;
  for (runtime::Threshold* threshold :
       {&ours::tile_patches, &ours::block_filters, &ours::most_narrow_filters,
        &ours::depthwise_tile_bytes, &ours::pool_tile_words}) {
    const runtime::Threshold usual = *threshold;
    threshold->values.fill(threshold->least);
    for (const int64_t groups : {1, 35}) {
      EXPECT_TRUE(passes(BinaryConvCase({.image = {4, 9},
                                         .channels = 35,
                                         .outputs = 35,
                                         .kernel = 2,
                                         .options = {.padding = 1, .groups = groups},
                                         .output = ConvOutput::bits,
                                         .pool = {2, 1}})));
    }
    EXPECT_TRUE(passes(BitPoolCase({1, {3, 70}, 1, {.size = 3, .padding = 1}, true})));
    *threshold = usual;
  }
}

TEST_P(BinaryConv, CutsImagesIntoTilesInAnyLayout) {
  for (const Placement placement : all_placements) {
    expect_every_output({.images = 2,
                         .image = {9, 15},
                         .channels = 4,
                         .outputs = 9,
                         .kernel = 3,
                         .options = {.padding = 1},
                         .pool = {1, 3},
                         .residual = ConvResidual::separate,
                         .placement = placement,
                         .seed = 2});
  }
}

TEST_P(BinaryConv, ReadsPointwiseLayersInPlace) {
  for (const Placement placement : all_placements) {
    for (const auto& [channels, outputs] : {std::pair{3, 5}, {15, 17}, {70, 33}}) {
      expect_every_output({.images = 2,
                           .image = {5, 13},
                           .channels = channels,
                           .outputs = outputs,
                           .placement = placement});
    }
  }
}

TEST_P(BinaryConv, SharesLargePointwiseLayersAmongThreads) {
  expect_every_output({.images = 3, .image = {67, 101}, .channels = 45, .outputs = 40}, 3);
}

TEST_P(BinaryConv, CutsManyFiltersIntoBlocks) {
  expect_every_output({.channels = 40, .outputs = 1100, .residual = ConvResidual::in_place});
  expect_every_output(
      {.image = 10, .channels = 3, .outputs = 300, .options = {.padding = {0, 1}, .groups = 1}});
  expect_every_output({.images = 100, .channels = 4, .outputs = 300, .options = {.groups = 2}});
}

TEST_P(BinaryConv, JoinsNarrowGroups) {
  for (const auto& [groups, channels, outputs] : {std::array<int64_t, 3>{64, 1, 1},
                                                  {37, 1, 1},
                                                  {5, 1, 1},
                                                  {19, 1, 2},
                                                  {13, 3, 3},
                                                  {9, 5, 8}}) {
    for (const int64_t pad_value : {-1, 0, 1}) {
      expect_every_output({.image = {2, 3},
                           .channels = groups * channels,
                           .outputs = groups * outputs,
                           .kernel = 3,
                           .options = {.padding = 1, .pad_value = pad_value, .groups = groups},
                           .placement = Placement::at_end});
    }
  }
}

TEST_P(BinaryConv, ReadsOnlyPaddingWhereTheWindowMissesTheImage) {
  for (const int64_t pad_value : {-1, 0, 1}) {
    for (const int64_t image : {0, 1}) {
      expect_every_route({.image = image,
                          .channels = 20,
                          .outputs = 2,
                          .kernel = 2,
                          .options = {.dilation = 3, .padding = 4, .pad_value = pad_value}});
    }
  }
}

/// Padding of 1 differs from every weight of the opposite filters, which fills the byte counters.
TEST_P(BinaryConv, CountsDepthwiseFiltersOfManyTaps) {
  for (const bool opposite : {false, true}) {
    EXPECT_TRUE(passes(BinaryConvCase({.image = {1, opposite ? 2 : 5},
                                       .channels = 3,
                                       .outputs = 3,
                                       .kernel = 23,
                                       .options = {.padding = 11, .pad_value = 1, .groups = 3},
                                       .opposite = opposite})));
  }
}

TEST_P(BinaryConv, MatchesTheReferenceOnRandomDepthwiseLayers) {
  for (uint64_t seed = 0; seed < 30; ++seed) {
    BinaryConvSpec spec = cases::random_binary_conv_spec(seed);
    spec.channels = spec.outputs = spec.options.groups = 2 + static_cast<int64_t>(seed * 7 % 45);
    EXPECT_TRUE(seed % 2 == 0 ? passes_on_every_route(BinaryConvCase(spec), context())
                              : passes(BinaryConvCase(spec)));
  }
}

TEST_P(BinaryConv, CountsNeighbouringWindowsOfNarrowPixelsTogether) {
  for (const auto& [channels, width, kernel] : {std::array<int64_t, 3>{2, 8, 3},
                                                {8, 9, 3},
                                                {7, 11, 3},
                                                {9, 9, 3},
                                                {16, 10, 3},
                                                {3, 18, 12}}) {
    expect_every_output({.images = 2,
                         .image = {kernel, width},
                         .channels = channels,
                         .outputs = channels,
                         .kernel = kernel,
                         .options = {.padding = 1, .groups = channels},
                         .placement = Placement::at_end});
  }
}

/// Parts of rows, whole rows and whole images; then windows that are far apart, and one whose
/// signs pass the stack.
TEST_P(BinaryConv, CutsLargeDepthwiseLayersIntoTiles) {
  size_t turn = 0;
  for (const auto& [images, height, width, channels, kernel, stride, dilation] :
       {std::array<int64_t, 7>{2, 5, 1101, 9, 3, 1, 1},
        {1, 3, 4503, 8, 3, 1, 1},
        {3, 190, 31, 5, 3, 1, 2},
        {2, 61, 47, 70, 3, 2, 1},
        {203, 4, 5, 33, 2, 1, 1},
        {1, 9, 9, 999, 5, 1, 1},
        {1, 90, 300, 17, 2, 3, 40},
        {1, 36, 36, 20, 35, 1, 1},
        {2, 47, 50, 33, 21, 1, 2}}) {
    for (const int threads : {1, 3}) {
      expect_every_output(
          {.images = images,
           .image = {height, width},
           .channels = channels,
           .outputs = channels,
           .kernel = kernel,
           .options = {.stride = stride, .dilation = dilation, .padding = 1, .groups = channels},
           .pool = turn % 4 == 1 || turn % 4 == 2 ? 3 : 1,
           .residual = ConvResidual::in_place,
           .placement = all_placements[turn++ % all_placements.size()]},
          threads);
    }
  }
}

TEST_P(BinaryConv, TakesDepthwisePixelsThatAreALargeDistanceApart) {
  constexpr int64_t gap = (int64_t{1} << 29) + 1, bytes = (gap + 1) * 4;
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(pages, MAP_FAILED);
  const View<uint32_t, 4> image(static_cast<uint32_t*>(pages), {1, 2, 1, 1}, {0, gap, 0, 1});
  image(0, 0, 0, 0) = 0b01;
  image(0, 1, 0, 0) = 0b10;
  const std::array<uint32_t, 2> ones = {1, 1};
  std::array<int32_t, 4> dots{};
  binary_conv2d(image, BinaryFilters({ones.data(), {2, 1, 1, 1}}, 2, {.groups = 2}),
                {dots.data(), {1, 2, 1, 2}}, context());
  EXPECT_THAT(dots, testing::ElementsAre(1, -1, -1, 1));
  munmap(pages, bytes);
}

TEST_P(BinaryConv, PoolsWindowsUpToTheLimit) {
  EXPECT_TRUE(passes(BinaryConvCase(
      {.image = {17, 25}, .channels = 16, .outputs = 33, .output = ConvOutput::bits, .pool = 8})));
}

TEST_P(BinaryConv, TakesPatchesThatAreTooLargeForTheStack) {
  expect_every_output({.image = {8, 9},
                       .channels = 2 * max_stack_depth / 64,
                       .outputs = 2,
                       .kernel = 8,
                       .pool = {1, 2}});
}

TEST_P(BinaryConv, SharesLargeLayersAmongThreads) {
  const BinaryConvOptions same{.padding = 1};
  expect_every_output({.image = 7, .channels = 256, .outputs = 300, .kernel = 3, .options = same},
                      3);
  expect_every_output(
      {.image = 56, .channels = 64, .outputs = 64, .kernel = 3, .options = same, .pool = 2}, 3);
  expect_every_output({.image = 20,
                       .channels = 300,
                       .outputs = 150,
                       .kernel = 3,
                       .options = {.padding = 1, .groups = 3}},
                      3);
}

TEST_P(BinaryConv, GivesEachPadValueItsOwnSumsAndBits) {
  const std::vector<uint32_t> ones(9, 1);
  const std::array<int32_t, 1> threshold = {5};
  const BitImages image(ones.data(), {1, 2, 2, 1});
  for (const auto& [pad_value, sum, bit] : {std::array{0, 4, 0}, {1, 9, 1}, {-1, -1, 0}}) {
    const BinaryFilters filters({ones.data(), {1, 3, 3, 1}}, 1,
                                {.padding = 1, .pad_value = pad_value});
    std::array<int32_t, 4> sums{};
    std::array<uint32_t, 4> bits{7, 7, 7, 7};
    binary_conv2d(image, filters, {sums.data(), binary_conv2d_shape(image, filters)}, context());
    binary_conv2d(image, filters, {bits.data(), binary_conv2d_bits_shape(image, filters)},
                  {.thresholds = threshold}, context());
    EXPECT_THAT(sums, Each(sum));
    EXPECT_THAT(bits, Each(bit));
  }
}

TEST_P(BinaryConv, TakesAnEmptyBatch) {
  expect_every_output({.images = 0, .image = 3, .channels = 8, .outputs = 8});
}

TEST_P(BinaryConv, PoolsBitsOverAnyWindow) {
  size_t turn = 0;
  for (const int64_t words : {1, 2, 3, 5, 9}) {
    for (const Window& window : {Window{.size = 2, .stride = 2},
                                 {.size = 3, .stride = 2, .padding = 1},
                                 {.size = {1, 9}, .stride = {3, 1}, .padding = {0, 8, 0, 2}}}) {
      const Placement placement = all_placements[turn++ % all_placements.size()];
      EXPECT_TRUE(passes_on_every_route(
          BitPoolCase({2, {5, 4}, words, window, turn % 2 == 0, placement}), context()));
    }
  }
  EXPECT_TRUE(passes(BitPoolCase({1, {40, 2}, 1, {.size = 2}})));
}

TEST_P(BinaryConv, PoolsBitsOfWideRowsAndAcrossTiles) {
  bool flip = false;
  for (const auto& [images, height, width, words] : {std::array<int64_t, 4>{3, 3, 19, 1},
                                                     {2, 4, 13, 3},
                                                     {1, 3, 4, 17},
                                                     {1, 3, 3, 40},
                                                     {1, 5, 700, 2},
                                                     {1, 3, 1400, 3}}) {
    for (const Window& window : {Window{.size = 2, .stride = {1, 2}},
                                 {.size = 3, .padding = 1},
                                 {.size = {2, 4}, .stride = {2, 3}, .padding = {1, 3, 0, 2}}}) {
      for (const Placement placement : {Placement::at_end, Placement::reversed}) {
        EXPECT_TRUE(passes(BitPoolCase({images, {height, width}, words, window, flip, placement})));
      }
      flip = !flip;
    }
  }
}

TEST_P(BinaryConv, PoolsBitsOfNarrowPixelsWithGapsAcrossTiles) {
  for (const Window& window : {Window{.size = 2, .stride = 2}, {.size = 5, .padding = 4}}) {
    for (const int threads : {1, 3}) {
      const bool flip = threads > 1;
      EXPECT_TRUE(passes(BitPoolCase({2, {201, 46}, 1, window, flip, Placement::padded}), threads));
      EXPECT_TRUE(passes(BitPoolCase({45, {7, 9}, 3, window, flip, Placement::reversed}), threads));
    }
  }
}

TEST_P(BinaryConv, PoolsBitsOfLargeRowsInStrips) {
  for (const Window& window : {Window{.size = 2, .stride = 2},
                               {.size = 5, .padding = 4},
                               {.size = 2, .stride = {1, 70}}}) {
    for (const int threads : {1, 3}) {
      const bool flip = threads > 1;
      EXPECT_TRUE(
          passes(BitPoolCase({1, {2, 50'001}, 1, window, flip, Placement::at_end}), threads));
      EXPECT_TRUE(passes(BitPoolCase({2, {2, 1201}, 7, window, flip, Placement::padded}), threads));
    }
  }
}

TEST_P(BinaryConv, PoolsBitsOfLargeBatchesOnAnyThreads) {
  for (const int64_t side : {9, 150}) {
    const Window window{.size = 3, .stride = 2, .padding = 1};
    EXPECT_TRUE(passes(BitPoolCase({20'000 / side / 9, side, 3, window, side == 9}), 3));
  }
}

TEST(BinaryFilters, TakeOneBitForEachWeight) {
  const std::vector<uint32_t> words(size_t{256} * 9 * 8);
  const BitImages weights(words.data(), {256, 3, 3, 8});
  EXPECT_EQ(BinaryFilters(weights, 256, {.padding = 1, .pad_value = 1}).bytes(), 73'728);
  EXPECT_EQ(BinaryFilters(weights, 256, {.padding = 1}).bytes(), 73'728 + 256 * 10 * 4);
  EXPECT_EQ(BinaryFilters({words.data(), {64, 3, 3, 1}}, 64, {.groups = 64}).bytes(), 64 * 9 / 8);
  EXPECT_EQ(BinaryFilters({words.data(), {32, 2, 2, 1}}, 16).bytes(), 32 * 4 * 2);
}

TEST(BinaryFilters, GiveTheirWeightsBackWithoutSpareBits) {
  cases::Random random(1);
  for (const auto& [groups, channels, outputs] :
       {std::array<int64_t, 3>{1, 64, 33}, {1, 44, 5}, {37, 1, 1}, {3, 35, 7}, {2, 20, 40}}) {
    const BitImages::Extents shape{groups * outputs, 2, 3, packed_words(channels)};
    std::vector<uint32_t> words(shape[0] * 6 * shape[3]), copy(words.size());
    std::ranges::generate(words, [&] { return static_cast<uint32_t>(random()); });
    BinaryFilters({words.data(), shape}, groups * channels, {.groups = groups})
        .copy_to({copy.data(), shape});
    for (size_t last = shape[3] - 1; last < words.size(); last += shape[3]) {
      words[last] &= UINT32_MAX >> (32 * shape[3] - channels);
    }
    EXPECT_EQ(copy, words);
  }
}

TEST(BinaryFilters, RefuseWhatDoesNotFit) {
  using enum ErrorCode;
  const std::vector<uint32_t> words(1000);
  const auto prepare = [&](BitImages::Extents shape, int64_t channels, BinaryConvOptions options) {
    return [&words, shape, channels, options] {
      (void)BinaryFilters({words.data(), shape, {0, 0, 0, 1}}, channels, options);
    };
  };
  EXPECT_TRUE(refuses(prepare({4, 3, 3, 1}, 0, {}), bad_value, {"channels is 0"}));
  EXPECT_TRUE(refuses(prepare({4, 3, 3, 1}, 33, {}), bad_shape, {"33 channels", "2 words"}));
  EXPECT_TRUE(refuses(prepare({0, 3, 3, 1}, 8, {}), bad_shape, {"at least one filter"}));
  EXPECT_TRUE(refuses(prepare({4, 0, 3, 1}, 8, {}), bad_value, {"kernel size"}));
  for (const int64_t groups : {0, 3, 8}) {
    EXPECT_TRUE(refuses(prepare({4, 3, 3, 1}, 8, {.groups = groups}), bad_value, {"groups is"}));
  }
  EXPECT_TRUE(refuses(prepare({4, 3, 3, 1}, 8, {.pad_value = 2}), bad_value, {"pad_value is 2"}));
  EXPECT_TRUE(refuses(prepare({4, 3, 3, 1}, 8, {.stride = 0}), bad_value, {"stride"}));
  EXPECT_TRUE(refuses(prepare({1, 1024, 1024, 1}, 17, {}), too_large, {"16777216 weights"}));
}

TEST(SignThresholds, GiveTheSignOfEveryDot) {
  const std::array values = {0.0, -0.0, 5e-324, -5e-324, 0.1, -0.1, 1.0, -3.0, 1e308, -1e308};
  std::vector<double> gain, offset;
  for (const double value : values) {
    gain.insert(gain.end(), values.size(), value);
    offset.insert(offset.end(), values.begin(), values.end());
  }
  for (const bool zero_is_positive : {false, true}) {
    std::vector<int32_t> thresholds(gain.size());
    std::vector<uint32_t> flip(4, ~0U);
    sign_thresholds(gain, offset, thresholds, flip, zero_is_positive);
    EXPECT_EQ(flip.back() >> 4, 0);
    for (size_t o = 0; o < gain.size(); ++o) {
      for (const int32_t dot : {-(1 << 24), -31, -30, -10, -1, 0, 1, 3, 10, 11, 30, 1 << 24}) {
        const volatile double product = gain[o] * dot;  // Rounded before the sum.
        const double sum = product + offset[o];
        EXPECT_EQ((dot > thresholds[o]) != (((flip[o / 32] >> (o % 32)) & 1) == 1),
                  zero_is_positive ? sum >= 0 : sum > 0)
            << gain[o] << " * " << dot << " + " << offset[o];
      }
    }
  }
}

TEST(SignThresholds, RefuseBadArgumentsAndWriteNothing) {
  using enum ErrorCode;
  const std::vector<double> two = {1, 2}, three = {1, 2, 3}, infinite = {1, INFINITY};
  std::vector<int32_t> thresholds(2, 5);
  std::vector<uint32_t> word(1, 5), words(2, 5);
  const auto with = [&](View<const double, 1> gain, View<const double, 1> offset,
                        View<uint32_t, 1> flip) {
    return [=, &thresholds] { sign_thresholds(gain, offset, thresholds, flip); };
  };
  EXPECT_TRUE(refuses(with(infinite, two, word), bad_value, {"gain[1] is inf", "finite"}));
  EXPECT_TRUE(refuses(with(two, three, word), bad_shape, {"offset has shape [3]"}));
  EXPECT_TRUE(refuses(with(three, three, word), bad_shape, {"thresholds has shape [2]"}));
  EXPECT_TRUE(refuses(with(two, two, words), bad_shape, {"flip has shape [2]"}));
  const View<uint32_t, 1> inside(reinterpret_cast<uint32_t*>(thresholds.data()), {1});
  EXPECT_TRUE(refuses(with(two, two, inside), overlap, {"thresholds"}));
  EXPECT_THAT(thresholds, Each(5));
  EXPECT_THAT(word, Each(5));
}

TEST(BinaryConvErrors, NameTheArgumentAndWriteNothing) {
  using enum ErrorCode;
  std::vector<uint32_t> words(1000, 5);
  std::vector<float> floats(1000, 5);
  const std::vector<int32_t> levels(4);
  const BinaryFilters filters({words.data(), {4, 3, 3, 1}}, 8);
  const BitImages x(words.data(), {1, 12, 12, 1});
  const View<uint32_t, 4> bits(&words[500], {1, 10, 10, 1});
  const View<float, 4> out(floats.data(), {1, 10, 10, 4});
  const auto to_bits = [&](const BitImages& images, const ConvThresholds& output) {
    return [=, &filters] { binary_conv2d(images, filters, bits, output); };
  };
  const auto to_floats = [&](const ConvFloatOutput& output) {
    return [=, &filters] { binary_conv2d(x, filters, out, output); };
  };
  const View<const float, 1> three(&floats[900], {3});
  EXPECT_TRUE(refuses(to_bits({x.data(), {1, 12, 12, 2}}, {levels}), bad_shape, {"x has shape"}));
  EXPECT_TRUE(refuses(to_bits(x.slice(1, 0, 2), {levels}), bad_shape, {"must fit"}));
  EXPECT_TRUE(refuses(to_bits(x.slice(1, 0, 11), {levels}), bad_shape, {"out has shape"}));
  EXPECT_TRUE(refuses(to_bits({&words[400], x.extents()}, {levels}), overlap, {"with x"}));
  EXPECT_TRUE(refuses(to_bits(x, {{levels.data(), {3}}}), bad_shape, {"thresholds has shape"}));
  EXPECT_TRUE(refuses(to_bits(x, {levels, {{x.data(), {4}}}}), bad_shape, {"flip has shape"}));
  EXPECT_TRUE(refuses(to_bits(x, {.thresholds = levels, .pool = 0}), bad_value, {"pool is"}));
  EXPECT_TRUE(refuses(to_bits(x, {.thresholds = levels, .pool = 11}), bad_value, {"[10, 10]"}));
  EXPECT_TRUE(refuses(to_bits(x, {.thresholds = levels, .pool = 9}), too_large, {"64 cells"}));
  EXPECT_TRUE(refuses(to_floats({.scale = three}), bad_shape, {"scale has shape"}));
  EXPECT_TRUE(refuses(to_floats({.bias = three}), bad_shape, {"bias has shape"}));
  EXPECT_TRUE(refuses(to_floats({.residual = out.slice(1, 0, 9)}), bad_shape, {"residual"}));
  EXPECT_TRUE(refuses(to_floats({.residual = out.slice(1, 1, 10)}), overlap, {"residual"}));

  const auto pool = [&](const Window& window) { return [=] { max_pool_bits(x, bits, window); }; };
  EXPECT_TRUE(refuses(pool({.size = 2}), bad_shape, {"max_pool_bits: out has shape"}));
  EXPECT_TRUE(refuses(pool({.size = 2, .dilation = 2}), bad_value, {"dilation is [2, 2]"}));
  EXPECT_TRUE(refuses(pool({.size = 2, .padding = 2}), bad_value, {"less than the kernel size"}));
  EXPECT_THAT(words, Each(5));
  EXPECT_THAT(floats, Each(5));
}

}  // namespace
}  // namespace sylvite::test
