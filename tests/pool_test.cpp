#include <array>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <nlohmann/json.hpp>
#include <set>
#include <string_view>
#include <vector>

#include "tests/cases/pool/case.h"
#include "tests/support/support.h"

namespace sylvite::test {
namespace {

using cases::Placement;
using cases::PoolCase;
using cases::PoolSpec;
using Codes = std::vector<int64_t>;
using testing::ElementsAre;

constexpr std::array both_layouts = {PoolLayout::nhwc, PoolLayout::nchw};

Codes pooled(const PoolSpec& spec, const Codes& codes, const Context& context) {
  PoolCase c(spec, [&, next = size_t{0}]() mutable { return codes.at(next++); });
  EXPECT_EQ(c.check(context), "");
  return c.result();
}

class Pool : public OnEveryPath {
 protected:
  void check_both_reductions(PoolSpec spec, int threads = 1) {
    for (const bool is_max : {false, true}) {
      spec.is_max = is_max;
      EXPECT_TRUE(passes(PoolCase(cases::varied(spec, random_)), threads));
    }
  }

  void check_every_route(PoolSpec spec) {
    for (const bool is_max : {false, true}) {
      spec.is_max = is_max;
      EXPECT_TRUE(passes_on_every_route(PoolCase(cases::varied(spec, random_)), context()));
    }
  }

  void check_random_geometries(int count, int64_t largest_image, int64_t largest_window) {
    for (int i = 0; i < count; ++i) {
      if (const auto spec = cases::random_pool_geometry(random_, largest_image, largest_window)) {
        check_both_reductions(*spec);
      }
    }
  }

  void check_every_sum(const PoolOptions& options, Size2d window) {
    for (const Type type : {type_of<uint8_t>, type_of<int8_t>}) {
      PoolSpec spec{.options = options, .type = type};
      // The gaps keep the rows of a window apart, so that the kernels for squares see one.
      const bool is_unrolled = window == 2 || window == 3;
      spec.placement = is_unrolled ? Placement::padded : Placement::at_end;
      spec.layout = is_unrolled ? PoolLayout::nhwc : both_layouts[random_() % 2];
      EXPECT_TRUE(passes(std::move(*case_of_every_sum(spec, window.y, window.x))));
      if (window == 1 && options.rounding != Rounding::tflite) {
        spec.is_max = true;
        EXPECT_TRUE(passes(std::move(*case_of_every_sum(spec, 1, 1))));
      }
    }
  }

  /// Pools one row of codes.
  static Codes pooled_row(const Codes& codes, const PoolOptions& options,
                          Type type = type_of<uint8_t>) {
    return pooled({.width = std::ssize(codes), .options = options, .type = type}, codes, context());
  }

