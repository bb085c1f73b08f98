#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

#include "schedules/plan/gpu_grid.h"
#include "tests/cases/pool/case.h"
#include "tests/cuda/gpu_support.h"

namespace sylvite::test {
namespace {

using cases::GuardedArray;
using cases::Placement;
using cases::PoolCase;
using cases::PoolSpec;

constexpr std::array both_layouts = {PoolLayout::nhwc, PoolLayout::nchw};

class PoolGpu : public OnGpu {
 protected:
  /// Both reductions, on any arrays and then on dense ones, which are aligned for the wide kernels.
  void check(PoolSpec spec) {
    for (const bool is_max : {false, true}) {
      spec.is_max = is_max;
      EXPECT_TRUE(passes(PoolCase(cases::varied(spec, random_))));
      PoolSpec dense = cases::varied(spec, random_);
      dense.placement = dense.out_placement = cases::all_placements[random_() % 2];
      EXPECT_TRUE(passes(PoolCase(dense)));
    }
  }

  void check_layouts(PoolSpec spec) {
    for (const PoolLayout layout : both_layouts) {
      spec.layout = layout;
      check(spec);
    }
  }

  void check_random_geometries(int count, int64_t largest_image, int64_t largest_window) {
    for (int i = 0; i < count; ++i) {
      if (auto spec = cases::random_pool_geometry(random_, largest_image, largest_window)) {
        spec->channels *= std::array{1, 1, 4, 16}[spec->channels < 4 ? random_() % 4 : 0];
        check(*spec);
      }
    }
  }

  void check_every_sum(const PoolOptions& options, Size2d window) {
    PoolSpec spec{.options = options,
                  .layout = both_layouts[random_() % 2],
                  .type = random_() % 2 == 0 ? type_of<uint8_t> : type_of<int8_t>};
    EXPECT_TRUE(passes(std::move(*case_of_every_sum(spec, window.y, window.x))));
    if (window == 1 && options.rounding != Rounding::tflite) {
      spec.is_max = true;
      EXPECT_TRUE(passes(std::move(*case_of_every_sum(spec, 1, 1))));
    }
  }

