#include "kernels/patches.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <complex>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <numeric>
#include <vector>

#include "tests/cases/patches/case.h"
#include "tests/support/patch_arrays.h"
#include "tests/support/support.h"

namespace sylvite::test {
namespace {

using cases::FoldCase;
using cases::PatchForm;
using cases::PatchSpec;
using cases::Placement;
using cases::summable_types;
using cases::UnfoldCase;
using testing::ElementsAre;

/// While it lives, calls take the generic route.
struct OnlyFormula : cases::Probe {
  OnlyFormula() {
    switch_off("patches/unfold_runs");
    switch_off("patches/fold_tiles");
  }
};

class Patches : public OnPatchArrays {
 protected:
  /// With a random placement, reduction and type of sum.
  PatchSpec varied(PatchSpec spec) {
    spec.seed = random_();
    spec.placement = cases::all_placements[spec.seed % 4];
    spec.reduce = spec.seed / 4 % 2 == 0 ? Reduce::sum : Reduce::mean;
    spec.folded_type = cases::random_folded_type(random_, spec);
    return spec;
  }

  /// Both directions.
  void check(PatchSpec spec, int threads = 1) {
    spec = varied(spec);
    EXPECT_TRUE(passes(UnfoldCase(spec), threads));
    EXPECT_TRUE(passes(FoldCase(spec), threads));
  }

  /// The same on each route that could take the calls.
  void check_routes(PatchSpec spec) {
    spec = varied(spec);
    EXPECT_TRUE(passes_on_every_route(UnfoldCase(spec), context()));
    EXPECT_TRUE(passes_on_every_route(FoldCase(spec), context()));
  }

  void check_forms(const std::array<int64_t, 4>& image, const Window& window,
                   Type type = type_of<float>, int threads = 1) {
    for (const PatchForm form : cases::all_patch_forms) {
      check({image, window, form, type}, threads);
    }
  }

  void check_forms_and_formula(const std::array<int64_t, 4>& image, const Window& window) {
    check_forms(image, window);
    const OnlyFormula only_formula;
    check_forms(image, window);
  }

  /// The result for a cell on which all these values fall, in this order.
  template <class T>
  static T reduced(const std::vector<T>& values, Reduce reduce) {
    const int64_t count = std::ssize(values);
    Array<T> columns({count, count});
    for (int64_t tap = 0; tap < count; ++tap) {
      columns.values[tap * count + count - 1 - tap] = values[tap];
    }
    return folded(columns, 1, {.size = {1, count}, .padding = {0, count - 1}}, reduce).values[0];
  }

  template <class T>
  static T filled(const FillValue& fill) {
    return unfolded(Array<T>({1, 1, 1}), {.size = 1, .padding = 1}, {.fill = fill}).values[0];
  }

