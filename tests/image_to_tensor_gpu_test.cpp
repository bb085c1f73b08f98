#include <limits>

#include "tests/cases/image_to_tensor/case.h"
#include "tests/cuda/gpu_support.h"

namespace sylvite::test {
namespace {

using cases::Framing;
using cases::ImageToTensorCase;
using cases::Placement;
using cases::random_image_options;

class ImageToTensorGpu : public OnGpu {
 protected:
  Placement any_placement() { return cases::all_placements[random_() % 4]; }

  cases::Random random_{6};
};

TEST_F(ImageToTensorGpu, MatchesTheFormulaBitForBit) {
  for (const int64_t channels : {1, 2, 3, 4, 8, 19}) {
    for (const int64_t width : {0, 1, 5, 33, 1030}) {
      for (const Framing framing :
           {Framing::whole, Framing::crop, Framing::no_alpha, Framing::backwards}) {
        EXPECT_TRUE(passes_on_every_route(
            ImageToTensorCase({.batch = random_.between(1, 3),
                               .height = random_.between(1, 9),
                               .width = width,
                               .channels = channels,
                               .options = random_image_options(channels, random_),
                               .framing = framing,
                               .in_placement = any_placement(),
                               .out_placement = any_placement()}),
            context()));
      }
    }
  }
}

TEST_F(ImageToTensorGpu, ResizesBitForBit) {
  for (int i = 0; i < 100; ++i) {
    ASSERT_TRUE(passes(ImageToTensorCase(cases::random_resizing_spec(random_))));
  }
}

TEST_F(ImageToTensorGpu, ResizesToMoreRowsThanAGridHolds) {
  EXPECT_TRUE(passes(
      ImageToTensorCase({.height = 5, .channels = 1, .options = {.size = Size2d(66'000, 1)}})));
}

TEST_F(ImageToTensorGpu, TakesScalesAtTheEndsOfTheirRange) {
  for (const double scale : {0.0, -0.0, 1.0, -1.0, 1e-20, -1e20, 1 - 0x1p-40, 1.0 / 255}) {
    EXPECT_TRUE(passes(ImageToTensorCase({.width = 700, .options = {.scale = scale}})));
  }
}

TEST_F(ImageToTensorGpu, KeepsSubnormalsAndOverflowsAsTheCpuDoes) {
  constexpr float least = std::numeric_limits<float>::denorm_min();
  for (const double scale : {0.0, 1e-20, 1e20}) {
    const ImageOptions options{
        .scale = scale, .mean = {3 * least, -0.0F, 1e-39F}, .std = {1e22F, -7 * least, 0.3F}};
    EXPECT_TRUE(
        passes_on_every_route(ImageToTensorCase({.width = 700, .options = options}), context()));
  }
}

TEST_F(ImageToTensorGpu, LargeFramesMatch) {
  for (const Framing framing : {Framing::whole, Framing::crop}) {
    EXPECT_TRUE(passes(ImageToTensorCase({.batch = 3,
                                          .height = 720,
                                          .width = 1281,
                                          .options = {.mean = {0.4F}, .std = {0.23F, 0.21F, 0.3F}},
                                          .framing = framing})));
  }
}

class ImageToTensorLaunches : public Launches {
 protected:
  size_t launches_of(const Shape& shape) {
    driver().launches.clear();
    image_to_tensor(unbacked(type_of<uint8_t>, shape),
                    unbacked(type_of<float>, image_to_tensor_shape(shape)), {}, context());
    return driver().launches.size();
  }
};

TEST_F(ImageToTensorLaunches, AnyBatchIsOneLaunch) {
  EXPECT_EQ(launches_of({100'000, 32, 32, 3}), 1);
  EXPECT_EQ(launches_of({100'000, 3, 8}), 1);
}

TEST_F(ImageToTensorLaunches, ResizesABatchInOneLaunch) {
  for (const bool antialias : {false, true}) {
    driver().launches.clear();
    image_to_tensor(unbacked(type_of<uint8_t>, {64, 2160, 3840, 3}),
                    unbacked(type_of<float>, {64, 3, 640, 640}),
                    {.size = 640, .fit = Fit::letterbox, .antialias = antialias}, context());
    EXPECT_EQ(driver().launches.size(), 1);
  }
}

TEST_F(ImageToTensorLaunches, ExtremeShapesStayWithinTheLimits) {
  for (const Shape& shape :
       {Shape{max_extent, 1, 1, 3}, {max_extent, 1, 1}, {1, max_extent, 1}, {40'000, 40'001, 4}}) {
    EXPECT_LT(launches_of(shape), 50);
    cases::Probe probe;
    probe.switch_off("image_to_tensor/sweep");
    EXPECT_LT(launches_of(shape), 50);
  }
}

}  // namespace
}  // namespace sylvite::test