  cases::Random random_{9};
};

TEST_F(PoolGpu, MatchesOnRandomGeometries) { check_random_geometries(70, 12, 7); }

TEST_F(PoolGpu, MatchesOnEveryRoute) {
  for (int i = 0; i < 30; ++i) {
    if (auto spec = cases::random_pool_geometry(random_, 12, 7)) {
      spec->is_max = random_() % 2 == 0;
      EXPECT_TRUE(passes_on_every_route(PoolCase(cases::varied(*spec, random_)), context()));
    }
  }
  for (const bool is_max : {false, true}) {
    for (const PoolSpec& spec : {PoolSpec{2, 5, 7, 16, is_max, {3, 2, 1}},
                                 {2, 7, 7, 16, is_max},
                                 {1, 8, 8, 3, is_max, {}, PoolLayout::nchw}}) {
      EXPECT_TRUE(passes_on_every_route(PoolCase(spec), context()));
    }
  }
}

TEST_F(PoolGpu, TheGenericRouteRoundsExactly) {
  cases::Probe probe;
  for (const char* route : {"pool/words", "pool/pixels", "pool/planes", "pool/team_bytes"}) {
    probe.switch_off(route);
  }
  for (const float scale : {3.0F, std::nextafter(3.0F, 0.0F), 0x1p-100F, 0x1p100F}) {
    check_every_sum({.quantization = Quantization{scale, 7, 2.0F, 100}}, 1);
    check_every_sum({.quantization = Quantization{scale, 120, 4.0F, 3}}, {1, 2});
  }
  check_every_sum({.rounding = Rounding::tflite}, {2, 1});
  EXPECT_THAT(probe.taken(), testing::ElementsAre("pool/generic"));
}

TEST_F(PoolGpu, MatchesAtEveryChannelCount) {
  for (const int64_t channels : {0, 1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 20, 48}) {
    check_layouts({2, 5, 7, channels, false, {3, 2, 1, true}});
    check_layouts({2, 7, 7, channels});
  }
}

TEST_F(PoolGpu, MatchesOnLongRowsAtEveryAlignment) {
  for (int64_t width = 32; width <= 49; ++width) {
    check({1, 1, width, 16, false, {}, PoolLayout::nchw});
    check({1, 4, 112, 1, false, {Size2d(2, width), Size2d(1, 5), {1, 3}, true}, PoolLayout::nchw});
  }
}

TEST_F(PoolGpu, MatchesWhereTeamsShareWindows) {
  for (const int64_t channels : {1, 3, 12}) {
    check_layouts({1, 64, 81, channels});
    check_layouts({2, 300, 2, channels});
    check_layouts({1, 20, 23, channels, false, {Size2d(17, 13), 4, {8, 12, 3, 0}, true}});
  }
}

TEST_F(PoolGpu, MatchesWhereMaximaTakeOneAxisAtATime) {
  for (const PoolLayout layout : both_layouts) {
    const PoolSpec spec{2, 47, 45, 16, true, {Size2d(5, 7), 1, {2, 3, 4, 5}}, layout};
    EXPECT_TRUE(passes(PoolCase(cases::varied(spec, random_))));
  }
}

TEST_F(PoolGpu, MatchesWhereBandsStandInForPlanes) {
  check({1, 731, 740, 2, false, {3, 2, {2, 1, 0, 1}, true}, PoolLayout::nchw});
  check({1, 1, 300'001, 1, false, {Size2d(1, 4), 1, {0, 3}}});
}

TEST_F(PoolGpu, RoundsEverySumForManyScalesAndDivisors) {
  for (const int64_t cells : {1, 2, 3, 4, 6, 9, 14}) {
    const auto zero = [&] { return random_.between(0, 127); };
    // Ratios of small integers have exact ties, and their neighbours have the closest misses.
    const auto simple = static_cast<float>(random_.between(1, 12));
    const auto divisor = static_cast<float>(random_.between(1, 12));
    for (const float scale :
         {divisor, simple, std::nextafter(simple, 0.0F), std::nextafter(simple, 99.0F)}) {
      check_every_sum({.quantization = Quantization{scale, zero(), divisor, zero()}}, {1, cells});
    }
    check_every_sum({.rounding = Rounding::tflite}, {cells, 1});
  }
}

TEST_F(PoolGpu, TakesExtremeRatios) {
  using Limits = std::numeric_limits<float>;
  for (const float scale :
       {Limits::min(), 0x1p-10F, 0.00197F, 100.5F, 255.0F, 1023.0F, Limits::max()}) {
    for (const int size : {1, 2}) {
      check_every_sum({.quantization = Quantization{scale, 0, 1.0F, 100}}, size);
      check_every_sum({.quantization = Quantization{1.0F, 60, scale, 0}}, size);
    }
  }
  for (const int32_t shift : {INT32_MIN, -8, 1, 31, INT32_MAX}) {
    for (const int32_t multiplier : {1, (1 << 30) + 1, INT32_MAX}) {
      check_every_sum({.quantization = FixedPointQuantization{3, 9, multiplier, shift}}, {1, 2});
    }
  }
}

TEST_F(PoolGpu, TakesWideCodesDilationAndGivenDivisors) {
  for (int i = 0; i < 80; ++i) {
    ASSERT_TRUE(passes(PoolCase(cases::random_pool_with_options(random_))));
  }
}

TEST_F(PoolGpu, TakesHugeWindows) {
  for (const bool is_max : {false, true}) {
    EXPECT_TRUE(passes(PoolCase({1, 720, 1280, 1, is_max})));
  }
}

TEST_F(PoolGpu, RoundsExactlyOverTheMostTunedCells) {
  // The first quotient is the tie 127.5 or very near it, and the last is one code short of that.
  for (const auto& [layout, channels] :
       {std::pair{PoolLayout::nhwc, 2}, {PoolLayout::nhwc, 4}, {PoolLayout::nchw, 2}}) {
    for (const int32_t multiplier : {1 << 30, (1 << 30) + 7}) {
      const PoolOptions options{.quantization = FixedPointQuantization{0, 0, multiplier, 0}};
      int64_t left = int64_t{channels} * 512 * 1024;
      PoolCase c({1, 512, 1024, channels, false, options, layout},
                 [&] { return --left == 0 ? 254 : 255; });
      EXPECT_EQ(c.check(context()), "");
      EXPECT_EQ(c.result().front(), 128);
      EXPECT_EQ(c.result().back(), 127);
    }
  }
}

/// As for the branches of an Inception block: rows are aligned to words but have gaps between them.
TEST_F(PoolGpu, MatchesTheCpuOnSlicesOfChannels) {
  GuardedArray x(type_of<int8_t>, {2, 7, 7, 64}, Placement::at_end);
  x.fill<uint8_t>([&] { return random_(); });
  for (const int64_t first : {16, 4, 1}) {
    for (const PoolOptions& options : {PoolOptions{3, 1, 1}, PoolOptions{7, 1, 3}}) {
      const auto result = [&](const Context& on) {
        GuardedArray out(type_of<int8_t>, {2, 7, 7, 48}, Placement::at_end);
        avg_pool2d(x.view<int8_t, 4>(on).slice(3, first, 32),
                   out.view<int8_t, 4>(on).slice(3, 16, 32), PoolLayout::nhwc, options, on);
        out.fetch();
        return std::vector(&out.at<int8_t>({0, 0, 0, 0}), &out.at<int8_t>({2, 0, 0, 0}));
      };
      EXPECT_EQ(result(context()), result({}));
    }
  }
}

TEST_F(PoolGpu, OneWindowSpansMoreThanTwoToThe32Bytes) {
  constexpr int64_t far = 1'500'000'000;
  const cases::DevicePages memory(context(), 3 * far + 16);
  auto* const start = reinterpret_cast<uint8_t*>(memory.bytes().data());
  for (int row = 0; row < 4; ++row) {
    const std::vector<uint8_t> codes(16, 10 << row);
    memory.copy(start + row * far, codes.data(), codes.size());
  }
  for (const int64_t channels : {2, 3, 16}) {
    for (const int64_t stride : {far, -far}) {
      GuardedArray out(type_of<uint8_t>, {1, 1, channels}, Placement::at_end);
      avg_pool2d(View<uint8_t, 3>(start + (stride > 0 ? 0 : 3 * far), {4, 1, channels},
                                  {stride, 0, 1}, Memory::cuda),
                 out.any(context()), PoolLayout::nhwc, {}, context());
      out.fetch();
      EXPECT_EQ(out.at<uint8_t>({0, 0, channels - 1}), 38);  // 37.5 goes to even.
    }
  }
}

TEST_F(PoolGpu, LargeImagesMatch) {
  check_random_geometries(60, 60, 15);
  check_layouts({4, 112, 112, 64, false, {3, 2, 1}});
  check_layouts({3, 20, 20, 512, false, {13, 1, 6}});
  check_layouts({2, 500, 700, 3, false, {2}});
  check_layouts({40, 7, 7, 2048});
  check_layouts({2, 56, 56, 72});
}

class PoolLaunches : public Launches {};

TEST_F(PoolLaunches, OnlyBandsAndLongMaximaTakeSeveral) {
  const auto launches = [&](const Shape& shape, const PoolOptions& options) {
    const Shape out = max_pool2d_shape(shape, PoolLayout::nchw, options);
    driver().launches.clear();
    max_pool2d(unbacked(type_of<uint8_t>, shape), unbacked(type_of<uint8_t>, out), PoolLayout::nchw,
               options, context());
    return driver().launches.size();
  };
  EXPECT_EQ(launches({1, 8, 731, 740}, {3, 2, 1}), 1);
  EXPECT_EQ(launches({1, 2, 731, 740}, {3, 2, 1}), 3);
  EXPECT_EQ(launches({2, 16, 47, 45}, {7, 1, 3}), 2);
}

/// Results of this size are too slow to check, and bands show that kernels heed a grid's start.
TEST_F(PoolLaunches, HugeGridsAreCutIntoConsecutiveParts) {
  const std::array<int64_t, 3> extents = {1000, 3'000'000, 2};
  int64_t covered = 0;
  grid::for_each_grid(extents, [&](const Grid<int64_t, 3>& part) {
    const int64_t size = part.count[0].value * part.count[1].value * part.count[2].value;
    EXPECT_LE(size, max_grid_size);
    EXPECT_EQ(part.first[0] + extents[0] * (part.first[1] + extents[1] * part.first[2]), covered);
    covered += size;
  });
  EXPECT_EQ(covered, extents[0] * extents[1] * extents[2]);
}

TEST_F(PoolLaunches, ExtremeShapesStayWithinTheLimits) {
  for (const auto& [shape, window] : {std::pair<Shape, Size2d>{{70'000, 8, 8, 8}, 2},
                                      {{max_extent, 1, 1, 1}, 1},
                                      {{1, max_extent, 1, 1}, 1},
                                      {{1, 1, max_extent, 1}, 1},
                                      {{1, 1, 1, max_extent}, 1},
                                      {{200, 300, 400, 512}, 100}}) {
    for (const PoolLayout layout : both_layouts) {
      const PoolOptions options{.kernel_size = window, .stride = 1};
      const Shape out_shape = max_pool2d_shape(shape, layout, options);
      driver().launches.clear();
      max_pool2d(unbacked(type_of<uint8_t>, shape), unbacked(type_of<uint8_t>, out_shape), layout,
                 options, context());
      EXPECT_LE(driver().launches.size(), shape[0] == 70'000 ? 1 : 8) << to_string(shape);
    }
  }
}

}  // namespace
}  // namespace sylvite::test
