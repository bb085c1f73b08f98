#include <array>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <memory>
#include <numeric>
#include <tuple>

#include "tests/cases/image_to_tensor/case.h"
#include "tests/support/support.h"

namespace sylvite::test {
namespace {

using cases::Framing;
using cases::GuardedArray;
using cases::ImageSpec;
using cases::ImageToTensorCase;
using cases::Placement;
using cases::random_image_options;

class ImageToTensor : public OnEveryPath {
 protected:
  cases::Random random_{6};
};

INSTANTIATE_TEST_SUITE_P(, ImageToTensor, testing::ValuesIn(paths()),
                         testing::PrintToStringParamName());

TEST_P(ImageToTensor, MatchesTheFormulaBitForBit) {
  for (const int64_t channels : {1, 2, 3, 4, 7}) {
    for (const int64_t width : {0, 1, 5, 8, 15, 16, 17, 33, 70}) {
      for (const Framing framing :
           {Framing::whole, Framing::crop, Framing::no_alpha, Framing::backwards}) {
        for (const int placement : {0, 2}) {
          EXPECT_TRUE(passes_on_every_route(
              ImageToTensorCase({.batch = random_.between(1, 2),
                                 .height = random_.between(1, 4),
                                 .width = width,
                                 .channels = channels,
                                 .options = random_image_options(channels, random_),
                                 .framing = framing,
                                 .in_placement = cases::all_placements[placement + random_() % 2],
                                 .out_placement = cases::all_placements[random_() % 4]}),
              context()));
        }
      }
    }
  }
}

TEST_P(ImageToTensor, TakesScalesAtTheEndsOfTheirRange) {
  for (const double scale : {0.0, -0.0, 1.0, -1.0, 1e-20, -1e20, 1 - 0x1p-40}) {
    EXPECT_TRUE(passes_on_every_route(
        ImageToTensorCase({.width = 700, .options = {.scale = scale}}), context()));
  }
}

TEST_P(ImageToTensor, TheDefaultScaleEqualsADivisionBy255) {
  std::array<uint8_t, 256> values{};
  std::iota(values.begin(), values.end(), 0);
  std::array<float, 256> out{};
  image_to_tensor(View<uint8_t, 3>(values.data(), {1, 256, 1}),
                  View<float, 3>(out.data(), {1, 1, 256}), {}, context());
  for (const uint8_t value : values) {
    EXPECT_EQ(out[value], static_cast<float>(value) / 255) << int{value};
  }
}

TEST_P(ImageToTensor, TurnsBgrIntoRgb) {
  const std::array<uint8_t, 3> pixel = {0, 51, 255};
  std::array<float, 3> planes{};
  image_to_tensor(View<const uint8_t, 3>(pixel.data(), {1, 1, 3}),
                  View<float, 3>(planes.data(), {3, 1, 1}), {.swap_rb = true}, context());
  EXPECT_THAT(planes, testing::ElementsAre(1.0F, 0.2F, 0.0F));
}

TEST_P(ImageToTensor, LargeFramesMatchOnSeveralThreads) {
  for (const Framing framing : {Framing::whole, Framing::crop}) {
    const ImageSpec spec{.batch = 2,
                         .height = 301,
                         .width = 401,
                         .options = random_image_options(3, random_),
                         .framing = framing};
    EXPECT_TRUE(passes(ImageToTensorCase(spec), /*threads=*/3));
  }
}

TEST_P(ImageToTensor, RowsLongerThanATileMatch) {
  const ImageSpec spec{.height = 2, .width = 16'390, .channels = 1, .framing = Framing::crop};
  EXPECT_TRUE(passes_on_every_route(ImageToTensorCase(spec), context()));
}

TEST_P(ImageToTensor, ResizesBitForBit) {
  for (int i = 0; i < 200; ++i) {
    ASSERT_TRUE(
        passes_on_every_route(ImageToTensorCase(cases::random_resizing_spec(random_)), context()));
  }
}

TEST_P(ImageToTensor, ResizesDenseBytesUpToTheEndOfARow) {
  for (const int64_t channels : {1, 2, 3, 4}) {
    for (const int64_t width : {2, 9, 20, 33, 100}) {
      for (const int64_t resized : {16, 21, 50}) {
        ImageSpec spec{.height = 3,
                       .width = width,
                       .channels = channels,
                       .options = random_image_options(channels, random_),
                       .in_placement = Placement::at_end};
        spec.options.size = {5, resized};
        EXPECT_TRUE(passes(ImageToTensorCase(spec)));
      }
    }
  }
}

TEST_P(ImageToTensor, ResizesInSeveralTiles) {
  for (const bool antialias : {false, true}) {
    // Many columns of the result, many of the image, more than a band for one, and many rows.
    for (const auto& [height, width, size] : {std::tuple{2, 90, Size2d(3, 1100)},
                                              {3, 9000, Size2d(2, 37)},
                                              {2, 1900, Size2d(1, 950)},
                                              {2, 7000, Size2d(1, 1)},
                                              {40, 30, Size2d(300, 20)}}) {
      const ImageOptions options{.swap_rb = true, .size = size, .antialias = antialias};
      EXPECT_TRUE(passes(ImageToTensorCase({.height = height, .width = width, .options = options}),
                         /*threads=*/3));
    }
  }
}

TEST(ImagePlacement, CentresALetterboxAndACrop) {
  const ImagePlacement boxed = image_placement({1080, 1920}, 300, Fit::letterbox);
  EXPECT_EQ(boxed.size, Size2d(169, 300));
  EXPECT_EQ(boxed.offset, Size2d(65, 0));
  EXPECT_EQ(boxed.scale_y, 169.0 / 1080);
  EXPECT_EQ(boxed.scale_x, 300.0 / 1920);
  const ImagePlacement cropped = image_placement({1920, 1080}, 300, Fit::crop);
  EXPECT_EQ(cropped.size, Size2d(533, 300));
  EXPECT_EQ(cropped.offset, Size2d(-116, 0));
  EXPECT_EQ(image_placement({1, 1000}, 10, Fit::letterbox).size, Size2d(1, 10));
  EXPECT_TRUE(refuses([] { image_placement({1, 1 << 20}, 1 << 20, Fit::crop); },
                      ErrorCode::too_large, {"before the crop"}));
  EXPECT_TRUE(refuses([] { image_placement({0, 4}, 3); }, ErrorCode::bad_value,
                      {"the image's size is [0, 4]"}));
}

TEST(GrayImageToTensor, TwoAxesAreOnePlane) {
  const std::array<uint8_t, 8> pixels = {1, 2, 3, 99, 4, 5, 6, 99};
  std::array<float, 6> plane{};
  image_to_tensor(View<const uint8_t, 2>(pixels.data(), {2, 3}, {4, 1}),
                  View<float, 3>(plane.data(), {1, 2, 3}), {.scale = 2, .mean = {1}});
  EXPECT_THAT(plane, testing::ElementsAre(1, 3, 5, 7, 9, 11));
}

TEST(LargeImageToTensor, ReachesPlanesMoreThan2To31ElementsApart) {
  if (std::getenv("SYLVITE_FULL_TESTS") == nullptr) {
    GTEST_SKIP() << "this reserves 9 GB of addresses; set SYLVITE_FULL_TESTS to run it";
  }
  constexpr int64_t plane = 1'100'000'000, width = 40;
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): only the pages in use take memory.
  const auto memory = std::make_unique_for_overwrite<float[]>(2 * plane + width);
  const View<float, 3> out(memory.get(), {3, 1, width}, {plane, width, 1});
  std::array<uint8_t, 3 * width> pixels{};
  std::iota(pixels.begin(), pixels.end(), 0);
  image_to_tensor(View<uint8_t, 3>(pixels.data(), {1, width, 3}), out, {.scale = 1});
  for (const uint8_t value : pixels) {
    EXPECT_EQ(out(value % 3, 0, value / 3), value);
  }
}

TEST(ImageToTensorErrors, RefusesBadArgumentsAndWritesNothing) {
  const GuardedArray image(type_of<uint8_t>, {4, 5, 2}, Placement::at_end);
  const GuardedArray out(type_of<float>, {2, 4, 5}, Placement::at_end);
  const GuardedArray hwc(type_of<float>, {4, 5, 2}, Placement::at_end);
  const auto with = [&](const ImageOptions& options) {
    return [&, options] { image_to_tensor(image.any(), out.any(), options); };
  };
  constexpr float infinity = std::numeric_limits<float>::infinity();

  const GuardedArray doubles(type_of<double>, {4, 5, 2}, Placement::at_end);
  EXPECT_TRUE(refuses([&] { image_to_tensor(doubles.any(), out.any()); }, ErrorCode::bad_type,
                      {"image_to_tensor: image has type float64", "uint8"}));
  EXPECT_TRUE(refuses(with({.size = 0}), ErrorCode::bad_value, {"size is [0, 0]", "from 1"}));
  EXPECT_TRUE(refuses(with({.size = 3}), ErrorCode::bad_shape, {"out has shape", "[2, 3, 3]"}));
  EXPECT_TRUE(refuses(with({.fit = Fit::crop}), ErrorCode::bad_value, {"fit is crop", "a size"}));
  EXPECT_TRUE(refuses(with({.fill = infinity}), ErrorCode::bad_value, {"fill is inf"}));
  EXPECT_TRUE(refuses([&] { image_to_tensor(image.any(), image.any()); }, ErrorCode::bad_type,
                      {"out has type uint8", "float32"}));
  EXPECT_TRUE(refuses([&] { image_to_tensor(image.any(), hwc.any()); }, ErrorCode::bad_shape,
                      {"out has shape [4, 5, 2]", "[2, 4, 5]"}));
  EXPECT_TRUE(refuses([&] { image_to_tensor_shape({4}); }, ErrorCode::bad_shape,
                      {"image has shape [4]", "[H, W, C]"}));
  EXPECT_TRUE(refuses(with({.mean = {1, 2, 3}}), ErrorCode::bad_shape,
                      {"mean has 3 values", "2 channels"}));
  EXPECT_TRUE(refuses(with({.std = {1, 2, 3}}), ErrorCode::bad_shape, {"std has 3 values"}));
  EXPECT_TRUE(refuses(with({.mean = {infinity}}), ErrorCode::bad_value, {"mean holds inf"}));
  EXPECT_TRUE(refuses(with({.std = {1, 0}}), ErrorCode::bad_value, {"std holds 0"}));
  EXPECT_TRUE(refuses(with({.swap_rb = true}), ErrorCode::bad_value, {"swap_rb", "image has 2"}));
  for (const double scale : {std::nan(""), 1e-21, -1e21}) {
    EXPECT_TRUE(refuses(with({.scale = scale}), ErrorCode::bad_value, {"scale is", "1e-20"}));
  }
  const View<const uint8_t, 3> inside(static_cast<const uint8_t*>(out.any().data()), {4, 5, 2});
  EXPECT_TRUE(refuses([&] { image_to_tensor(inside, out.any()); }, ErrorCode::overlap,
                      {"memory with image"}));
  EXPECT_TRUE(image.untouched() && out.untouched() && hwc.untouched());
}

}  // namespace
}  // namespace sylvite::test
