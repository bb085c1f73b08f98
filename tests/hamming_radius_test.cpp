// hamming_range and hamming_pairs.

#include <array>
#include <tuple>
#include <vector>

#include "tests/cases/hamming/case.h"
#include "tests/support/support.h"

namespace sylvite::test {
namespace {

using cases::all_placements;
using cases::PairsCase;
using cases::RangeCase;
using cases::SearchRows;
using cases::SearchSpec;
using testing::ElementsAre;

using Bytes = View<const uint8_t, 2>;
constexpr Type byte = type_of<uint8_t>;

class HammingRadius : public OnEveryPath {};
INSTANTIATE_TEST_SUITE_P(, HammingRadius, testing::ValuesIn(paths()),
                         testing::PrintToStringParamName());

TEST_P(HammingRadius, FindsRowsOfAnyLengthWithinAnyDistance) {
  int turn = 0;
  for (const int64_t length : {0, 1, 2, 7, 8, 16, 20, 32, 49}) {
    for (const int64_t distance : {int64_t{0}, int64_t{3}, 4 * length, INT64_MAX}) {
      SearchSpec spec{std::array{1, 9, 35}[turn % 3],
                      131,
                      length,
                      distance,
                      byte,
                      SearchRows::near_copies,
                      std::nullopt,
                      all_placements[turn / 3 % 4]};
      ++turn;
      EXPECT_TRUE(passes(RangeCase(spec)));
      spec.rows = 70;
      EXPECT_TRUE(passes(PairsCase(spec)));
    }
  }
}

TEST_P(HammingRadius, TakesEmptyAndShortDatabases) {
  for (const int64_t rows : {0, 1, 2, 37, 64}) {
    for (const int64_t queries : {0, 1, 140}) {
      EXPECT_TRUE(passes(RangeCase({queries, rows, 2, 7})));
    }
    EXPECT_TRUE(passes(PairsCase({0, rows, 2, 7})));
  }
}

TEST_P(HammingRadius, GivesTheSameOnEveryRoute) {
  for (const SearchSpec& spec : {SearchSpec{2, 200, 32, 120},
                                 {20, 30, 5, 19},
                                 {600, 70, 3, 6, byte, SearchRows::near_copies},
                                 {9, 300, 12, 44, byte, SearchRows::random, 0.05F}}) {
    EXPECT_TRUE(passes_on_every_route(RangeCase(spec), context()));
  }
  EXPECT_TRUE(passes_on_every_route(PairsCase({0, 130, 9, 30}), context()));
}

TEST_P(HammingRadius, SplitsCodesIntoPartsWhereThatPays) {
  const auto splits = [](cases::Case&& c, int threads) {
    const cases::Probe probe;
    EXPECT_TRUE(passes(std::move(c), threads));
    return probe.taken().contains("hamming/equal_parts");
  };
  int turn = 0;
  for (const auto& [length, distance] : {std::array<int64_t, 2>{2, 0}, {8, 1}, {9, 1}}) {
    SearchSpec spec{1100,         1300,
                    length,       distance,
                    byte,         SearchRows::near_copies,
                    std::nullopt, all_placements[++turn]};
    EXPECT_TRUE(splits(PairsCase(spec), turn));
    spec.allowed = turn == 1 ? std::nullopt : std::optional(0.5F);
    spec.mask_per_query = turn == 2;
    EXPECT_TRUE(splits(RangeCase(spec), turn));
  }
  // Equal rows would meet in every part.
  EXPECT_FALSE(splits(PairsCase({0, 900, 2, 1, byte, SearchRows::opposite}), 1));
}

TEST_P(HammingRadius, GivesTheSameOnAnyThreads) {
  // Threads share the rows, then the queries, then the strips.
  EXPECT_TRUE(passes(RangeCase({1, 60'000, 32, 120, byte, SearchRows::duplicated}), 3));
  EXPECT_TRUE(passes(RangeCase({530, 2000, 2, 6}), 3));
  EXPECT_TRUE(passes(PairsCase({0, 1700, 2, 5}), 3));
}

TEST(HammingTypes, RefusesSizesThatNoTypeHas) {
  const std::array<int64_t, 8> memory{};
  const Shape shape{1, 2}, strides{2, 1};
  const AnyConstView codes(memory.data(), Type{TypeKind::signed_integer, 3}, shape, strides);
  EXPECT_THROW(std::ignore = hamming_pairs(codes, 1), Error);
  const AnyConstView queries(memory.data(), type_of<float>, shape, strides);
  const AnyConstView rows(memory.data(), Type{TypeKind::ieee_float, 3}, shape, strides);
  const AnyConstView candidates(memory.data(), type_of<int64_t>, shape, strides);
  EXPECT_THROW(std::ignore = rescore_shape(queries, rows, candidates, 1), Error);
}

void check_random_searches(const Context& context, int count, int64_t most_rows) {
  const std::array types = {byte, type_of<uint16_t>, type_of<int32_t>, type_of<uint64_t>};
  for (int seed = 0; seed < count; ++seed) {
    cases::Random random(seed);
    const Type type = types.at(random() % types.size());
    const int64_t length = random.between(1, 24 / type.bytes);
    SearchSpec spec{
        .queries = random.between(1, seed % 2 == 0 ? 8 : most_rows),
        .rows = random.between(1, most_rows),
        .length = length,
        .k = random.between(0, seed % 3 == 0 ? 4 * length * type.bytes : 4),
        .type = type,
        .contents = seed % 4 == 0 ? static_cast<SearchRows>(random() % 5) : SearchRows::near_copies,
        .placement = all_placements.at(random() % all_placements.size()),
        .seed = random(),
        .mask_per_query = random() % 2 == 0};
    EXPECT_EQ(PairsCase(spec).check(context), "");
    spec.allowed = random() % 2 == 0 ? std::optional(random.between_floats(0, 1)) : std::nullopt;
    EXPECT_EQ(RangeCase(spec).check(context), "");
  }
}

TEST_P(HammingRadius, MatchesTheReferenceOnRandomShapes) {
  check_random_searches(context(), 24, 150);
}

TEST_P(HammingRadius, MatchesTheReferenceOnLargeRandomShapes) {
  check_random_searches(context(3), 6, 4000);
}

constexpr std::array<uint8_t, 4> four_codes = {0, 255, 3, 7};
const Bytes four_rows(four_codes.data(), {4, 1});

TEST(HammingRange, IncludesTheBound) {
  const RangeResults found = hamming_range(four_rows.slice(0, 0, 2), four_rows, 2);
  EXPECT_THAT(found.offsets, ElementsAre(0, 2, 3));
  EXPECT_THAT(found.distances, ElementsAre(0, 2, 0));
  EXPECT_THAT(found.indices, ElementsAre(0, 2, 1));
}

TEST(HammingPairs, GivesEachPairOnce) {
  const PairResults found = hamming_pairs(four_rows, 3);
  EXPECT_THAT(found.first, ElementsAre(0, 0, 2));
  EXPECT_THAT(found.second, ElementsAre(2, 3, 3));
  EXPECT_THAT(found.distances, ElementsAre(2, 3, 1));
}

TEST(HammingResultLimit, AllowsExactlyThatManyOnEveryRoute) {
  // Each code comes twice.
  std::vector<uint16_t> codes(3000);
  for (size_t i = 0; i < codes.size(); ++i) {
    codes[i] = i / 2;
  }
  for (const int threads : {1, 3}) {
    for (const int64_t rows : {40, 200, 3000}) {
      const View<const uint16_t, 1> view(codes.data(), {rows});
      const Context context = Context::cpu(threads);
      EXPECT_EQ(hamming_pairs(view, 0, {rows / 2}, context).first.size(), rows / 2);
      EXPECT_TRUE(refuses([&] { hamming_pairs(view, 0, {rows / 2 - 1}, context); },
                          ErrorCode::too_large, {"hamming_pairs: max_results is", "raise"}));
      EXPECT_EQ(hamming_range(view, view, 0, {.max_results = 2 * rows}, context).offsets.back(),
                2 * rows);
      EXPECT_TRUE(
          refuses([&] { hamming_range(view, view, 0, {.max_results = 2 * rows - 1}, context); },
                  ErrorCode::too_large, {"hamming_range: max_results is", "distance of 0"}));
    }
  }
}

TEST(LargeHammingResultLimit, StopsLongBeforeTheSearchWouldEnd) {
  const Bytes equal(four_codes.data(), {10'000'000, 4}, {0, 1});
  for (const int threads : {1, 3}) {
    const Context context = Context::cpu(threads);
    EXPECT_TRUE(refuses([&] { hamming_pairs(equal, 0, {1000}, context); }, ErrorCode::too_large,
                        {"max_results is 1000"}));
    EXPECT_TRUE(refuses(
        [&] {
          hamming_range(equal.slice(0, 0, 100'000), equal, 0, {.max_results = 1000}, context);
        },
        ErrorCode::too_large, {"max_results is 1000"}));
  }
}

TEST(HammingRadiusErrors, NameTheArgument) {
  const auto range = [](AnyConstView queries, int64_t distance, RangeOptions options = {}) {
    return [=] { hamming_range(queries, four_rows, distance, options); };
  };
  const std::array<bool, 4> mask{};
  EXPECT_TRUE(refuses(range(four_rows, -1), ErrorCode::bad_value, {"max_distance is -1"}));
  EXPECT_TRUE(refuses(range(four_rows, 1, {.max_results = -2}), ErrorCode::bad_value,
                      {"hamming_range: max_results is -2", "at least 0"}));
  EXPECT_TRUE(refuses(range(Bytes(four_codes.data(), {2, 2}), 1), ErrorCode::bad_shape,
                      {"[2, 2]", "same length"}));
  EXPECT_TRUE(
      refuses(range(four_rows, 1, {.mask_per_query = View<const bool, 2>(mask.data(), {1, 4})}),
              ErrorCode::bad_shape, {"mask has shape [1, 4]", "[4, 4]"}));
  EXPECT_TRUE(refuses([] { hamming_pairs(four_rows, -1); }, ErrorCode::bad_value,
                      {"hamming_pairs: max_distance is -1"}));
  EXPECT_TRUE(refuses([] { hamming_pairs(View<const uint8_t, 1>(four_codes), 1); },
                      ErrorCode::bad_shape, {"database has shape [4]", "rank 2"}));
  EXPECT_TRUE(refuses([&] { hamming_pairs(View<const bool, 2>(mask.data(), {2, 2}), 1); },
                      ErrorCode::bad_type, {"database has type bool"}));
}

}  // namespace
}  // namespace sylvite::test