  cases::Random random_{5};
};

INSTANTIATE_TEST_SUITE_P(, Pool, testing::ValuesIn(paths()), testing::PrintToStringParamName());

TEST_P(Pool, MatchesAtEveryChannelCount) {
  for (int64_t channels = 0; channels <= 70; ++channels) {
    for (const int64_t size : {2, 3}) {
      check_both_reductions({1, 4, 5, channels, false, {size, 2, size - 2}});
    }
    check_both_reductions({2, 5, 7, channels, false, {}, both_layouts[channels % 2]});
  }
  for (const int64_t channels : {96, 127, 128, 129, 300}) {
    check_both_reductions({1, 4, 4, channels, false, {3, 1, 1}});
  }
}

TEST_P(Pool, MatchesAtEveryWidth) {
  for (int64_t width = 1; width <= 70; ++width) {
    for (const int64_t stride : {1, 2}) {
      check_both_reductions({1, 3, width, 2, false, {3, stride, 1}, PoolLayout::nchw});
      check_both_reductions(
          {1, 2, width, width % 6 + 2, false, {2, stride, {0, 0, 0, 2 - stride}, true}});
    }
  }
}

TEST_P(Pool, MatchesOnRandomGeometries) { check_random_geometries(60, 12, 6); }

TEST_P(Pool, MatchesOnEveryRouteOfRandomGeometries) {
  for (int i = 0; i < 25; ++i) {
    if (const auto spec = cases::random_pool_geometry(random_, 9, 5)) {
      check_every_route(*spec);
    }
  }
}

TEST_P(Pool, TakesEachRouteAndMatchesWithoutIt) {
  const auto check = [&](std::string_view route, const PoolSpec& spec) {
    const cases::Probe probe;
    EXPECT_TRUE(passes_on_every_route(PoolCase(spec), context()));
    EXPECT_TRUE(probe.taken().contains(route)) << route;
    EXPECT_TRUE(probe.taken().contains("pool/generic")) << route;
  };
  check("pool/direct", {2, 4, 5, 17, /*is_max=*/true, {3, 2, 1}});
  check("pool/squares", {1, 4, 4, 16, false, {2}});
  check("pool/separable", {1, 6, 7, 8, false, {5, 1, 2}});
  check("pool/running_sums", {1, 2, 21, 1, false, {Size2d(2, 21), 1, {0, 20}, false, false}});
  check("pool/rows_first", {1, 40, 37, 1, false, {Size2d(20, 37), 1}});
  check("pool/transposed", {1, 4, 5, 16, false, {3, 2, 1}, PoolLayout::nchw});
  check("pool/every_pixel", {1, 4, 20, 3, false, {2}});
  check("pool/long_runs", {1, 6, 6, 3, false, {}, PoolLayout::nchw});
  check("pool/packed",
        {.height = 4, .width = 9, .channels = 3, .options = {2}, .placement = Placement::padded});
}

TEST_P(Pool, TheGenericRouteRoundsExactlyAcrossTiles) {
  cases::Probe probe;
  probe.switch_off("pool/direct");
  for (const float scale : {3.0F, std::nextafter(3.0F, 0.0F), 0x1p-100F, 0x1p100F}) {
    check_every_sum({.quantization = Quantization{scale, 7, 2.0F, 100}}, 1);
    check_every_sum({.quantization = Quantization{scale, 120, 4.0F, 3}}, {1, 2});
  }
  check_every_sum({.rounding = Rounding::tflite}, {2, 1});
  check_both_reductions({1, 14, 15, 17, false, {Size2d(9, 8), 1, {4, 3}, true}}, /*threads=*/3);
  EXPECT_THAT(probe.taken(), ElementsAre("pool/generic"));
}

TEST_P(Pool, MatchesOnLargeRandomGeometries) { check_random_geometries(300, 40, 11); }

TEST_P(Pool, MatchesOnLongWindows) {
  for (int64_t width = 30; width <= 100; width += 5) {
    check_both_reductions({1, 2, width, 17, false, {}, PoolLayout::nchw});
    check_both_reductions({2, 2, 150, 1, false, {Size2d(2, width), 4, {0, 2}}});
  }
}

TEST_P(Pool, MatchesOnOverlappingWindows) {
  for (const int64_t channels : {1, 3, 16, 65}) {
    check_both_reductions({1, 6, 9, channels, false, {5, 1, 2}});
    check_both_reductions({1, 18, 19, channels, false, {17, 1}});
  }
  check_both_reductions({1, 601, 9, 8, false, {Size2d(600, 8), 1}});
  check_both_reductions({1, 2, 600, 9});
}

TEST_P(Pool, MatchesWhereWindowsOverlapMostlyDownwards) {
  EXPECT_TRUE(passes(PoolCase({1, 40, 37, 1, false, {Size2d(20, 37), 1}})));
  for (const int64_t channels : {1, 1, 9}) {
    check_both_reductions({1, 40, 37, channels, false, {Size2d(20, 37), 1, {3, 0}}});
  }
  check_both_reductions({1, 22, 610, 1, false, {Size2d(16, 300), Size2d(1, 290), {0, 9}, true}});
}

TEST_P(Pool, MatchesWithWideBorders) {
  for (int i = 0; i < 8; ++i) {
    const Size2d size(i % 2 == 0 ? 1 : 7, 15);
    check_both_reductions(
        {2, 6, 3 + 2 * i, i % 3 + 1, false, {size, i / 3 + 1, {size.y / 2, 7}, true}});
  }
}

/// Every window meets the edge, which takes running sums. Some heights take two parts of them.
TEST_P(Pool, MatchesWithWindowsAsWideAsTheImage) {
  cases::Random random(7);
  for (int i = 0; i < 12; ++i) {
    const int64_t width = 21 + 4 * i, height = i == 3 ? 260 : 2;
    const Padding padding(i % 2, width - 1, 0, width - 1 - i);
    PoolSpec spec = cases::varied({1 + i % 2,
                                   height,
                                   width,
                                   1 + i / 8,
                                   false,
                                   {Size2d(height, width), 1 + i / 9, padding, true}},
                                  random);
    spec.options.count_include_pad = false;
    EXPECT_TRUE(passes(PoolCase(spec)));
  }
  constexpr float least = std::numeric_limits<float>::min();
  for (const float scale : {least, 0.004F, 0.5F, 1.0F, 63.9F, 1 / least}) {
    for (const bool counts_padding : {false, true}) {
      const PoolOptions options{
          Size2d(2, 71), 1, {1, 70}, false, counts_padding, Quantization{scale, 40, 1.0F, 99}};
      EXPECT_TRUE(passes(PoolCase({1, 2, 20, 1, /*is_max=*/false, options})));
    }
  }
}

TEST_P(Pool, MatchesOnLargeOverlappingWindowsAcrossTiles) {
  for (const int threads : {1, 3}) {
    check_both_reductions({1, 300, 300, 1, false, {Size2d(270, 100), Size2d(9, 4), 20, true}},
                          threads);
    check_both_reductions({1, 3, 20'000, 3, false, {Size2d(3, 9), 2, {1, 4}, true}}, threads);
    check_both_reductions({1, 2600, 12, 16, false, {Size2d(12, 12), 1, {5, 0}}}, threads);
  }
}

TEST_P(Pool, MatchesOnManySmallPlanes) {
  for (const int64_t channels : {15, 16, 33, 70}) {
    check_both_reductions({2, 7, 7, channels, false, {3, channels % 2 + 1, 1}, PoolLayout::nchw});
  }
}

TEST_P(Pool, MatchesAcrossTilesOfLargeImagesOnAnyThreads) {
  for (const int threads : {1, 3}) {
    for (const PoolLayout layout : both_layouts) {
      check_both_reductions({3, 90, 91, 48, false, {3, 3, 1, true}, layout}, threads);
      check_both_reductions({1, 40, 40, 1700, false, {}, layout}, threads);
    }
    check_both_reductions({1, 600, 700, 3, false, {3, 2, 1}}, threads);
    check_both_reductions({1, 2, 140'000, 2, false, {Size2d(2, 5), 3, {0, 4}}}, threads);
    check_both_reductions({1, 5, 21, 1700, false, {5, 1, {0, 2}}}, threads);
  }
}

TEST_P(Pool, RoundsEverySumOfSmallWindows) {
  for (const Size2d window : {Size2d(1), Size2d(2), Size2d(2, 3), Size2d(3)}) {
    for (const int64_t zero : {0, 101, 127}) {
      check_every_sum({.quantization = Quantization{.zero_point = zero}}, window);
    }
    check_every_sum({.quantization = Quantization{0.3F, 7, 0.2F, 100}}, window);
    check_every_sum({.rounding = Rounding::tflite}, window);
  }
}

TEST_P(Pool, RoundsEverySumForALargeSetOfScalesAndDivisors) {
  for (int64_t cells = 1; cells <= 26; ++cells) {
    const auto zero = [&] { return random_.between(0, 127); };
    // Ratios of small integers have exact ties, and their neighbours have the closest misses.
    const auto simple = static_cast<float>(random_.between(1, 12));
    const auto divisor = static_cast<float>(random_.between(1, 12));
    for (const float scale : {simple, std::nextafter(simple, 0.0F), std::nextafter(simple, 99.0F),
                              random_.between_floats(1, 12)}) {
      check_every_sum({.quantization = Quantization{scale, zero(), divisor, zero()}}, {1, cells});
    }
    const auto multiplier = static_cast<int32_t>(random_.between(1 << 30, INT32_MAX));
    check_every_sum({.quantization = FixedPointQuantization{zero(), zero(), multiplier, 0}},
                    {cells, 1});
  }
  for (const Size2d window : {Size2d(7), Size2d(8), Size2d(10, 13)}) {
    check_every_sum({.quantization = Quantization{0.021F, 0, 0.023F, 3}}, window);
    check_every_sum({.rounding = Rounding::tflite}, window);
  }
}

TEST_P(Pool, TakesExtremeRatios) {
  for (const float scale : {63.9F, 64.0F, 300.0F}) {
    const PoolOptions options{.kernel_size = 2, .quantization = Quantization{scale, 250, 1.0F, 99}};
    EXPECT_TRUE(passes(PoolCase({1, 8, 8, 64, /*is_max=*/true, options})));
  }
  constexpr float least = std::numeric_limits<float>::min();
  constexpr float most = std::numeric_limits<float>::max();
  for (const float scale :
       {least, 0x1p-10F, 0.00197F, 0.004F, 63.9F, 64.0F, 100.5F, 255.0F, 1023.0F, most}) {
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

TEST_P(Pool, SumsDoNotOverflowInTheLargestTunedWindow) {
  for (const PoolLayout layout : both_layouts) {
    for (const int64_t zero : {0, 255}) {
      const PoolOptions options{.quantization = Quantization{0.5F, zero, 1.0F, zero}};
      const PoolSpec spec{1, 512, 1024, 2, false, options, layout};
      // The first channel's quotient is the tie 127.5, and the second's is one code short of it.
      int64_t left = int64_t{2} * 512 * 1024;
      PoolCase c(spec, [&] { return std::abs((--left == 0 ? 254 : 255) - zero); });
      EXPECT_EQ(c.check(context()), "");
      EXPECT_EQ(c.result(), zero == 0 ? Codes({128, 127}) : Codes({127, 128}));
    }
  }
}

TEST_P(Pool, TiesGoToEvenOrAwayFromZero) {
  const Codes extremes = {-128, -128, 127, 127};
  EXPECT_THAT(pooled_row(extremes, {}, type_of<int8_t>), ElementsAre(0));
  EXPECT_THAT(pooled_row(extremes, {.rounding = Rounding::tflite}, type_of<int8_t>),
              ElementsAre(-1));

  const Codes ramp = {0, 1, 1, 2, 2, 3};
  const Size2d pair(1, 2);
  EXPECT_THAT(pooled_row(ramp, {pair}), ElementsAre(0, 2, 2));
  EXPECT_THAT(pooled_row(ramp, {.kernel_size = pair, .rounding = Rounding::tflite}),
              ElementsAre(1, 2, 3));
  EXPECT_THAT(pooled_row(ramp, {.kernel_size = pair, .quantization = Quantization{1, 1}}),
              ElementsAre(1, 1, 3));
}

TEST_P(Pool, CeilModeDoesNotCountTheOverhang) {
  EXPECT_THAT(pooled_row({6, 6, 6, 6}, {Size2d(1, 3), 2, {0, 1}, true}), ElementsAre(4, 6, 3));
  EXPECT_THAT(pooled_row(Codes(16, 8), {Size2d(1, 32), {}, 0, true}), ElementsAre(8));
}

TEST_P(Pool, TakesABroadcastInputAndNoBatchAxis) {
  const std::array<int8_t, 2> pixel = {-7, 100};
  std::array<int8_t, 4> out{};
  avg_pool2d(View<const int8_t, 3>(pixel.data(), {5, 1, 2}, {0, 0, 1}),
             View<int8_t, 3>(out.data(), {2, 1, 2}), PoolLayout::nhwc, {Size2d(4, 1), 1},
             context());
  EXPECT_THAT(out, ElementsAre(-7, 100, -7, 100));
}

TEST_P(Pool, StepsBetweenWindowsThatAreALargeDistanceApart) {
  constexpr int64_t row_stride = 1'100'000'000;
  const cases::SparsePages memory(2 * row_stride + 2);
  const View<uint8_t, 3> x(static_cast<uint8_t*>(memory.data()), {3, 2, 1}, {row_stride, 1, 1});
  x(0, 1, 0) = 7;
  x(2, 0, 0) = 9;
  std::array<uint8_t, 2> out{};
  max_pool2d(x, View<uint8_t, 3>(out.data(), {2, 1, 1}), PoolLayout::nhwc, {Size2d(1, 2), 2},
             context());
  EXPECT_THAT(out, ElementsAre(7, 9));
}

TEST(PoolThreads, ACallersExecutorSharesEvenOneLargeGlobalWindow) {
  struct CountingExecutor : Executor {
    [[nodiscard]] int concurrency() const override { return 2; }
    void run(int count, const std::function<void(int)>& task) override {
      for (tasks = 0; tasks < count; ++tasks) {
        task(tasks);
      }
    }
    int tasks = 0;
  } executor;
  EXPECT_EQ(PoolCase({1, 220, 220, 64}).check(Context::cpu(executor)), "");
  EXPECT_EQ(executor.tasks, 2);
}

/// The call that a case of the outside vectors describes.
PoolSpec spec_of(const nlohmann::json& c, PoolLayout layout) {
  const Codes shape = c["x"]["shape"], pads = c["pads"];
  const int row_axis = layout == PoolLayout::nhwc ? 1 : 2;
  PoolSpec spec{shape[0], shape[row_axis], shape[row_axis + 1],
                shape[layout == PoolLayout::nhwc ? 3 : 1]};
  spec.is_max = c["op"] == "max" || c["op"] == "MaxPool";
  spec.layout = layout;
  spec.type = c["x"]["dtype"] == "int8" ? type_of<int8_t> : type_of<uint8_t>;
  spec.options = {Size2d(c["kernel"][0], c["kernel"][1]),
                  Size2d(c["stride"][0], c["stride"][1]),
                  {pads[0], pads[1], pads[2], pads[3]},
                  c["ceil_mode"],
                  c["count_include_pad"]};
  spec.options.quantization = Quantization{c.value("in_scale", 1.0F), c.value("in_zero", 0),
                                           c.value("out_scale", 1.0F), c.value("out_zero", 0)};
  if (c.contains("clamp")) {
    spec.options.clamp = {c["clamp"][0], c["clamp"][1]};
  }
  return spec;
}

int64_t largest_difference(const Codes& a, const Codes& b) {
  EXPECT_EQ(a.size(), b.size());
  int64_t largest = 0;
  for (size_t i = 0; i < std::min(a.size(), b.size()); ++i) {
    largest = std::max(largest, std::abs(a[i] - b[i]));
  }
  return largest;
}

TEST_P(Pool, MatchesTheVectorsOfTflite) {
  const auto path = outside_data("vectors/tflite_pool.json");
  SYLVITE_REQUIRE_FILE(path);
  const auto vectors = nlohmann::json::parse(std::ifstream(path));
  ASSERT_EQ(vectors.size(), 34);
  for (const auto& c : vectors) {
    PoolSpec spec = spec_of(c, PoolLayout::nhwc);
    EXPECT_EQ(pooled(spec, c["x"]["data"], context()), c["y"]["data"].get<Codes>()) << c["name"];
    spec.options.rounding = spec.is_max ? Rounding::nearest_even : Rounding::tflite;
    EXPECT_EQ(pooled(spec, c["x"]["data"], context()), c["y"]["data"].get<Codes>()) << c["name"];
  }
}

TEST_P(Pool, IsWithinOneOfALargeSetOfPeerVectors) {
  const auto path = outside_data("vectors/peer_pool.json");
  SYLVITE_REQUIRE_FILE(path);
  const auto vectors = nlohmann::json::parse(std::ifstream(path));
  ASSERT_EQ(vectors.size(), 72);
  // ONNX Runtime counts the overhang of ceil mode in these.
  const std::set<std::string> miscounted = {"avg_uint8_17", "avg_uint8_19", "avg_int8_53",
                                            "avg_int8_55"};
  for (const auto& c : vectors) {
    const PoolSpec spec = spec_of(c, PoolLayout::nhwc);
    const Codes ours = pooled(spec, c["x"]["data"], context());
    for (const auto& [peer, theirs] : c["outputs"].items()) {
      if (peer != "onnxruntime" || !miscounted.contains(c["name"])) {
        const bool is_exact = peer == "torch_nhwc" || (peer == "torch_nchw" && spec.is_max);
        EXPECT_LE(largest_difference(ours, theirs["data"]), is_exact ? 0 : 1) << c["name"] << peer;
      }
    }
  }
}

TEST_P(Pool, IsWithinOneOfALargeSetOfArmKernelVectors) {
  const auto path = outside_data("vectors/acl_pool_kernels.json");
  SYLVITE_REQUIRE_FILE(path);
  int compared = 0;
  for (const auto& c : nlohmann::json::parse(std::ifstream(path))) {
    const int64_t cells = c["x"]["shape"][0], window = c["window_cells"];
    // Arm's kernels copy an average of one cell, and ignore the offsets of int8.
    if (c["op"] == "avg_plain" || cells == 0 || (c["op"] == "avg" && window == 1)) {
      continue;
    }
    const bool is_signed = c["x"]["dtype"] == "int8";
    const int32_t shift =
        c["left_shift"].get<int32_t>() - std::abs(c["right_shift"].get<int32_t>());
    PoolSpec spec{1, 1, cells, c["x"]["shape"][1], c["op"] == "max"};
    spec.type = is_signed ? type_of<int8_t> : type_of<uint8_t>;
    spec.options = {Size2d(1, window), {}, {0, 0, 0, window - cells}};
    spec.options.quantization =
        FixedPointQuantization{is_signed ? 0 : c["input_offset"].get<int64_t>(),
                               is_signed ? 0 : c["output_offset"].get<int64_t>(), c["mul"], shift};
    EXPECT_LE(largest_difference(pooled(spec, c["x"]["data"], context()), c["y"]["data"]), 1)
        << c["name"];
    ++compared;
  }
  EXPECT_GE(compared, 80);
}

TEST_P(Pool, MatchesTheGeometryOfOnnx) {
  const auto path = outside_data("vectors/onnx_node.json");
  SYLVITE_REQUIRE_FILE(path);
  int compared = 0;
  for (const auto& c : nlohmann::json::parse(std::ifstream(path))) {
    if (c["op"] == "Col2Im") {
      continue;
    }
    // The values are below 25.5, so codes in tenths cover them, and are off by at most one.
    const auto tenths = [](const nlohmann::json& values) {
      Codes codes;
      for (const double value : values) {
        codes.push_back(std::lround(10 * value));
      }
      return codes;
    };
    const PoolSpec spec = spec_of(c, PoolLayout::nchw);
    const Codes ours = pooled(spec, tenths(c["x"]["data"]), context());
    EXPECT_LE(largest_difference(ours, tenths(c["y"]["data"])), spec.is_max ? 0 : 1) << c["name"];
    ++compared;
  }
  EXPECT_EQ(compared, 10);
}

}  // namespace
}  // namespace sylvite::test
