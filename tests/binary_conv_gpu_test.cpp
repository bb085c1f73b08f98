#include <array>

#include "tests/cases/binary_conv/case.h"
#include "tests/cuda/gpu_support.h"

namespace sylvite::test {
namespace {

using cases::BinaryConvCase;
using cases::BinaryConvSpec;
using cases::BitPoolCase;
using cases::ConvOutput;
using cases::Placement;

class BinaryConvGpu : public OnGpu {
 protected:
  static void expect_every_output(BinaryConvSpec spec) {
    for (const ConvOutput output : cases::all_conv_outputs) {
      spec.output = output;
      EXPECT_TRUE(passes_on_every_route(BinaryConvCase(spec), context()));
    }
  }
};

TEST_F(BinaryConvGpu, MatchesTheReferenceOnRandomLayers) {
  for (uint64_t seed = 0; seed < 90; ++seed) {
    EXPECT_TRUE(
        passes_on_every_route(BinaryConvCase(cases::random_binary_conv_spec(seed)), context()));
  }
}

TEST_F(BinaryConvGpu, TakesDeepFiltersNarrowGroupsAndEmptyImages) {
  expect_every_output({.channels = 70'001, .outputs = 3, .opposite = true});
  expect_every_output({.images = 0, .image = 3, .channels = 8, .outputs = 8});
  for (const int64_t pad_value : {-1, 0, 1}) {
    expect_every_output({.image = {5, 7},
                         .channels = 70,
                         .outputs = 70,
                         .kernel = 3,
                         .options = {.padding = 1, .pad_value = pad_value, .groups = 70},
                         .placement = Placement::at_end});
    for (const int64_t image : {0, 1}) {
      expect_every_output({.image = image,
                           .channels = 20,
                           .outputs = 5,
                           .kernel = 2,
                           .options = {.dilation = 3, .padding = 4, .pad_value = pad_value}});
    }
  }
}

TEST_F(BinaryConvGpu, LargeLayersMatch) {
  for (const auto& [image, channels, outputs] :
       {std::array<int64_t, 3>{56, 64, 64}, {14, 250, 301}}) {
    expect_every_output({.images = 9,
                         .image = image,
                         .channels = channels,
                         .outputs = outputs,
                         .kernel = 3,
                         .options = {.padding = 1},
                         .pool = 2,
                         .residual = cases::ConvResidual::in_place});
  }
}

TEST_F(BinaryConvGpu, PoolsBitsOverAnyWindow) {
  bool flip = false;
  for (const Placement placement : cases::all_placements) {
    for (const Window& window : {Window{.size = 2, .stride = 2},
                                 {.size = 3, .stride = 2, .padding = 1},
                                 {.size = {1, 19}, .stride = {3, 1}, .padding = {0, 8, 0, 2}}}) {
      flip = !flip;
      EXPECT_TRUE(passes(BitPoolCase({2, {15, 14}, 3, window, flip, placement})));
    }
  }
}

class BinaryConvLaunches : public Launches {};

TEST_F(BinaryConvLaunches, ExtremeShapesStayWithinTheLimits) {
  for (const auto& [images, height, width, outputs, launches] :
       {std::array<int64_t, 5>{64, 224, 224, 64, 1},
        {1, 1, 1, 100'000'000, 1},
        {max_extent, 1, 1, 1, 8},
        {1, max_extent, 1, 1, 8},
        {1, 1, max_extent, 1, 8},
        {3, 40'000, 40'000, 1, 21}}) {
    const auto x = unbacked<uint32_t, 4>({images, height, width, 1});
    const BinaryFilters filters(unbacked<uint32_t, 4>({outputs, 1, 1, 1}), 20, {}, context());
    const BitImages::Extents shape = binary_conv2d_shape(x, filters);
    const auto expect_launches = [count = launches](const auto& call) {
      driver().launches.clear();
      call();
      EXPECT_EQ(driver().launches.size(), count);
    };
    expect_launches([&] { binary_conv2d(x, filters, unbacked<int32_t, 4>(shape), context()); });
    expect_launches([&] { binary_conv2d(x, filters, unbacked<float, 4>(shape), {}, context()); });
    binary_conv2d(x, filters, unbacked<uint32_t, 4>(binary_conv2d_bits_shape(x, filters)),
                  {.thresholds = unbacked<int32_t, 1>({shape[3]})}, context());
    max_pool_bits(x, unbacked<uint32_t, 4>(x.extents()), {.size = 1}, {}, context());
  }
}

TEST_F(BinaryConvLaunches, GenericKernelsStayWithinTheLimits) {
  cases::Probe probe;
  probe.switch_off("binary_conv/direct");
  const BinaryFilters filters(unbacked<uint32_t, 4>({3, 1, 1, 1}), 20, {}, context());
  for (const BitImages::Extents& extents :
       {BitImages::Extents{70'000, 1, 1, 1}, {1, 70'000, 1, 1}}) {
    const auto x = unbacked<uint32_t, 4>(extents);
    const BitImages::Extents shape = binary_conv2d_shape(x, filters);
    driver().launches.clear();
    binary_conv2d(x, filters, unbacked<int32_t, 4>(shape), context());
    binary_conv2d(x, filters, unbacked<float, 4>(shape), {}, context());
    binary_conv2d(x, filters, unbacked<uint32_t, 4>(extents),
                  {.thresholds = unbacked<int32_t, 1>({3})}, context());
    EXPECT_EQ(driver().launches.size(), 6);
  }
}

TEST_F(BinaryConvLaunches, FiltersServeOnlyWhereTheyAre) {
  std::array<uint32_t, 1> word{};
  std::array<int32_t, 1> dot{};
  const View<uint32_t, 4> on_host(word.data(), {1, 1, 1, 1});
  const BinaryFilters filters(unbacked<uint32_t, 4>({1, 1, 1, 1}), 8, {}, context());
  EXPECT_TRUE(refuses([&] { binary_conv2d(on_host, filters, {dot.data(), on_host.extents()}); },
                      ErrorCode::bad_layout, {"filters is in CUDA memory"}));
  EXPECT_TRUE(refuses([&] { filters.copy_to(on_host); }, ErrorCode::bad_layout, {"CUDA memory"}));
}

}  // namespace
}  // namespace sylvite::test
