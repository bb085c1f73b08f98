#include <array>
#include <bit>
#include <cmath>
#include <complex>
#include <cstdint>
#include <limits>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "tests/cases/patches/case.h"
#include "tests/cuda/gpu_support.h"

namespace sylvite::test {
namespace {

using cases::FoldCase;
using cases::GuardedArray;
using cases::PatchForm;
using cases::PatchSpec;
using cases::Placement;
using cases::UnfoldCase;

constexpr Window same{.size = 3, .padding = 1};
constexpr std::array every_size = {type_of<uint8_t>, type_of<int16_t>, type_of<float>,
                                   type_of<std::complex<float>>, type_of<std::complex<double>>};

template <class T>
std::vector<T> fetched(GuardedArray& array) {
  array.fetch();
  std::vector<T> values;
  cases::for_each_row(array.any().extents(), [&](const Shape& index) {
    const T* row = &array.at<T>(index);
    values.insert(values.end(), row, row + array.any().extent(index.size() - 1));
  });
  return values;
}

/// While it lives, calls take the generic route.
struct OnlyFormula : cases::Probe {
  OnlyFormula() {
    switch_off("patches/unfold_words");
    switch_off("patches/fold_cells");
  }
};

class PatchesGpu : public OnGpu {
 protected:
  static testing::AssertionResult passes_on_routes(cases::Case&& c) {
    return passes_on_every_route(std::move(c), context());
  }

  /// Both directions on every route, with a random reduction and type of sum.
  void check(PatchSpec spec) {
    spec.seed = random_();
    spec.reduce = spec.seed % 2 == 0 ? Reduce::sum : Reduce::mean;
    spec.folded_type = cases::random_folded_type(random_, spec);
    EXPECT_TRUE(passes_on_routes(UnfoldCase(spec)));
    EXPECT_TRUE(passes_on_routes(FoldCase(spec)));
  }

  /// Only dense arrays are aligned for the wide kernels, so they are drawn more often.
  Placement placement() { return cases::all_placements[random_() % (random_() % 2 == 0 ? 2 : 4)]; }

  void check_forms(const std::array<int64_t, 4>& image, const Window& window,
                   Type type = type_of<float>) {
    for (const PatchForm form : cases::all_patch_forms) {
      check(
          {.image = image, .window = window, .form = form, .type = type, .placement = placement()});
    }
  }

  void check_random_specs(int count, int64_t side, int64_t channels) {
    for (int i = 0; i < count; ++i) {
      PatchSpec spec = cases::random_patch_spec(random_, side, channels);
      spec.placement = placement();
      check(spec);
    }
  }