  cases::Random random_{4};
};

INSTANTIATE_TEST_SUITE_P(, Patches, testing::ValuesIn(paths()), testing::PrintToStringParamName());

TEST_P(Patches, MatchForRandomWindows) {
  for (int i = 0; i < 60; ++i) {
    check_routes(cases::random_patch_spec(random_, 12, 4));
  }
}

TEST_P(Patches, MatchAtTheEndsOfEachThreshold) {
  namespace own = thresholds::patches;
  for (runtime::Threshold* threshold : {&own::frame_bytes, &own::long_run_bytes, &own::sum_bytes}) {
    const auto values = threshold->values;
    for (const int32_t value : {threshold->least, threshold->most}) {
      threshold->values.fill(value);
      for (int i = 0; i < (value == threshold->least ? 10 : 2); ++i) {
        check(cases::random_patch_spec(random_, 30, 4));
      }
    }
    threshold->values = values;
  }
}

TEST_P(Patches, MatchOnTheFormulaForEveryTypeAndWidthOfCell) {
  const OnlyFormula only_formula;
  for (const Type type : summable_types) {
    // The last is more than a vector of any type.
    for (const int64_t channels : {1, 3, 70 / type.bytes}) {
      PatchSpec spec{{2, channels, 2, 3}, {.size = 2, .padding = {1, 0}}, PatchForm::nhwc, type};
      EXPECT_TRUE(passes(UnfoldCase(spec)));
      spec.reduce = channels == 3 ? Reduce::mean : Reduce::sum;
      for (const Type folded_type : cases::folded_types(type, spec.reduce)) {
        spec.folded_type = folded_type;
        EXPECT_TRUE(passes(FoldCase(spec)));
      }
    }
  }
}

TEST_P(Patches, MatchOnTheFormulaForEveryPairOfStrideAndDilation) {
  const OnlyFormula only_formula;
  for (int64_t stride = 1; stride <= 6; ++stride) {
    for (int64_t dilation = 1; dilation <= 6; ++dilation) {
      check({{1, 1, 7, 50},
             {.size = {2, 7},
              .stride = {dilation, stride},
              .dilation = {stride, dilation},
              .padding = {1, 5}},
             cases::all_patch_forms[random_() % 4]});
    }
  }
}

TEST_P(Patches, MatchOnTheFormulaAcrossTiles) {
  const OnlyFormula only_formula;
  check(
      {{1, 1, 2, 4500}, {.size = {1, 2}, .padding = {0, 1}}, PatchForm::nchw, type_of<Complex128>},
      /*threads=*/3);
  check({{1, 17'000, 1, 1},
         {.size = 1, .padding = {0, 1, 0, 0}},
         PatchForm::nhwc,
         type_of<Complex128>});
}

TEST_P(Patches, MatchForEveryTypeAndReduction) {
  for (const PatchForm form : cases::all_patch_forms) {
    PatchSpec spec{{1, 3, 5, 9}, {.size = {2, 4}, .stride = {1, 2}, .padding = {1, 2, 0, 1}}, form};
    for (const Type type : {type_of<bool>, type_of<Float16>, type_of<BFloat16>}) {
      spec.type = type;
      EXPECT_TRUE(passes(UnfoldCase(spec)));
    }
    for (const Type type : summable_types) {
      spec.type = type;
      EXPECT_TRUE(passes(UnfoldCase(spec)));
      for (const Reduce reduce : {Reduce::sum, Reduce::mean}) {
        spec.reduce = reduce;
        for (const Type folded_type : cases::folded_types(type, reduce)) {
          spec.folded_type = folded_type;
          EXPECT_TRUE(passes(FoldCase(spec)));
        }
      }
    }
  }
}

TEST_P(Patches, MatchAtEveryLengthOfRun) {
  for (int64_t width = 1; width <= 270; ++width) {
    EXPECT_TRUE(passes(UnfoldCase({.image = {1, 1, 5, width + 1},
                                   .window = {.size = {1, 2}},
                                   .type = type_of<uint8_t>,
                                   .placement = cases::all_placements[width % 4]})));
  }
  for (const int64_t width : {511, 512, 2048, 2049}) {
    check({.image = {1, 1, 5, width + 1}, .window = {.size = {1, 2}}, .type = type_of<uint8_t>});
  }
  for (const int64_t width : {1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65}) {
    for (const Type type : {type_of<float>, type_of<double>, type_of<int8_t>, type_of<int16_t>,
                            type_of<int32_t>, type_of<int64_t>}) {
      check({.image = {1, 1, 2, width + 1}, .window = {.size = {1, 2}}, .type = type});
    }
  }
}

TEST_P(Patches, MatchAcrossTiles) {
  constexpr Window same{.size = 3, .padding = 1};
  check_forms({3, 14, 7, 7}, same, type_of<Complex128>);
  check_forms({1, 43, 7, 7}, same, type_of<Complex128>);
  check_forms({1, 1, 200, 15}, same, type_of<Complex128>);
  check_forms({1, 1, 17, 129}, same, type_of<Complex128>);
  check_forms({1, 1, 2, 2500}, {.size = {2, 3}, .stride = {1, 2}, .padding = {0, 1}},
              type_of<Complex128>);
  check({{1, 8200, 1, 2},
         {.size = {1, 2}, .padding = {0, 1, 0, 0}},
         PatchForm::nhwc,
         type_of<Complex128>});
}

TEST_P(Patches, MatchWhereShortRunsAreLengthened) {
  for (const int64_t size : {2, 3, 5, 7}) {
    for (const int64_t stride : {1, 2}) {
      const Window window{.size = size, .stride = stride, .padding = size / 2 * (stride - 1)};
      check_forms({2, 3, 26, 13}, window,
                  size < 5 && stride == 1 ? type_of<uint8_t> : type_of<float>);
    }
  }
  check_forms({2, 5, 7, 7}, {.size = 3, .padding = 1});
}

TEST_P(Patches, MatchWhereRowsAreSplitAsTheyAreFramed) {
  for (const int64_t stride : {2, 3, 5}) {
    for (const int64_t padding : {0, 1, 3}) {
      check({.image = {2, 1, 20, 17 * stride + padding % 2},
             .window = {.size = {1, 3}, .stride = {1, stride}, .padding = {1, padding}},
             .type = padding == 1 ? type_of<uint8_t> : type_of<float>});
    }
  }
  // The last tile has fewer planes, so its phases lie closer together.
  check({{1, 7, 20, 36},
         {.size = 2, .stride = 2, .padding = 1},
         PatchForm::nchw,
         type_of<Complex128>});
}

TEST_P(Patches, MatchWherePlanesAreAddedSideBySide) {
  for (const Type type : summable_types) {
    for (const int64_t size : {3, 6, 9}) {
      check({{1, 4, 3, 10},
             {.size = {2, size}, .stride = {1, 2}, .padding = 1},
             PatchForm::columns,
             type});
    }
  }
  // Tiles that cut the planes and the rows, and ones that cut the columns.
  check({{1, 9, 30, 33}, {.size = 3, .stride = 2}, PatchForm::columns, type_of<Complex128>});
  check({{1, 4, 2, 700},
         {.size = {1, 3}, .stride = {1, 2}},
         PatchForm::columns,
         type_of<Complex128>});
  check({{5, 3, 6, 7}, {.size = 3, .padding = 1}, PatchForm::nhwc});
}

/// The last tile is a row shorter than the others, and only its planes need spacing apart.
TEST_P(Patches, MatchOnTallNarrowImages) {
  check({{1, 8, 513, 3}, {.size = {1, 2}}, PatchForm::columns});
}

TEST_P(Patches, MatchWhereWindowsTileTheImage) {
  for (const Type type :
       {type_of<uint8_t>, type_of<float>, type_of<Complex64>, type_of<Complex128>}) {
    check_forms({2, 2, 9, 37}, {.size = 4, .stride = 4}, type);
    check({{1, 2, 8, 59}, {.size = 2, .stride = 3}, PatchForm::nchw, type});
    check_forms({1, 2, 6, 45}, {.size = {3, 9}, .stride = {2, 9}, .padding = {2, 0}}, type);
  }
}

TEST_P(Patches, MatchForExtremeWindows) {
  constexpr int64_t far = 900'000'000;
  check_forms_and_formula({2, 2, 3, 3}, {.size = 3, .dilation = far, .padding = far});
  check_forms_and_formula({2, 2, 3, 3}, {.size = 2, .stride = far, .padding = far});
  check_forms_and_formula({2, 2, 3, 3},
                          {.size = {1, 2}, .stride = max_extent, .dilation = {max_extent, 2}});
  check_forms_and_formula({1, 2, 3, 3},
                          {.size = 3, .stride = far / 2 + 1, .dilation = far / 2, .padding = far});
  check_forms({1, 2, 3, 200}, {.size = 2, .stride = {1, 50}, .padding = 1});
  check_forms({1, 2, 2, 2}, {.size = 2, .padding = 9});
  check_forms({1, 2, 30, 1}, {.size = {9, 1}, .padding = {4, 0}});
  check_forms({1, 2, 6, 20}, {.size = {6, 20}});
  check_forms({1, 1, 1, 700}, {.size = {1, 128}, .stride = {1, 32}, .padding = {0, 64}});
}

TEST_P(Patches, TakeEmptyArrays) {
  check_forms({0, 2, 4, 4}, {.size = 3});
  check_forms({2, 0, 4, 4}, {.size = 3});
  check_forms_and_formula({1, 2, 0, 4}, {.size = 2, .stride = 2, .padding = 1});
  check_forms_and_formula({1, 2, 4, 0}, {.size = 2, .padding = 1});
}

TEST_P(Patches, LargeImagesMatchOnSeveralThreads) {
  for (int i = 0; i < 16; ++i) {
    check(cases::random_patch_spec(random_, 200, 4), /*threads=*/3);
  }
  check_forms({2, 24, 28, 28}, {.size = 3, .padding = 1}, type_of<float>, /*threads=*/3);
  check_forms({3, 40, 150, 9}, {.size = 4, .stride = 2, .padding = 1}, type_of<float>,
              /*threads=*/3);
  check_forms({1, 2, 100, 100}, {.size = 7, .stride = 2, .padding = 3}, type_of<float>,
              /*threads=*/3);
  check_forms({1, 1, 1, 50'000}, {.size = {1, 1024}, .stride = {1, 256}}, type_of<float>,
              /*threads=*/3);
}

TEST_P(Patches, CutIntegersUnchanged) {
  constexpr int64_t big = (int64_t{1} << 53) + 1;
  const Array<int64_t> labels({1, 2, 3}, {1, 2, 3, 4, big, 6});
  EXPECT_THAT(unwrapped(labels, {.size = 2}).values, ElementsAre(1, 2, 4, big, 2, 3, big, 6));
  EXPECT_THAT(unfolded(labels, {.size = 2}).values, ElementsAre(1, 2, 2, 3, 4, big, big, 6));
}

TEST_P(Patches, CutOneDimensionalWindows) {
  EXPECT_THAT(
      unwrapped(Array<uint8_t>({1, 6}, {1, 2, 3, 4, 5, 6}), {.size = {1, 4}, .stride = 2}).values,
      ElementsAre(1, 2, 3, 4, 3, 4, 5, 6));
}

TEST_P(Patches, MeanUndoesUnfold) {
  constexpr Window window{.size = {1, 2}};
  const Array<float> columns = unfolded(Array<float>({1, 1, 3}, {1, 2, 3}), window);
  EXPECT_THAT(folded(columns, {1, 3}, window).values, ElementsAre(1, 4, 3));
  EXPECT_THAT(folded(columns, {1, 3}, window, Reduce::mean).values, ElementsAre(1, 2, 3));
}

TEST_P(Patches, IntegerSumsAreExactInTheDefaultType) {
  const auto expect_sums = [&]<class T, class Sum>(T value, Sum /*type*/) {
    constexpr Window window{.size = 2};
    EXPECT_EQ(fold_type(type_of<T>), type_of<Sum>);
    EXPECT_EQ(fold_type(type_of<T>, Reduce::mean), type_of<T>);
    Array<T> columns({4, 4}, std::vector<T>(16, value));
    Array<Sum> out({1, 3, 3});
    fold(columns.view(), out.view(), window, {}, context());
    const auto one = Sum{value};
    EXPECT_THAT(out.values,
                ElementsAre(one, 2 * one, one, 2 * one, 4 * one, 2 * one, one, 2 * one, one));
  };
  expect_sums(uint8_t{200}, uint32_t{});
  expect_sums(int8_t{INT8_MIN}, int32_t{});
  expect_sums(uint16_t{UINT16_MAX}, uint64_t{});
  expect_sums(int16_t{INT16_MIN}, int64_t{});
  expect_sums(UINT32_MAX, uint64_t{});
  expect_sums(INT32_MIN, int64_t{});
  expect_sums(int64_t{-5}, int64_t{});
}

TEST_P(Patches, NarrowSumsWrapAndMeansRoundToEven) {
  EXPECT_EQ(reduced<uint8_t>({200, 100}, Reduce::sum), 44);
  EXPECT_EQ(reduced<uint8_t>({255, 254}, Reduce::mean), 254);
  EXPECT_EQ(reduced<int8_t>({-2, -3}, Reduce::mean), -2);
  EXPECT_EQ(reduced<int8_t>({-3, -4}, Reduce::mean), -4);
  EXPECT_EQ(reduced<uint32_t>({UINT32_MAX, UINT32_MAX, UINT32_MAX - 1}, Reduce::mean), UINT32_MAX);
  EXPECT_EQ(reduced<uint64_t>({UINT64_MAX, UINT64_MAX - 1}, Reduce::mean), UINT64_MAX - 1);
  EXPECT_EQ(reduced<int64_t>({INT64_MIN, INT64_MIN, INT64_MIN + 1}, Reduce::mean), INT64_MIN);
  EXPECT_EQ(reduced<int64_t>({INT64_MAX, 1}, Reduce::sum), INT64_MIN);
}

TEST_P(Patches, FloatSumsHaveOneOrderAndOneNan) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  EXPECT_EQ(reduced<float>({1e8F, 1, -1e8F}, Reduce::sum), 0);
  EXPECT_EQ(reduced<float>({1e8F, -1e8F, 1}, Reduce::sum), 1);
  EXPECT_EQ(reduced<float>({1, -infinity}, Reduce::mean), -infinity);
  EXPECT_EQ(std::bit_cast<uint32_t>(reduced<float>({-0.0F}, Reduce::sum)), 0);
  for (const Reduce reduce : {Reduce::sum, Reduce::mean}) {
    EXPECT_EQ(std::bit_cast<uint32_t>(reduced<float>({infinity, -infinity}, reduce)), 0x7FC0'0000);
    EXPECT_EQ(std::bit_cast<uint64_t>(reduced<double>({1, -std::nan("5")}, reduce)),
              0x7FF8ULL << 48);
  }
}

TEST_P(Patches, FoldIsTheAdjointOfUnfold) {
  const auto random_array = [&](const Shape& shape) {
    Array<uint64_t> array(shape);
    std::ranges::generate(array.values, std::ref(random_));
    return array;
  };
  const auto dot = [](const Array<uint64_t>& a, const Array<uint64_t>& b) {
    return std::inner_product(a.values.begin(), a.values.end(), b.values.begin(), uint64_t{0});
  };
  for (int i = 0; i < 20; ++i) {
    const PatchSpec spec = cases::random_patch_spec(random_, 8, 2);
    const auto x = random_array(Shape(spec.image));
    const auto y = random_array(unfold_shape(x.shape, spec.window));
    EXPECT_EQ(dot(unfolded(x, spec.window), y),
              dot(x, folded(y, {x.shape[2], x.shape[3]}, spec.window)));
  }
}

TEST_P(Patches, ConvertTheFillValue) {
  const auto half = [](double value) { return static_cast<int>(filled<Float16>(value)); };
  EXPECT_EQ(half(-2.5), 0xC100);
  EXPECT_EQ(half(2049), 0x6800);
  EXPECT_EQ(half(2051), 0x6802);
  EXPECT_EQ(half(65'519), 0x7BFF);
  EXPECT_EQ(half(0x1p-24), 1);
  EXPECT_EQ(half(0x1p-25), 0);
  EXPECT_EQ(half(-INFINITY), 0xFC00);
  EXPECT_EQ(half(NAN), 0x7E00);
  EXPECT_EQ(static_cast<int>(filled<BFloat16>(0.1)), 0x3DCD);
  EXPECT_EQ(filled<float>(0.1), 0.1F);
  EXPECT_TRUE(std::signbit(filled<float>(-0.0)));
  EXPECT_EQ(filled<double>(5e-324), 5e-324);
  EXPECT_EQ(filled<Complex64>(3), Complex64(3));
  EXPECT_EQ(filled<int8_t>(-128), -128);
  EXPECT_EQ(filled<uint8_t>(128.0), 128);
  EXPECT_EQ(filled<int64_t>(INT64_MIN + 1), INT64_MIN + 1);
  EXPECT_EQ(filled<uint64_t>(UINT64_MAX), UINT64_MAX);
}

TEST_P(Patches, LargeStridesReachPastTwoToThe32Elements) {
  const auto round_trip = [&] {
    constexpr int64_t far = max_extent;
    constexpr Window window{.size = 2, .stride = {1, 2}, .padding = {0, 1}};
    const cases::SparsePages image_memory((2 * far + 4) * sizeof(float));
    const cases::SparsePages columns_memory((3 * far + 6) * sizeof(float));
    const View<float, 3> image(static_cast<float*>(image_memory.data()), {1, 3, 4}, {0, far, 1});
    const View<float, 2> columns(static_cast<float*>(columns_memory.data()), {4, 6}, {far, 1});
    Array<float> dense({1, 3, 4});
    for (int i = 0; i < 12; ++i) {
      image(0, i / 4, i % 4) = dense.values[i] = static_cast<float>(i + 1);
    }

    unfold(image, columns, window, {}, context());
    const Array<float> expected = unfolded(dense, window);
    for (int i = 0; i < 24; ++i) {
      EXPECT_EQ(columns(i / 6, i % 6), expected.values[i]);
    }
    fold(columns, image, window, {}, context());
    for (int i = 0; i < 12; ++i) {
      EXPECT_EQ(image(0, i / 4, i % 4), dense.values[i] * (i / 4 == 1 ? 2 : 1));
    }
  };
  round_trip();
  const OnlyFormula only_formula;
  round_trip();
}

/// Cuts 3x3 patches from `images` of 64x512x512, samples them, and checks every element on the way
/// back.
template <class T>
void check_round_trip(int64_t images) {
  constexpr int64_t channels = 64, side = 512;
  constexpr Window window{.size = 3, .padding = 1};
  // Every image is the same memory, one row further on.
  cases::Random random(5);
  std::vector<T> cells((channels * side + images) * side);
  std::ranges::generate(cells, [&] { return static_cast<T>(random() % 256); });
  const View<const T, 4> x(cells.data(), {images, channels, side, side},
                           {side, side * side, side, 1});

  const int64_t rows = channels * 9, windows = side * side;
  const cases::SparsePages memory(images * rows * windows * sizeof(T));
  const View<T, 3> columns(static_cast<T*>(memory.data()), {images, rows, windows});
  unfold(x, columns, window);
  for (int i = 0; i < 10'000; ++i) {
    const int64_t n = i % images, row = random.between(0, rows - 1),
                  at = random.between(0, windows - 1);
    const int64_t y = at / side + row % 9 / 3 - 1, across = at % side + row % 3 - 1;
    const bool inside = std::min(y, across) >= 0 && std::max(y, across) < side;
    ASSERT_EQ(columns(n, row, at), inside ? x(n, row / 9, y, across) : 0);
  }

  std::vector<T> back(images * channels * windows);
  const View<T, 4> out(back.data(), x.extents());
  fold(columns, out, window, {.reduce = Reduce::mean});
  for (int64_t n = 0; n < images; ++n) {
    const auto bytes = [](const T* image) { return static_cast<const void*>(image); };
    EXPECT_EQ(
        std::memcmp(bytes(&out(n, 0, 0, 0)), bytes(&x(n, 0, 0, 0)), channels * windows * sizeof(T)),
        0)
        << n;
  }
}

TEST(LargePatches, PassTwoToThe31ElementsAndFourGigabytes) {
  if (std::getenv("SYLVITE_FULL_TESTS") == nullptr) {
    GTEST_SKIP() << "this needs 6 GB of memory; set SYLVITE_FULL_TESTS to run it";
  }
  check_round_trip<uint8_t>(15);
  check_round_trip<float>(8);
}

}  // namespace
}  // namespace sylvite::test
