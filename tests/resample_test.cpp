#include "tests/cases/resample/case.h"
#include "tests/support/support.h"

namespace sylvite::test {
namespace {

using cases::ResampleCase;

class Resample : public OnEveryPath {};
INSTANTIATE_TEST_SUITE_P(, Resample, testing::ValuesIn(paths()), testing::PrintToStringParamName());

TEST_P(Resample, MatchesPlainLoops) {
  for (const bool blends : {false, true}) {
    for (const cases::Placement placement : cases::all_placements) {
      for (const int64_t channels : {1, 2, 3, 4, 7, 8, 15, 16, 17}) {
        for (const Size2d size : {Size2d(1), {7, 2}, {2, 9}}) {
          EXPECT_TRUE(passes(ResampleCase(
              {.in = {2, 5, 3, channels}, .size = size, .blends = blends, .placement = placement})))
              << channels << " channels to " << size.y << "x" << size.x;
        }
      }
    }
  }
}

TEST_P(Resample, LargeImagesAreCutIntoBandsAndTiles) {
  for (const bool blends : {false, true}) {
    EXPECT_TRUE(passes(ResampleCase({{2, 20, 30, 19}, {50, 70}, blends}), 3));
    EXPECT_TRUE(passes(ResampleCase({{1, 90, 40, 3}, {31, 700}, blends}), 3));
    EXPECT_TRUE(passes(ResampleCase({{1, 9, 2, 2100}, {20, 3}, blends}), 3));
  }
}

}  // namespace
}  // namespace sylvite::test
