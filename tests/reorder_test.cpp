#include "kernels/reorder.h"

#include <algorithm>
#include <array>
#include <complex>
#include <cstdlib>
#include <memory>
#include <numeric>
#include <vector>

#include "runtime/call.h"
#include "tests/cases/reorder/case.h"
#include "tests/support/support.h"

namespace sylvite::test {
namespace {

using cases::GuardedArray;
using cases::PermuteCase;
using cases::PermuteSpec;
using cases::Placement;
using runtime::ShapeClass;
using testing::ElementsAre;

class Reorder : public OnEveryPath {
 protected:
  Placement any_placement() { return cases::all_placements[random_() % 4]; }
  Placement dense_placement() { return cases::all_placements[random_() % 2]; }

  static void check_sizes(PermuteSpec spec, int threads = 1) {
    for (const Type type : cases::one_type_of_each_size) {
      spec.type = type;
      EXPECT_TRUE(passes(PermuteCase(spec), threads));
    }
  }

  cases::Random random_{4};
};

INSTANTIATE_TEST_SUITE_P(, Reorder, testing::ValuesIn(paths()), testing::PrintToStringParamName());

class Transpose : public Reorder {};

INSTANTIATE_TEST_SUITE_P(, Transpose,
                         testing::ValuesIn(paths({ShapeClass::general, ShapeClass::along_input})),
                         testing::PrintToStringParamName());

TEST_P(Transpose, MatchesAroundEveryTile) {
  for (const int64_t rows : {3, 4, 7, 8, 15, 16, 17, 31, 32, 33, 63, 64, 65, 131}) {
    for (const int64_t columns : {3, 4, 5, 8, 15, 16, 17, 131}) {
      check_sizes({.shape = {rows, columns},
                   .axes = {1, 0},
                   .in_placement = any_placement(),
                   .out_placement = any_placement()});
    }
  }
}

TEST_P(Transpose, MatchesOnWeightsAndPowerOfTwoStrides) {
  for (const auto& [shape, axes] : {std::array<Shape, 2>{{{260, 3, 3, 3}, {2, 3, 1, 0}}},
                                    {{{3, 3, 3, 260}, {3, 2, 0, 1}}},
                                    {{{259, 2, 9}, {2, 1, 0}}},
                                    {{{33, 1024}, {1, 0}}},
                                    {{{1024, 33}, {1, 0}}},
                                    {{{70, 31, 9}, {2, 1, 0}}},
                                    {{{9, 31, 70}, {2, 1, 0}}}}) {
    check_sizes({.shape = shape, .axes = axes, .in_placement = Placement::at_end});
  }
}

TEST_P(Reorder, RowsThatShareCacheSetsMatch) {
  for (const Shape& shape : {Shape{2, 35, 2048}, {2, 2048, 35}}) {
    EXPECT_TRUE(passes(PermuteCase({shape, {0, 2, 1}, type_of<uint8_t>, Placement::at_end})));
  }
}

TEST_P(Reorder, FewChannelsMatchInBothDirections) {
  for (int64_t channels = 1; channels <= 5; ++channels) {
    for (const int64_t width : {1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 130}) {
      check_sizes({.shape = {2, channels, width},
                   .axes = {0, 2, 1},
                   .in_placement = any_placement(),
                   .out_placement = dense_placement()});
      check_sizes({.shape = {2, width, channels},
                   .axes = {0, 2, 1},
                   .in_placement = dense_placement(),
                   .out_placement = any_placement()});
    }
  }
}

TEST_P(Reorder, KeepsRunsOfEveryLengthTogether) {
  PermuteSpec spec{.shape = {5, 6, 0}, .axes = {1, 0, 2}, .type = type_of<uint8_t>};
  for (spec.shape[2] = 1; spec.shape[2] < 6000; spec.shape[2] += spec.shape[2] < 135 ? 1 : 2000) {
    spec.in_placement = any_placement();
    spec.out_placement = any_placement();
    EXPECT_TRUE(passes(PermuteCase(spec)));
  }
  check_sizes({.shape = {70, 67, 3}, .axes = {1, 0, 2}});
}

TEST_P(Reorder, PixelsOfThreeBytesMatchAroundEveryTile) {
  for (const int64_t rows : {7, 8, 9, 16, 131}) {
    for (const int64_t columns : {7, 8, 9, 13}) {
      EXPECT_TRUE(passes(PermuteCase({.shape = {2, rows, columns, 3},
                                      .axes = {0, 2, 1, 3},
                                      .type = type_of<uint8_t>,
                                      .in_placement = dense_placement(),
                                      .out_placement = dense_placement()})));
    }
  }
}

/// The plan gives this kernel only the shapes on which it is fast.
TEST_P(Reorder, StoresThatBypassTheCachesMatchAtEveryAlignment) {
  const auto check = [&](int64_t run, int64_t width, int64_t height, int64_t row_bytes) {
    SCOPED_TRACE(to_string(Shape{run, width, height, row_bytes}));
    GuardedArray in(type_of<uint8_t>, {2, width, height, run}, dense_placement());
    in.fill<uint8_t>([&] { return static_cast<uint8_t>(random_()); });
    // Each matrix starts one run further from the start of a line.
    const int64_t first = run * random_.between(0, 2), matrix_bytes = height * row_bytes + run;
    const GuardedArray memory(type_of<uint8_t>, {first + 2 * matrix_bytes}, Placement::at_start);
    uint8_t* const bytes = memory.view<uint8_t, 1>().data();
    std::vector<uint8_t> expected(bytes, bytes + first + 2 * matrix_bytes);
    const std::array<int64_t, 4> extents = {2, height, width, run};
    const std::array<int64_t, 4> strides = {matrix_bytes, row_bytes, run, 1};
    const View<const uint8_t, 4> x(in.view<uint8_t, 4>().data(), extents,
                                   {width * height * run, run, height * run, 1});
    const View<uint8_t, 4> copied(&expected[first], extents, strides);
    for (int64_t i = 0; i < 2 * height * width; ++i) {
      const int64_t z = i / (height * width), row = i / width % height, column = i % width;
      std::copy_n(&x(z, row, column, 0), run, &copied(z, row, column, 0));
    }
    runtime::Call(context(), 0)
        .run(kernels::transpose_runs, ShapeClass::general, x,
             View<uint8_t, 4>(bytes + first, extents, strides));
    EXPECT_TRUE(std::equal(expected.begin(), expected.end(), bytes));
  };
  for (const int64_t run : {1, 2, 3, 4, 8}) {
    for (const int64_t height : {1, 16, 19}) {
      check(run, 640 / run, height, 640);
      check(run, 130 / run, height, 192);
      check(run, 65, height, 65 * run);
    }
    check(run, 128 / run, 1030 / run, 128);
    check(run, 4200 / run, 3, 4224);
    for (int64_t channels = 2; channels <= 4; ++channels) {
      check(run, channels, 53, channels * run);
      check(run, 53, channels, 448);
    }
  }
}

TEST_P(Reorder, TakesAnyPermutationOfAnyStrides) {
  for (int i = 0; i < 120; ++i) {
    PermuteSpec spec{.shape = {},
                     .axes = {},
                     .type = cases::one_type_of_each_size[i % 5],
                     .in_placement = any_placement(),
                     .out_placement = any_placement(),
                     .step = i % 3 == 0 ? random_.between(-2, 3) : 1};
    const auto rank = static_cast<int>(random_.between(1, max_rank));
    for (int axis = 0; axis < rank; ++axis) {
      spec.shape.push_back(random_.between(i % 50 == 0 ? 0 : 1, 2 + 40 / (rank * rank)));
      spec.axes.push_back(axis);
      std::swap(spec.axes[axis], spec.axes[static_cast<int>(random_.between(0, axis))]);
    }
    EXPECT_TRUE(passes_on_every_route(PermuteCase(spec), context()));
  }
}

/// Sets a threshold for every target while it lives.
class ThresholdSetting {
 public:
  ThresholdSetting(runtime::Threshold& threshold, int32_t value)
      : threshold_(threshold), before_(threshold) {
    threshold.values.fill(value);
  }
  ThresholdSetting(const ThresholdSetting&) = delete;
  ThresholdSetting& operator=(const ThresholdSetting&) = delete;
  ~ThresholdSetting() { threshold_ = before_; }

