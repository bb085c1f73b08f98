// Volumes, and the floats of 16 bits.
#include <array>
#include <cstdint>
#include <numeric>
#include <vector>

#include "tests/cases/patches/case.h"
#include "tests/support/support.h"

namespace sylvite::test {
namespace {

using cases::FoldCase;
using cases::GuardedArray;
using cases::PatchForm;
using cases::PatchSpec;
using cases::Placement;
using cases::UnfoldCase;

class Volumes : public OnEveryPath {};
class Halves : public OnEveryPath {};

INSTANTIATE_TEST_SUITE_P(, Volumes, testing::ValuesIn(paths()), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, Halves, testing::ValuesIn(paths()), testing::PrintToStringParamName());

TEST_P(Volumes, MatchPlainLoops) {
  cases::Random random(22);
  for (int i = 0; i < 120; ++i) {
    const PatchSpec spec = cases::random_volume_spec(random);
    ASSERT_TRUE(passes_on_every_route(UnfoldCase(spec), context()));
    ASSERT_TRUE(passes_on_every_route(FoldCase(spec), context()));
  }
}

TEST_P(Volumes, LargeOnesMatchOnSeveralThreads) {
  for (const PatchForm form : {PatchForm::nchw, PatchForm::nhwc}) {
    const PatchSpec spec{.image = {1, 3, 40, 50},
                         .window = {.size = 3, .padding = 1},
                         .form = form,
                         .reduce = Reduce::mean,
                         .depth = {{14, 3, 1, 1, 1, 1}}};
    EXPECT_TRUE(passes(UnfoldCase(spec), /*threads=*/3));
    EXPECT_TRUE(passes(FoldCase(spec), /*threads=*/3));
  }
}

TEST_P(Volumes, ACubeIsOneColumn) {
  std::array<int32_t, 8> cube{}, column{};
  std::iota(cube.begin(), cube.end(), 1);
  unfold3d(View<int32_t, 4>(cube.data(), {1, 2, 2, 2}), View<int32_t, 2>(column.data(), {8, 1}),
           {.size = 2}, {}, context());
  EXPECT_EQ(column, cube);
}

TEST(VolumeErrors, NameTheArgumentAndWriteNothing) {
  const GuardedArray x(type_of<float>, {1, 3, 4, 5}, Placement::at_end);
  const GuardedArray columns(type_of<float>, {8, 24}, Placement::at_end);
  const auto with = [&](const Window3d& window) {
    return [&, window] { unfold3d(x.any(), columns.any(), window); };
  };
  EXPECT_TRUE(refuses(with({}), ErrorCode::bad_value, {"kernel size is [0, 0, 0]"}));
  EXPECT_TRUE(refuses(with({2, {0, 1, 1}}), ErrorCode::bad_value, {"stride is [0, 1, 1]"}));
  EXPECT_TRUE(
      refuses(with({2, 1, 1, {-1, 0, 0}}), ErrorCode::bad_value, {"padding is [-1, 0, 0, -1"}));
  EXPECT_TRUE(refuses(with({2, 1, 1, max_extent}), ErrorCode::too_large, {"padded volume size"}));
  EXPECT_TRUE(refuses(with({2, 1, 1, 1 << 29}), ErrorCode::too_large, {"each axis of out"}));
  EXPECT_TRUE(refuses(with({2, 1, 3}), ErrorCode::bad_shape, {"spans [4, 4, 4]", "[3, 4, 5]"}));
  EXPECT_TRUE(refuses(with({3}), ErrorCode::bad_shape, {"out has shape [8, 24]", "[27, 6]"}));
  EXPECT_TRUE(
      refuses([] { unfold3d_shape({4, 4, 4}, {2}); }, ErrorCode::bad_shape, {"[C, D, H, W]"}));
  EXPECT_TRUE(refuses([&] { fold3d(columns.any(), x.any(), {3}); }, ErrorCode::bad_shape,
                      {"axis 0 must be a multiple", "[3, 3, 3]"}));
  EXPECT_TRUE(refuses([&] { fold3d(columns.any(), x.any(), {2, 2}); }, ErrorCode::bad_shape,
                      {"axis 1 must be the product of [1, 2, 2]"}));
  EXPECT_TRUE(x.untouched() && columns.untouched());
}

TEST_P(Halves, AreSummedInFloatAndRoundedOnce) {
  cases::Random random(23);
  for (int i = 0; i < 120; ++i) {
    ASSERT_TRUE(passes_on_every_route(FoldCase(cases::random_half_spec(random)), context()));
  }
}

TEST_P(Halves, EveryPatternKeepsItsValue) {
  std::vector<uint16_t> patterns(1 << 16), folded(patterns.size());
  std::iota(patterns.begin(), patterns.end(), 0);
  for (const Type type : cases::half_types) {
    const reference::HalfFormat format{type == type_of<Float16> ? 10 : 7};
    wrap({patterns.data(), type, {1, 1 << 16}, {0, 1}}, {folded.data(), type, {1, 1 << 16}, {0, 1}},
         {.size = 1}, {.is_column = false}, context());
    for (const uint16_t bits : patterns) {
      // A sum starts from +0.
      const int kept = bits == 0x8000 ? 0 : bits;
      ASSERT_EQ(folded[bits], (bits & 0x7FFF) > format.infinity() ? format.bits(NAN) : kept);
    }
  }
}

}  // namespace
}  // namespace sylvite::test
