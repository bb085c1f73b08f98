#include <array>
#include <cmath>
#include <utility>

#include "tests/cases/hamming/case.h"
#include "tests/support/support.h"

namespace sylvite::test {
namespace {

using cases::all_placements;
using cases::GuardedArray;
using cases::Placement;
using cases::RescoreCase;
using testing::ElementsAre;

/// Each type of row, and whether it holds signs.
constexpr std::array<std::pair<Type, bool>, 9> forms = {{{type_of<uint8_t>, true},
                                                         {type_of<int8_t>, true},
                                                         {type_of<uint32_t>, true},
                                                         {type_of<int32_t>, true},
                                                         {type_of<int8_t>, false},
                                                         {type_of<Float16>, false},
                                                         {type_of<BFloat16>, false},
                                                         {type_of<float>, false},
                                                         {type_of<double>, false}}};

class Rescore : public OnEveryPath {};
INSTANTIATE_TEST_SUITE_P(, Rescore, testing::ValuesIn(paths()), testing::PrintToStringParamName());

TEST_P(Rescore, RanksRowsOfEveryTypeAndLength) {
  for (const auto& [type, holds_signs] : forms) {
    for (const int64_t length : {0, 2, 7, 8, 9, 32, 33, 64, 100}) {
      for (const Placement placement : all_placements) {
        EXPECT_TRUE(passes(RescoreCase({.queries = 2,
                                        .rows = 7,
                                        .length = length,
                                        .candidates = 13,
                                        .k = 8,
                                        .type = type,
                                        .holds_signs = holds_signs,
                                        .placement = placement})));
      }
    }
  }
}

TEST_P(Rescore, MatchesTheReferenceOnRandomShapes) {
  for (uint64_t seed = 0; seed < 54; ++seed) {
    cases::Random random(seed);
    const auto [type, holds_signs] = forms.at(seed % forms.size());
    const int64_t candidates = random.between(1, 150);
    EXPECT_TRUE(
        passes(RescoreCase({.queries = random.between(1, 3),
                            .rows = random.between(1, 100),
                            .length = random.between(2, 400),
                            .candidates = candidates,
                            .k = random.between(1, seed % 2 == 0 ? 10 : candidates + 3),
                            .type = type,
                            .holds_signs = holds_signs,
                            .scaled = random() % 2 == 0,
                            .biased = random() % 2 == 0,
                            .index_type = seed % 4 < 2 ? type_of<int64_t> : type_of<int32_t>,
                            .all_finite = random() % 2 == 0,
                            .placement = all_placements.at(random() % 4),
                            .seed = seed})));
  }
}

TEST_P(Rescore, TakesEmptyOperands) {
  for (const auto& [queries, rows, candidates, k] :
       {std::array<int64_t, 4>{0, 5, 3, 2}, {2, 0, 3, 2}, {2, 5, 0, 2}, {2, 5, 3, 0}}) {
    EXPECT_TRUE(passes(RescoreCase({queries, rows, 9, candidates, k})));
  }
}

TEST_P(Rescore, GivesTheSameOnAnyThreads) {
  EXPECT_TRUE(passes(RescoreCase({41, 500, 16, 300, 10, type_of<uint8_t>, true}), 3));
}

TEST_P(Rescore, KeepsWhatFloatSumsWouldCancel) {
  const std::array<float, 3> query = {1e8F, 1, -1e8F};
  const std::array<float, 9> rows = {1, 0.5F, 1, 1, 0.75F, 1, 0, -0.0F, 0};
  const std::array<int32_t, 5> candidates = {2, 0, -1, 1, 0};
  std::array<float, 4> scores{};
  std::array<int64_t, 4> indices{};
  rescore(View<const float, 1>(query), View<const float, 2>(rows.data(), {3, 3}),
          View<const int32_t, 1>(candidates), 4, View<float, 1>(scores), View<int64_t, 1>(indices),
          {}, context());
  EXPECT_THAT(scores, ElementsAre(0.75F, 0.5F, 0, -INFINITY));
  EXPECT_THAT(indices, ElementsAre(1, 0, 2, no_index));
}

TEST(LargeRescore, ReachesRowsBeyondFourGiB) {
  constexpr int64_t count = 1'500'000'000;
  const cases::SparsePages pages(count * 4);
  const View<int8_t, 2> rows(static_cast<int8_t*>(pages.data()), {count, 4});
  rows(count - 1, 3) = -128;
  const std::array<float, 4> query = {1, 1, 1, -2};
  const std::array<int64_t, 2> candidates = {5, count - 1};
  std::array<float, 2> scores{};
  std::array<int64_t, 2> indices{};
  rescore(View<const float, 1>(query), rows, View<const int64_t, 1>(candidates), 2,
          View<float, 1>(scores), View<int64_t, 1>(indices));
  EXPECT_THAT(scores, ElementsAre(256, 0));
  EXPECT_THAT(indices, ElementsAre(count - 1, 5));
}

/// A valid call, of which each test spoils one argument.
class RescoreErrors : public testing::Test {
 protected:
  testing::AssertionResult is_refused(ErrorCode code,
                                      std::initializer_list<std::string_view> phrases) {
    scores_array.reset();
    indices_array.reset();
    const testing::AssertionResult result = refuses(
        [&] { rescore(queries, rows, candidates, k, scores, indices, options); }, code, phrases);
    EXPECT_TRUE(scores_array.untouched() && indices_array.untouched());
    return result;
  }