 private:
  runtime::Threshold& threshold_;
  runtime::Threshold before_;
};

void expect_route(const runtime::Route& route, const PermuteSpec& spec, const Context& context) {
  const cases::Probe probe;
  EXPECT_TRUE(passes_on_every_route(PermuteCase(spec), context));
  EXPECT_THAT(probe.taken(), testing::IsSupersetOf({route.name, routes::reorder::generic.name}))
      << to_string(spec);
}

TEST_P(Reorder, EachRouteMatchesAndSoDoThoseThatReplaceIt) {
  namespace route = routes::reorder;
  const ThresholdSetting ways(thresholds::reorder::cache_ways, 8);
  expect_route(route::memcpy, {{2, 1100}, {0, 1}}, context());
  expect_route(route::memcpy, {{3, 2, 5}, {1, 0, 2}}, context());
  expect_route(route::transpose, {{33, 21}, {1, 0}}, context());
  expect_route(route::to_pixels, {{3, 70}, {1, 0}}, context());
  expect_route(route::to_planes, {{70, 4}, {1, 0}}, context());
  expect_route(route::staged, {{9, 4096}, {1, 0}, type_of<uint8_t>}, context());
  expect_route(route::listed, {{7, 3, 11, 2}, {3, 2, 1, 0}}, context());
  expect_route(route::triples, {{9, 13, 3}, {1, 0, 2}, type_of<uint8_t>}, context());

  const ThresholdSetting nothing_cached(thresholds::reorder::cached_percent, 0);
  const ThresholdSetting streams(thresholds::reorder::streams, 1);
  for (const Shape& shape : {Shape{48, 19}, {3, 200}, {528, 3}}) {
    expect_route(route::streamed, {shape, {1, 0}}, context());
  }
}

TEST_P(Reorder, ThresholdsChangeNoResult) {
  using namespace thresholds::reorder;
  for (runtime::Threshold* threshold : {&cache_ways, &long_run_bytes, &least_listed}) {
    for (const int32_t value : {threshold->least, threshold->most}) {
      const ThresholdSetting setting(*threshold, value);
      for (const PermuteSpec& spec : {PermuteSpec{{2, 9, 256}, {0, 2, 1}},
                                      {{20, 7, 9}, {2, 1, 0}, type_of<uint8_t>},
                                      {{5, 3, 17}, {1, 0, 2}}}) {
        EXPECT_TRUE(passes(PermuteCase(spec))) << threshold->name << '=' << value;
      }
    }
  }
}

TEST_P(Reorder, ShortAxesMatchAroundEveryTile) {
  // Neither side of these matrices has an axis that continues it.
  for (const int64_t rows : {2, 3, 5, 8, 15}) {
    for (const int64_t columns : {2, 3, 4, 9, 15}) {
      check_sizes({.shape = {3, 5, rows, columns},
                   .axes = {1, 0, 3, 2},
                   .in_placement = any_placement(),
                   .out_placement = any_placement()});
    }
  }
  // Sides and a batch of several axes, and ones that are longer than a list.
  for (const auto& [shape, axes] : {std::array<Shape, 2>{{{7, 3, 11, 2}, {3, 2, 1, 0}}},
                                    {{{131, 2, 3, 3}, {3, 2, 0, 1}}},
                                    {{{2, 3, 87, 3}, {3, 2, 1, 0}}},
                                    {{{29, 10, 2, 3}, {1, 0, 3, 2}}},
                                    {{{2, 3, 2, 3, 2, 3, 2, 3}, {7, 1, 5, 3, 0, 2, 6, 4}}}}) {
    check_sizes({.shape = shape, .axes = axes, .in_placement = Placement::at_end});
  }
}

TEST_P(Reorder, LayoutsRoundTrip) {
  for (const auto& [source, target] :
       {std::array{"NCHW", "NHWC"}, {"OIHW", "HWIO"}, {"NCHW", "CHWN"}, {"goiI", "Iogi"}}) {
    const Shape shape = {5, 19, 3, 7}, other = reorder_shape(shape, source, target);
    std::vector<uint16_t> x(5 * 19 * 3 * 7), there(x.size()), back(x.size());
    std::iota(x.begin(), x.end(), 0);
    const auto view = [](std::vector<uint16_t>& data, const Shape& extents) {
      return AnyView(data.data(), type_of<uint16_t>, extents, dense_strides(extents));
    };
    reorder(view(x, shape), view(there, other), source, target, context());
    reorder(view(there, other), view(back, shape), target, source, context());
    EXPECT_NE(there, x) << target;
    EXPECT_EQ(back, x) << target;
  }
}

TEST_P(Reorder, MakesAnImagePlanar) {
  const std::array<double, 6> pixels = {1, 2, 3, 4, 5, 6};
  std::array<double, 6> planes{};
  reorder(View<const double, 3>(pixels.data(), {1, 2, 3}),
          View<double, 3>(planes.data(), {3, 1, 2}), "HWC", "CHW", context());
  EXPECT_THAT(planes, ElementsAre(1, 4, 2, 5, 3, 6));
}

TEST_P(Reorder, TakesComplexNumbersThatAreAlignedOnlyToTheirParts) {
  using Complex = std::complex<float>;
  std::vector<float> x(1 + 2 * 9 * 9), out(x.size());
  std::iota(x.begin(), x.end(), 0.0F);
  const View<Complex, 2> from(reinterpret_cast<Complex*>(&x[1]), {9, 9});
  const View<Complex, 2> to(reinterpret_cast<Complex*>(&out[1]), {9, 9});
  permute(from, to, {-1, -2}, context());
  for (int i = 0; i < 9 * 9; ++i) {
    EXPECT_EQ(to(i / 9, i % 9), from(i % 9, i / 9));
  }
}

TEST_P(Reorder, LargeArraysMatchOnSeveralThreads) {
  for (const PermuteSpec& spec : {PermuteSpec{{1031, 600}, {1, 0}},
                                  {{40, 130, 130}, {0, 2, 1}},
                                  {{3, 200'001}, {1, 0}},
                                  {{200'001, 3}, {1, 0}},
                                  {{450, 451, 3}, {1, 0, 2}},
                                  {{3, 200'001}, {0, 1}},
                                  {{1024, 512}, {1, 0}},
                                  {{201, 3, 400, 3}, {3, 2, 0, 1}},
                                  {{300, 270, 2, 3}, {1, 0, 3, 2}},
                                  {{4096, 301}, {1, 0}, type_of<int8_t>},
                                  {{301, 4096}, {1, 0}, type_of<int8_t>},
                                  {{300, 301, 3, 3}, {2, 3, 1, 0}},
                                  {{3, 3, 301, 300}, {3, 2, 0, 1}},
                                  {{2, 1024, 512}, {0, 2, 1}, type_of<int16_t>}}) {
    EXPECT_TRUE(passes(PermuteCase(spec), /*threads=*/3));
  }
}

TEST(LargeReorder, ArraysBeyondTheCacheMatch) {
  for (const Shape& shape : {Shape{1500, 1501}, {61, 35'001}, {35'001, 61}}) {
    EXPECT_EQ(PermuteCase({shape, {1, 0}, type_of<double>, Placement::at_end}).check({}), "");
  }
  // These have rows of whole lines, or dense pixels, whose stores can bypass the caches.
  for (const Shape& shape :
       {Shape{2, 24, 35'001}, {2, 35'000, 25}, {2, 3, 280'001}, {2, 280'000, 3}}) {
    EXPECT_EQ(
        PermuteCase({shape, {0, 2, 1}, type_of<double>, Placement::at_end}).check(Context::cpu(3)),
        "");
  }
}

template <class T>
auto untouched_memory(int64_t count) {
  return std::make_unique_for_overwrite<T[]>(count);  // NOLINT(modernize-avoid-c-arrays)
}

/// The rows of the input overlap, so that only the output takes memory.
TEST(LargeReorder, WritesMoreThan2To31Elements) {
  if (std::getenv("SYLVITE_FULL_TESTS") == nullptr) {
    GTEST_SKIP() << "this needs 2 GB of memory; set SYLVITE_FULL_TESTS to run it";
  }
  constexpr int64_t rows = 64, columns = 180'000, batch = 190;
  static_assert(batch * rows * columns > int64_t{1} << 31);
  std::vector<uint8_t> values(7 * batch + 3 * rows + columns);
  std::ranges::generate(
      values, [random = cases::Random(5)]() mutable { return static_cast<uint8_t>(random()); });
  const View<const uint8_t, 3> x(values.data(), {batch, rows, columns}, {7, 3, 1});
  const auto memory = untouched_memory<uint8_t>(batch * columns * rows);
  const View<uint8_t, 3> result(memory.get(), {batch, columns, rows});
  permute(x, result, {0, 2, 1});
  for (int64_t i = batch * rows * columns - 1; i >= 0; i -= 10'007) {
    const int64_t n = i / (rows * columns), column = i / rows % columns, row = i % rows;
    ASSERT_EQ(result(n, column, row), x(n, row, column)) << i;
  }
}

/// In bytes, these strides are beyond a kernel's 32 bits. Only the pages in use take memory.
TEST(LargeReorder, TakesRowsThatAreGigabytesApart) {
  constexpr int64_t stride = 300'000'000;
  const auto memory = untouched_memory<double>(stride + 6);
  const View<double, 2> far(memory.get(), {2, 3}, {stride, 1});
  const View<double, 2> every_other(memory.get(), {2, 2}, {stride, 2});
  const std::array<double, 6> x = {1, 2, 3, 4, 5, 6};
  std::array<double, 4> out{};
  permute(View<const double, 2>(x.data(), {3, 2}), far, {1, 0});
  permute(every_other, View<double, 2>(out.data(), {2, 2}), {1, 0});
  EXPECT_THAT(out, ElementsAre(1, 2, 5, 6));
}

TEST(AclView, ZeroStridesAreDenseAboveTheNextAxis) {
  float* const data = nullptr;
  EXPECT_THAT(acl_view(data, {2, 3, 4, 5}).strides(), ElementsAre(60, 20, 5, 1));
  EXPECT_THAT(acl_view(data, {2, 3, 4, 5}, {0, 0, 8}).strides(), ElementsAre(96, 32, 8, 1));
  EXPECT_THAT(acl_view(data, {2, 3, 4, 5}, {0, 21, 0}).strides(), ElementsAre(63, 21, 5, 1));
  EXPECT_THAT(acl_view(data, {2, 3, 4, 5}, {99, 0, 6}).strides(), ElementsAre(99, 24, 6, 1));
}

TEST(AclView, ReordersBetweenPaddedBuffers) {
  const std::array nchw = {1, 2, 0, 3, 4, 0};
  std::array nhwc = {9, 9, 9, 9, 9, 9};
  reorder(acl_view(nchw.data(), {1, 2, 1, 2}, {0, 0, 3}),
          acl_view(nhwc.data(), {1, 1, 2, 2}, {0, 0, 3}), "NCHW", "NHWC");
  EXPECT_THAT(nhwc, ElementsAre(1, 3, 9, 2, 4, 9));
}

TEST(ReorderScalars, AnArrayWithNoAxesIsOneElement) {
  const int32_t x = 7;
  int32_t out = 0;
  permute({&x, type_of<int32_t>, {}, {}}, {&out, type_of<int32_t>, {}, {}}, {});
  EXPECT_EQ(out, 7);
}

TEST(ReorderErrors, RefusesBadArgumentsAndWritesNothing) {
  const GuardedArray x(type_of<float>, {2, 3, 4}, Placement::at_end);
  const GuardedArray out(type_of<float>, {4, 2, 3}, Placement::at_end);
  const GuardedArray words(type_of<int32_t>, {4, 2, 3}, Placement::at_end);

  for (const Shape& axes :
       {Shape{2, 0}, {2, 0, 0}, {2, 0, 3}, {-4, 0, 1}, {2, -1, 0}, {2, 0, 1, 1}}) {
    EXPECT_TRUE(refuses([&] { permute(x.any(), out.any(), axes); }, ErrorCode::bad_value,
                        {"permute: axes is", to_string(axes), "each of the 3 axes"}));
  }
  for (const char* target : {"WC", "WCC", "WCN", "wch", "WCHH", ""}) {
    EXPECT_TRUE(refuses([&] { reorder(x.any(), out.any(), "CHW", target); }, ErrorCode::bad_value,
                        {"reorder: target is", target, "permutation", "\"CHW\""}));
  }
  for (const char* source : {"CCW", "C W", "C8W"}) {
    EXPECT_TRUE(refuses([&] { reorder(x.any(), out.any(), source, source); }, ErrorCode::bad_value,
                        {"source is", source, "letters, all different"}));
  }
  EXPECT_TRUE(refuses([&] { reorder(x.any(), out.any(), "NCHW", "NHWC"); }, ErrorCode::bad_shape,
                      {"source is \"NCHW\"", "[2, 3, 4]"}));
  EXPECT_TRUE(refuses([&] { reorder(x.any(), out.any(), "CHW", "HWC"); }, ErrorCode::bad_shape,
                      {"out has shape [4, 2, 3]", "[3, 4, 2]"}));
  EXPECT_TRUE(refuses([&] { permute(x.any(), words.any(), {2, 0, 1}); }, ErrorCode::bad_type,
                      {"out has type int32", "float32"}));
  EXPECT_TRUE(refuses([&] { permute_shape({max_extent, max_extent}, {1, 0}); },
                      ErrorCode::too_large, {"x has shape"}));

  float* const data = x.view<float, 3>().data();
  EXPECT_TRUE(refuses([&] { permute(x.any(), View<float, 3>(data, {4, 2, 3}), {2, 0, 1}); },
                      ErrorCode::overlap, {"memory with x"}));
  // Columns 0 and 2 of a matrix, copied to its columns 1 and 2.
  EXPECT_TRUE(refuses(
      [&] {
        permute(View<float, 2>(data, {2, 2}, {4, 2}), View<float, 2>(data + 1, {2, 2}, {4, 1}),
                {1, 0});
      },
      ErrorCode::overlap, {"memory with x"}));
  EXPECT_TRUE(x.untouched() && out.untouched() && words.untouched());
}

TEST(LargeStrides, PlanesMayLieMoreThanTwoGibibytesApart) {
  for (const int64_t pitch : {int64_t{1} << 29, int64_t{1} << 30}) {
    const cases::SparsePages pages(5 * pitch * sizeof(float));
    const View<float, 3> far(static_cast<float*>(pages.data()), {5, 8, 8}, {pitch, 1024, 1});
    std::vector<float> values(320), back(320);
    std::iota(values.begin(), values.end(), 0.0F);
    reorder(View<float, 3>(values.data(), {8, 8, 5}), far, "WHC", "CHW");
    EXPECT_EQ(far(4, 1, 2), (2 * 8 + 1) * 5 + 4);
    reorder(far, View<float, 3>(back.data(), {8, 8, 5}), "CHW", "WHC");
    EXPECT_EQ(back, values);
  }
}

}  // namespace
}  // namespace sylvite::test