  cases::Random random_{8};
};

TEST_F(PatchesGpu, MatchForRandomWindows) { check_random_specs(100, 12, 9); }

TEST_F(PatchesGpu, MatchForVolumesAndHalves) {
  for (int i = 0; i < 25; ++i) {
    check(cases::random_volume_spec(random_));
    check(cases::random_half_spec(random_));
  }
}

TEST_F(PatchesGpu, MatchForEveryTypeAndReduction) {
  for (const PatchForm form : cases::all_patch_forms) {
    PatchSpec spec{{2, 4, 5, 9}, {.size = {2, 4}, .stride = {1, 2}, .padding = {1, 2, 0, 1}}, form};
    for (const Type type : {type_of<bool>, type_of<Float16>, type_of<BFloat16>}) {
      spec.type = type;
      EXPECT_TRUE(passes(UnfoldCase(spec)));
    }
    for (const Type type : cases::summable_types) {
      spec.type = type;
      EXPECT_TRUE(passes(UnfoldCase(spec)));
      for (const Reduce reduce : {Reduce::sum, Reduce::mean}) {
        spec.reduce = reduce;
        for (const Type folded_type : cases::folded_types(type, reduce)) {
          spec.folded_type = folded_type;
          EXPECT_TRUE(passes_on_routes(FoldCase(spec)));
        }
      }
    }
  }
}

TEST_F(PatchesGpu, MatchForEveryWidthOfWord) {
  for (const Type type : every_size) {
    for (const int64_t channels : {1, 2, 3, 6, 16, 128}) {
      check_forms({1, channels, 3, 8}, same, type);
    }
    check_forms({5, 1, 8, 32}, {.size = {4, 16}, .stride = {4, 16}}, type);
    check_forms({2, 3, 4, 4}, {.size = 1}, type);
    check_forms({1, 1, 3, 1030}, same, type);
  }
}

TEST_F(PatchesGpu, MatchForEveryPairOfStrideAndDilation) {
  for (int64_t stride = 1; stride <= 7; ++stride) {
    for (int64_t dilation = 1; dilation <= 7; ++dilation) {
      check({{1, 1, 21, 70},
             {.size = {3, 9},
              .stride = {dilation, stride},
              .dilation = {stride, dilation},
              .padding = {1, 5}},
             cases::all_patch_forms[random_() % 4]});
    }
  }
}

TEST_F(PatchesGpu, MatchForExtremeWindows) {
  constexpr int64_t far = 900'000'000;
  check_forms({2, 2, 3, 3}, {.size = 3, .dilation = far, .padding = far});
  check_forms({2, 2, 3, 3}, {.size = 2, .stride = far, .padding = far});
  check_forms({1, 2, 3, 3},
              {.size = 3, .stride = far / 2 + 1, .dilation = far / 2, .padding = far});
  check_forms({2, 2, 3, 3}, {.size = {1, 2}, .stride = max_extent, .dilation = {max_extent, 2}});
  check_forms({1, 2, 2, 2}, {.size = 2, .padding = 9});
  check_forms({1, 2, 30, 1}, {.size = {9, 1}, .padding = {4, 0}});
  check_forms({1, 2, 6, 20}, {.size = {6, 20}});
  check_forms({1, 1, 1, 700}, {.size = {1, 128}, .stride = {1, 32}, .padding = {0, 64}});
}

TEST_F(PatchesGpu, TakeEmptyArrays) {
  for (const Type type : every_size) {
    check_forms({0, 2, 4, 4}, {.size = 3}, type);
    check_forms({2, 0, 4, 4}, {.size = 3}, type);
    check_forms({1, 2, 0, 4}, {.size = 2, .stride = 2, .padding = 1}, type);
    check_forms({1, 2, 4, 0}, {.size = 2, .padding = 1}, type);
  }
}

/// Only so many words give a thread several passes.
TEST_F(PatchesGpu, MatchWhereThreadsTakeSeveralPasses) {
  for (const PatchForm form : {PatchForm::nchw, PatchForm::columns}) {
    EXPECT_TRUE(passes(UnfoldCase({{2, 61, 63, 57}, same, form, type_of<uint8_t>})));
  }
}

TEST_F(PatchesGpu, MatchWhereBandsStandInForPlanes) {
  const Window spaced{
      .size = {3, 2}, .stride = {3, 2}, .dilation = {2, 1}, .padding = {1, 0, 7, 1}};
  for (const PatchForm form : cases::all_patch_forms) {
    EXPECT_TRUE(passes(
        FoldCase({{1, 2, 403, 330}, spaced, form, type_of<float>, Reduce::mean, placement()})));
  }
  EXPECT_TRUE(passes(FoldCase({{1, 1, 1, 300'001},
                               {.size = {1, 30}, .stride = {1, 14}, .padding = {0, 40}},
                               PatchForm::columns})));
}

/// Slices of the last axis, whose rows are aligned to words but have gaps between them.
TEST_F(PatchesGpu, MatchTheCpuOnSlicesOfChannels) {
  for (const int64_t first : {4, 1}) {
    GuardedArray x(type_of<float>, {2, 4, 5, 16}, Placement::at_end);
    x.fill<float>([&] { return random_.between_floats(-1, 1); });
    const auto results = [&](const Context& on) {
      GuardedArray columns(type_of<float>, {2, 20, 80}, Placement::at_end);
      GuardedArray image(type_of<float>, {2, 4, 5, 16}, Placement::at_end);
      const auto part = columns.view<float, 3>(on).slice(2, first, 72);
      unfold(x.view<float, 4>(on).slice(3, first, 8), part, same, {PatchLayout::nhwc, 7}, on);
      fold(part, image.view<float, 4>(on).slice(3, 8, 8), same, {PatchLayout::nhwc}, on);
      return std::pair(fetched<uint32_t>(columns), fetched<uint32_t>(image));
    };
    EXPECT_EQ(results(context()), results({}));
  }
}

TEST_F(PatchesGpu, UnusualFloatsGiveTheBitsThatTheCpuDoes) {
  const auto expect_same_bits = [&]<class T, class Bits>(T /*type*/, Bits /*type*/) {
    using Limits = std::numeric_limits<T>;
    const std::vector<T> values = {0,
                                   -T{0},
                                   -T{0},
                                   Limits::denorm_min(),
                                   -Limits::min(),
                                   Limits::min() * T{1.5},
                                   Limits::max(),
                                   Limits::infinity(),
                                   -Limits::infinity(),
                                   -Limits::quiet_NaN(),
                                   1};
    for (const PatchLayout layout : {PatchLayout::nchw, PatchLayout::nhwc}) {
      constexpr Window window{.size = {1, 3}};
      const bool is_planar = layout == PatchLayout::nchw;
      GuardedArray columns(type_of<T>, is_planar ? Shape{12, 500} : Shape{500, 12},
                           Placement::at_end);
      columns.fill<T>([&] { return values[random_() % values.size()]; });
      for (const Reduce reduce : {Reduce::sum, Reduce::mean}) {
        const auto result = [&](const Context& on) {
          GuardedArray out(type_of<T>, is_planar ? Shape{4, 1, 502} : Shape{1, 502, 4},
                           Placement::at_end);
          fold(columns.any(on), out.any(on), window, {layout, reduce}, on);
          return fetched<Bits>(out);
        };
        EXPECT_EQ(result(context()), result({}));
      }
    }
  };
  expect_same_bits(float{}, uint32_t{});
  expect_same_bits(double{}, uint64_t{});
}

TEST_F(PatchesGpu, StridesReachPastTwoToThe32Bytes) {
  constexpr int64_t far = 1'500'000'000;
  constexpr Window window{.size = 2, .stride = {1, 2}, .padding = {0, 1}};
  // Each of four rows holds a row of the image, if it has one, and then one of the patches.
  const cases::DevicePages memory(context(), 3 * far + 10);
  auto* const start = reinterpret_cast<uint8_t*>(memory.bytes().data());
  for (const auto& [stride, is_generic] : {std::pair{far, false}, {-far, false}, {-far, true}}) {
    std::optional<OnlyFormula> only_formula;
    if (is_generic) {
      only_formula.emplace();
    }
    uint8_t* const first = stride > 0 ? start : start + 3 * far;
    std::array<std::array<uint8_t, 10>, 4> rows{}, actual{};
    for (int i = 0; i < 4; ++i) {
      std::iota(rows[i].begin(), rows[i].end(), 10 * i);
      memory.copy(first + i * stride, &rows[i], 10);
    }
    const auto round_trip = [&](uint8_t* data, int64_t step, const Context& on) {
      const View<uint8_t, 3> image(data, {1, 3, 4}, {0, step, 1}, on.memory());
      const View<uint8_t, 2> columns(data + 4, {4, 6}, {step, 1}, on.memory());
      unfold(image, columns, window, {.fill = 99}, on);
      fold(columns, image, window, {}, on);
    };
    round_trip(first, stride, context());
    round_trip(reinterpret_cast<uint8_t*>(&rows), 10, {});
    for (int i = 0; i < 4; ++i) {
      memory.copy(&actual[i], first + i * stride, 10);
    }
    EXPECT_EQ(actual, rows);
  }
}

TEST_F(PatchesGpu, LargeImagesMatch) {
  check_random_specs(16, 200, 12);
  for (const Type type : {type_of<uint8_t>, type_of<int16_t>, type_of<float>}) {
    check_forms({4, 64, 56, 56}, same, type);
  }
  check_forms({1, 3, 512, 512}, {.size = 7, .stride = 2, .padding = 3});
  check_forms({24, 3, 224, 224}, {.size = 16, .stride = 16});
  check_forms({1, 1, 1, 1'000'000}, {.size = {1, 1024}, .stride = {1, 256}});
}

class PatchesLaunches : public Launches {};

TEST_F(PatchesLaunches, ExtremeShapesStayWithinTheLimits) {
  struct Call {
    Shape image;
    Window window;
    int launches;  ///< The most of each operator.
  };
  for (const auto& [image, window, launches] : {Call{{70'000, 3, 8, 8}, same, 1},
                                                {{3, 70'000, 8, 8}, same, 1},
                                                {{max_extent, 1, 1, 1}, {.size = 1}, 16},
                                                {{1, max_extent, 1, 1}, {.size = 1}, 16},
                                                {{1, 1, max_extent, 1}, {.size = 1}, 16},
                                                {{1, 1, 1, max_extent}, {.size = 1}, 16},
                                                {{1, 2, 40'000, 2}, {.size = {20'000, 1}}, 64}}) {
    for (const Type type : {type_of<uint8_t>, type_of<std::complex<float>>}) {
      for (const PatchLayout layout : {PatchLayout::nchw, PatchLayout::nhwc}) {
        const Shape shape =
            layout == PatchLayout::nchw ? image : Shape{image[0], image[2], image[3], image[1]};
        const AnyView x = unbacked(type, shape);
        const AnyView columns = unbacked(type, unfold_shape(shape, window, layout));
        driver().launches.clear();
        unfold(x, columns, window, {.layout = layout}, context());
        EXPECT_LE(driver().launches.size(), launches) << to_string(shape);
        driver().launches.clear();
        fold(columns, x, window, {.layout = layout}, context());
        EXPECT_LE(driver().launches.size(), launches) << to_string(shape);
        const OnlyFormula only_formula;
        unfold(x, columns, window, {.layout = layout}, context());
        fold(columns, x, window, {.layout = layout}, context());
      }
    }
  }
}

}  // namespace
}  // namespace sylvite::test