  [[nodiscard]] AnyConstView zeros(Type type, const Shape& shape) const {
    return {storage.data(), type, shape, dense_strides(shape)};
  }

  std::array<int64_t, 64> storage{};
  std::array<int64_t, 6> list{};
  GuardedArray scores_array{type_of<float>, {2, 2}, Placement::at_start};
  GuardedArray indices_array{type_of<int64_t>, {2, 2}, Placement::at_start};
  AnyConstView queries = zeros(type_of<float>, {2, 10}), rows = zeros(type_of<float>, {5, 10});
  AnyConstView candidates = View<const int64_t, 2>(list.data(), {2, 3});
  AnyView scores = scores_array.any(), indices = indices_array.any();
  int64_t k = 2;
  RescoreOptions options;
};

TEST_F(RescoreErrors, RefusesAnIndexOutOfRange) {
  for (const int64_t index : {int64_t{5}, int64_t{-2}, int64_t{1} << 32, INT64_MIN}) {
    list.back() = index;
    EXPECT_TRUE(
        is_refused(ErrorCode::bad_value,
                   {"rescore: candidates holds " + std::to_string(index), "query 1", "5 rows"}));
  }
}

TEST_F(RescoreErrors, RefusesRowsThatDoNotFit) {
  rows = zeros(type_of<int8_t>, {5, 3});
  EXPECT_TRUE(is_refused(ErrorCode::bad_shape, {"[5, 3]", "10 values, or 2 elements"}));
  rows = zeros(type_of<uint8_t>, {5, 10});
  EXPECT_TRUE(is_refused(ErrorCode::bad_shape, {"uint8", "2 elements of packed signs"}));
  rows = zeros(type_of<float>, {10});
  EXPECT_TRUE(is_refused(ErrorCode::bad_shape, {"rows has shape [10]", "rank 2"}));
  rows = zeros(type_of<int16_t>, {5, 10});
  EXPECT_TRUE(is_refused(ErrorCode::bad_type, {"rows has type int16"}));
}

TEST_F(RescoreErrors, RefusesOtherBadArguments) {
  const std::array<float, 4> four{};
  options.row_bias = four;
  EXPECT_TRUE(is_refused(ErrorCode::bad_shape, {"row_bias has shape [4]", "[5]"}));
  options = {};
  indices = View<int64_t, 2>(list.data(), {2, 2});
  EXPECT_TRUE(is_refused(ErrorCode::overlap, {"candidates"}));
  k = -1;
  EXPECT_TRUE(is_refused(ErrorCode::bad_value, {"k is -1"}));
  candidates = zeros(type_of<int64_t>, {3, 2});
  EXPECT_TRUE(is_refused(ErrorCode::bad_shape, {"candidates has shape [3, 2]", "[2, 10]"}));
  candidates = zeros(type_of<float>, {2, 3});
  EXPECT_TRUE(is_refused(ErrorCode::bad_type, {"candidates has type float32"}));
  queries = zeros(type_of<uint8_t>, {2, 10});
  EXPECT_TRUE(is_refused(ErrorCode::bad_type, {"queries has type uint8", "float32"}));
}

}  // namespace
}  // namespace sylvite::test
