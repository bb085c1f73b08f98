#include <array>
#include <complex>
#include <utility>

#include "tests/cases/reorder/case.h"
#include "tests/cuda/gpu_support.h"

namespace sylvite::test {
namespace {

using cases::GuardedArray;
using cases::PermuteCase;
using cases::PermuteSpec;
using cases::Placement;

class ReorderGpu : public OnGpu {
 protected:
  Placement any_placement() { return cases::all_placements[random_() % 4]; }

  /// Dense arrays take the widest kernels that their shape allows, and padded ones the narrowest.
  void check_sizes(const Shape& shape, const Shape& axes) {
    for (const Type type : cases::one_type_of_each_size) {
      EXPECT_TRUE(passes(PermuteCase({shape, axes, type, Placement::at_end, Placement::at_end})));
      EXPECT_TRUE(passes(PermuteCase({shape, axes, type, any_placement(), any_placement()})));
    }
  }

  cases::Random random_{4};
};

TEST_F(ReorderGpu, MatchesAroundEveryTile) {
  for (const int64_t rows : {11, 16, 31, 64, 65, 132, 260}) {
    for (const int64_t columns : {12, 17, 32, 63, 128, 270}) {
      check_sizes({2, rows, columns}, {0, 2, 1});
    }
  }
  check_sizes({16, 1028}, {1, 0});
  check_sizes({1028, 16}, {1, 0});
}

TEST_F(ReorderGpu, MatchesWhereTwoAxesMakeASideOfATile) {
  for (const auto& [shape, axes] : {std::array<Shape, 2>{{{132, 20, 3, 3}, {2, 3, 1, 0}}},
                                    {{{3, 3, 20, 132}, {3, 2, 0, 1}}},
                                    {{{70, 31, 9}, {2, 1, 0}}},
                                    {{{10, 14, 3, 6, 22}, {4, 3, 2, 1, 0}}},
                                    {{{5, 20, 3, 3}, {0, 2, 3, 1}}}}) {
    check_sizes(shape, axes);
  }
}

TEST_F(ReorderGpu, FewChannelsMatchInBothDirections) {
  for (const int64_t channels : {1, 2, 3, 4, 9}) {
    for (const int64_t width : {1, 7, 130, 4099}) {
      check_sizes({2, channels, width}, {0, 2, 1});
      check_sizes({2, width, channels}, {0, 2, 1});
    }
  }
}

TEST_F(ReorderGpu, KeepsRunsOfEveryLengthTogether) {
  for (int64_t run = 1; run <= 33; ++run) {
    for (const Placement placement : cases::all_placements) {
      EXPECT_TRUE(
          passes(PermuteCase({{37, 70, run}, {1, 0, 2}, type_of<uint8_t>, placement, placement})));
    }
  }
  EXPECT_TRUE(passes(PermuteCase({{(1 << 22) + 5}, {0}, type_of<uint8_t>})));
}

TEST_F(ReorderGpu, TakesAnyPermutationOfAnyStrides) {
  for (int i = 0; i < 200; ++i) {
    PermuteSpec spec{.shape = {},
                     .axes = {},
                     .type = cases::one_type_of_each_size[i % 5],
                     .in_placement = any_placement(),
                     .out_placement = any_placement(),
                     .step = i % 3 == 0 ? random_.between(-2, 3) : 1};
    const auto rank = static_cast<int>(random_.between(1, max_rank));
    for (int axis = 0; axis < rank; ++axis) {
      spec.shape.push_back(random_.between(i % 50 == 0 ? 0 : 1, 3 + 400 / (rank * rank * rank)));
      spec.axes.push_back(axis);
      std::swap(spec.axes[axis], spec.axes[static_cast<int>(random_.between(0, axis))]);
    }
    EXPECT_TRUE(passes_on_every_route(PermuteCase(spec), context()));
  }
  EXPECT_TRUE(passes_on_every_route(PermuteCase({{2, 65, 63}, {0, 2, 1}}), context()));
  // With the bytes of an element, these are nine axes.
  EXPECT_TRUE(passes_on_every_route(
      PermuteCase({{2, 3, 2, 2, 2, 2, 2, 3}, {7, 6, 5, 4, 3, 2, 1, 0}}), context()));
}

TEST_F(ReorderGpu, TilesTakeSteppedAndReversedRowsAndSixOuterAxes) {
  for (const int64_t step : {-2, -1, 3}) {
    EXPECT_TRUE(passes(PermuteCase(
        {{70, 90}, {1, 0}, type_of<Float16>, Placement::reversed, Placement::padded, step})));
  }
  EXPECT_TRUE(passes(PermuteCase({{2, 2, 2, 2, 2, 2, 40, 60},
                                  {5, 4, 3, 2, 1, 0, 7, 6},
                                  type_of<uint8_t>,
                                  Placement::padded,
                                  Placement::reversed})));
}

/// The two parts of an element are a ninth axis.
TEST_F(ReorderGpu, TakesComplexNumbersThatAreAlignedOnlyToTheirParts) {
  constexpr int64_t count = 256;
  GuardedArray x(type_of<float>, {1 + 2 * count}, Placement::at_start);
  GuardedArray out(type_of<float>, {1 + 2 * count}, Placement::at_start);
  x.fill<float>([next = -1.0F]() mutable { return next++; });
  const Shape shape = {2, 2, 2, 2, 2, 2, 2, 2};
  const auto complex = [&](const GuardedArray& parts) {
    return AnyView(parts.view<float, 1>(context()).data() + 1, type_of<std::complex<float>>, shape,
                   dense_strides(shape), Memory::cuda);
  };
  permute(complex(x), complex(out), {7, 6, 5, 4, 3, 2, 1, 0}, context());
  out.fetch();
  for (int64_t i = 0; i < 2 * count; ++i) {
    int64_t source = i % 2;
    for (int bit = 1; bit <= 8; ++bit) {
      source |= (i >> bit & 1) << (9 - bit);
    }
    ASSERT_EQ(out.at<float>({1 + i}), source);
  }
}

TEST_F(ReorderGpu, AnArrayWithNoAxesIsOneElement) {
  GuardedArray x(type_of<int16_t>, {1}, Placement::at_end);
  GuardedArray out(type_of<int16_t>, {1}, Placement::at_end);
  x.fill<int16_t>([] { return 7; });
  permute({x.any(context()).data(), type_of<int16_t>, {}, {}, Memory::cuda},
          {out.any(context()).data(), type_of<int16_t>, {}, {}, Memory::cuda}, {}, context());
  out.fetch();
  EXPECT_EQ(out.at<int16_t>({0}), 7);
}

TEST_F(ReorderGpu, LargeArraysMatch) {
  check_sizes({1500, 1204}, {1, 0});
  check_sizes({3, 300'001}, {1, 0});
  check_sizes({300'001, 3}, {1, 0});
  check_sizes({300, 301, 3, 3}, {2, 3, 1, 0});
}

/// Such a call is cut into several launches.
TEST_F(ReorderGpu, LargeStridesReachBeyond32Bits) {
  constexpr int64_t rows = 70, columns = 100, pitch = 20'000'001;
  const cases::DevicePages pages(context(), rows * pitch * sizeof(float));
  auto* const last_row = reinterpret_cast<float*>(pages.bytes().data()) + (rows - 1) * pitch;
  const View<float, 2> far(last_row, {rows, columns}, {-pitch, 1}, Memory::cuda);
  GuardedArray x(type_of<float>, {columns, rows}, Placement::at_end);
  GuardedArray back(type_of<float>, {rows, columns}, Placement::at_end);
  x.fill<float>([next = 0.0F]() mutable { return next++; });
  permute(x.any(context()), far, {1, 0}, context());
  permute(far, back.any(context()), {0, 1}, context());
  back.fetch();
  for (int64_t i = 0; i < rows * columns; ++i) {
    ASSERT_EQ(back.at<float>({i % rows, i / rows}), i);
  }
  float corner = 0;
  pages.copy(&corner, pages.bytes().data(), sizeof(corner));
  EXPECT_EQ(corner, rows - 1);
}

class ReorderLaunches : public Launches {
 protected:
  size_t launches_of(const Shape& shape, const Shape& axes, Type type) {
    driver().launches.clear();
    permute(unbacked(type, shape), unbacked(type, permute_shape(shape, axes)), axes, context());
    return driver().launches.size();
  }
};

TEST_F(ReorderLaunches, AnyBatchIsOneLaunch) {
  for (const Type type : cases::one_type_of_each_size) {
    EXPECT_EQ(launches_of({100'000, 3, 5, 7}, {0, 2, 3, 1}, type), 1);
    EXPECT_EQ(launches_of({70'000, 32, 48}, {0, 2, 1}, type), 1);
    EXPECT_EQ(launches_of({9, 9, 9, 9, 9, 9, 9, 9}, {7, 6, 5, 4, 3, 2, 1, 0}, type), 1);
    EXPECT_EQ(launches_of({5, 0}, {1, 0}, type), 0);
  }
}

TEST_F(ReorderLaunches, ExtremeShapesStayWithinTheLimits) {
  const auto check = [&] {
    for (const Shape& shape :
         {Shape{max_extent, 1}, {max_extent, 3}, {16, max_extent}, {150'000, 150'001}}) {
      for (const Shape& axes : {Shape{0, 1}, {1, 0}}) {
        EXPECT_LT(launches_of(shape, axes, type_of<uint8_t>), 2000);
      }
    }
  };
  check();
  cases::Probe probe;
  probe.switch_off("reorder/sweep");
  check();
}

}  // namespace
}  // namespace sylvite::test
