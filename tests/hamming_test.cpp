#include <array>
#include <cstring>
#include <stdexcept>
#include <thread>

#include "tests/cases/hamming/case.h"
#include "tests/support/support.h"

namespace sylvite::test {
namespace {

using cases::all_placements;
using cases::GuardedArray;
using cases::PackBytesCase;
using cases::Placement;
using cases::SearchCase;
using cases::SearchRows;
using testing::ElementsAre;

using Bytes = View<const uint8_t, 2>;

/// One count of queries for each way of multiplying.
constexpr std::array<int64_t, 2> query_counts = {2, 9};
constexpr int64_t many_short_queries = 33;  ///< Rows of up to 8 bytes are scanned by more.

class Hamming : public OnEveryPath {};
INSTANTIATE_TEST_SUITE_P(, Hamming, testing::ValuesIn(paths()), testing::PrintToStringParamName());

class HammingScan : public OnEveryPath {};
INSTANTIATE_TEST_SUITE_P(, HammingScan,
                         testing::ValuesIn(paths({runtime::ShapeClass::general,
                                                  runtime::ShapeClass::streaming})),
                         testing::PrintToStringParamName());

TEST_P(HammingScan, RanksEveryRowOfAnyLength) {
  int turn = 0;
  for (const int64_t length :
       {0, 1, 3, 4, 7, 8, 9, 16, 17, 20, 31, 32, 33, 36, 47, 48, 49, 61, 64, 80, 125}) {
    for (const int64_t queries : query_counts) {
      for (const Placement placement : all_placements) {
        const int64_t rows = std::array{64, 129, 192}[turn++ % 3];
        const int64_t count = length <= 8 && queries > 2 ? many_short_queries : queries;
        EXPECT_TRUE(passes(SearchCase({count, rows, length, rows, type_of<uint8_t>,
                                       SearchRows::random, std::nullopt, placement})));
      }
    }
  }
}

TEST_P(Hamming, SearchesOnEveryRoute) {
  for (const cases::SearchSpec& spec :
       {cases::SearchSpec{1, 200, 8, 3},
        {2, 130, 32, 3},
        {2, 70, 19, 70},
        {9, 70, 12, 3},
        {17, 3, 5, 4},
        {2, 300, 9, 3, type_of<uint8_t>, SearchRows::random, 0.05F}}) {
    EXPECT_TRUE(passes_on_every_route(SearchCase(spec), context()));
  }
}

TEST_P(Hamming, KeepsTheFirstOfEqualRowsInAnyOrder) {
  using enum SearchRows;
  for (const SearchRows contents : {random, duplicated, opposite, worst_first, best_first}) {
    for (const int64_t k : {1, 10, 130}) {
      EXPECT_TRUE(passes(SearchCase({1, 5000, 2, k, type_of<uint8_t>, contents})));
      EXPECT_TRUE(passes(SearchCase({9, 700, 32, k, type_of<uint8_t>, contents})));
    }
  }
}

TEST_P(HammingScan, CountsLongRowsWithoutOverflow) {
  for (const int64_t queries : query_counts) {
    EXPECT_TRUE(passes(SearchCase({queries, 3, 8203, 2, type_of<uint8_t>, SearchRows::opposite})));
  }
  // The longest rows whose distances are held in 16 bits, and the next.
  for (const int64_t length : {8188, 8192}) {
    EXPECT_TRUE(passes(SearchCase({9, 65, length, 65, type_of<uint8_t>, SearchRows::opposite})));
  }
}

TEST_P(Hamming, SearchesOnlyAllowedRows) {
  for (const float allowed : {0.0F, 0.02F, 0.4F, 0.97F}) {
    for (const int64_t k : {3, 2100}) {
      EXPECT_TRUE(passes(SearchCase(
          {2, 5001, 8, k, type_of<uint8_t>, SearchRows::duplicated, allowed, Placement::at_end})));
      EXPECT_TRUE(passes(SearchCase(
          {9, 2100, 9, k, type_of<uint8_t>, SearchRows::random, allowed, Placement::at_end})));
    }
  }
}

TEST_P(Hamming, GivesEachQueryItsOwnMask) {
  int turn = 0;
  for (const float allowed : {0.0F, 0.02F, 0.5F}) {
    for (const auto& [queries, rows, length, k] : {std::array<int64_t, 4>{1, 300, 8, 3},
                                                   {3, 2001, 8, 70},
                                                   {9, 700, 33, 3},
                                                   {131, 70, 12, 80}}) {
      EXPECT_TRUE(passes(SearchCase({queries, rows, length, k, type_of<uint8_t>, SearchRows::random,
                                     allowed, all_placements[turn++ % 4], 0, true})));
      ++turn;
    }
    ++turn;
  }
  // So few long rows are allowed that each query goes alone.
  const cases::SearchSpec sparse{
      40, 4100, 64, 5, type_of<uint8_t>, SearchRows::random, 0.002F, Placement::at_end, 0, true};
  EXPECT_TRUE(passes_on_every_route(SearchCase(sparse), context()));
  EXPECT_TRUE(passes(SearchCase(sparse), 3));
}

TEST_P(Hamming, TakesCodesOfAnyWidth) {
  for (const Type type :
       {type_of<uint16_t>, type_of<int16_t>, type_of<uint64_t>, type_of<int64_t>}) {
    for (const Placement placement : all_placements) {
      EXPECT_TRUE(
          passes(SearchCase({2, 130, 1, 130, type, SearchRows::random, std::nullopt, placement})));
      EXPECT_TRUE(
          passes(SearchCase({9, 70, 3, 5, type, SearchRows::random, std::nullopt, placement})));
    }
  }
}

TEST_P(Hamming, TakesEmptyOperands) {
  for (const auto& [queries, rows, k] :
       {std::array<int64_t, 3>{0, 5, 2}, {3, 0, 2}, {3, 5, 0}, {0, 0, 0}}) {
    EXPECT_TRUE(passes(SearchCase({queries, rows, 32, k})));
    for (const bool own : {false, true}) {
      EXPECT_TRUE(passes(SearchCase({queries, rows, 32, k, type_of<uint8_t>, SearchRows::random,
                                     0.5F, Placement::at_end, 0, own})));
    }
  }
}

TEST_P(Hamming, TakesSeveralBlocksOfQueries) { EXPECT_TRUE(passes(SearchCase({601, 70, 4, 3}))); }

TEST_P(Hamming, SortsAShortDatabaseForManyQueries) {
  using enum SearchRows;
  int turn = 0;
  for (const auto& [queries, rows, length, k] : {std::array<int64_t, 4>{3, 1, 0, 2},
                                                 {300, 7, 33, 3},
                                                 {17, 64, 8, 64},
                                                 {129, 37, 5, 40},
                                                 {64, 10, 32, 1}}) {
    for (const SearchRows contents : {random, duplicated, opposite}) {
      EXPECT_TRUE(passes(SearchCase({queries, rows, length, k, type_of<uint8_t>, contents,
                                     std::nullopt, all_placements[turn++ % 4]})));
    }
  }
}

TEST_P(Hamming, GivesTheSameOnAnyThreads) {
  // Threads share the rows, then the queries, then both.
  EXPECT_TRUE(passes(SearchCase({1, 60'000, 32, 50, type_of<uint8_t>, SearchRows::duplicated}), 3));
  EXPECT_TRUE(passes(SearchCase({41, 300, 4, 280}), 3));
  EXPECT_TRUE(passes(SearchCase({9, 2000, 4, 1500, type_of<int8_t>, SearchRows::random, 0.5F}), 4));
}

void check_random_searches(const Context& context, int count, int64_t most_pairs) {
  const std::array types = {type_of<uint8_t>, type_of<int8_t>, type_of<uint32_t>, type_of<int32_t>};
  for (int seed = 0; seed < count; ++seed) {
    cases::Random random(seed);
    const int64_t queries = random.between(1, seed % 2 == 0 ? 8 : 140);
    const int64_t rows = random.between(1, most_pairs / queries);
    SearchCase search(
        {.queries = queries,
         .rows = rows,
         .length = random.between(1, 40),
         .k = random.between(1, seed % 3 == 0 ? rows + 5 : 20),
         .type = types.at(random() % types.size()),
         .contents = static_cast<SearchRows>(random() % 5),
         .allowed = random() % 3 == 0 ? std::optional(random.between_floats(0, 1)) : std::nullopt,
         .placement = all_placements.at(random() % all_placements.size()),
         .seed = random(),
         .mask_per_query = random() % 2 == 0});
    EXPECT_EQ(search.check(context), "");
  }
}

TEST_P(Hamming, MatchesTheReferenceOnRandomShapes) { check_random_searches(context(), 30, 6000); }

TEST_P(Hamming, MatchesTheReferenceOnLargeRandomShapes) {
  for (const int threads : {2, 7}) {
    check_random_searches(context(threads), 12, 200'000);
  }
}

TEST_P(Hamming, PacksBytesAsNumPyDoes) {
  for (const Shape& shape : {Shape{1},
                             {3, 0},
                             {0, 3},
                             {5, 10},
                             {3, 64},
                             {2, 3, 100},
                             {4, 1, 129},
                             {2, 2, 2, 257},
                             {9, 384}}) {
    for (const Placement placement : all_placements) {
      EXPECT_TRUE(passes(PackBytesCase({shape, type_of<uint8_t>, {}, placement})));
      EXPECT_TRUE(passes(PackBytesCase({shape, type_of<int8_t>, {true}, placement})));
    }
  }
}

TEST_P(Hamming, PacksBytesOfLargeArrays) {
  for (const Shape& shape : {Shape{2, 300'001}, {3, 5000, 33}, {2000, 384}}) {
    EXPECT_TRUE(passes(PackBytesCase({shape, type_of<uint8_t>, {}, Placement::at_end}), 3));
    EXPECT_TRUE(passes(PackBytesCase({shape, type_of<uint8_t>, {}, Placement::reversed}), 3));
  }
}

/// The results for one query.
struct Found {
  std::vector<int32_t> distances;
  std::vector<int64_t> indices;

  Found(const View<const uint8_t, 1>& query, const Bytes& database, int64_t k,
        const SearchOptions& options = {}, const Context& context = {})
      : distances(k), indices(k) {
    hamming_topk(query, database, k, View<int32_t, 1>(distances), View<int64_t, 1>(indices),
                 options, context);
  }
};

TEST(HammingTopk, MarksThePlacesThatNoRowFills) {
  const std::array<uint8_t, 6> rows = {255, 0, 1, 1, 1, 3};
  const std::array<bool, 3> mask = {true, false, true};
  const Found found({&rows[2], {2}}, {rows.data(), {3, 2}}, 3, {.mask = mask});
  EXPECT_THAT(found.distances, ElementsAre(1, 8, no_distance));
  EXPECT_THAT(found.indices, ElementsAre(2, 0, no_index));
}

TEST(HammingTopk, TakesHashesAsTheyAre) {
  constexpr uint64_t top = uint64_t{1} << 63;
  const std::array<uint64_t, 3> hashes = {0, top, UINT64_MAX};
  const std::array<uint64_t, 1> query = {top + 1};
  std::array<int32_t, 3> distances{};
  std::array<int64_t, 3> indices{};
  hamming_topk(View<const uint64_t, 1>(query), View<const uint64_t, 1>(hashes), 3,
               View<int32_t, 2>(distances.data(), {1, 3}),
               View<int64_t, 2>(indices.data(), {1, 3}));
  EXPECT_THAT(distances, ElementsAre(1, 2, 62));
  EXPECT_THAT(indices, ElementsAre(1, 0, 2));
}

TEST(LargeHammingTopk, ReachesRowsBeyondFourGiB) {
  constexpr int64_t rows = 300, stride = int64_t{1} << 24;
  const cases::SparsePages pages(rows * stride);
  const View<uint8_t, 2> database(static_cast<uint8_t*>(pages.data()), {rows, 32}, {stride, 1});
  database(rows - 2, 31) = 7;
  const Found found({&database(rows - 2, 0), {32}}, database, 2);
  EXPECT_THAT(found.distances, ElementsAre(0, 3));
  EXPECT_THAT(found.indices, ElementsAre(rows - 2, 0));
}

TEST(LargeHammingTopk, SearchesMoreThanFourGiBOfDenseRows) {
  if (std::getenv("SYLVITE_FULL_TESTS") == nullptr) {
    GTEST_SKIP() << "this reads 9 GB; set SYLVITE_FULL_TESTS to run it";
  }
  constexpr int64_t bytes = 4'400'000'000;
  const cases::SparsePages pages(bytes);
  auto* data = static_cast<uint8_t*>(pages.data());
  data[bytes - 1] = 7;
  for (const int64_t length : {8, 100}) {
    const View<uint8_t, 2> database(data, {bytes / length, length});
    const Found found({data + bytes - length, {length}}, database, 2);
    EXPECT_THAT(found.distances, ElementsAre(0, 3));
    EXPECT_THAT(found.indices, ElementsAre(bytes / length - 1, 0));
  }
}

TEST(LargeHammingTopk, StopsWhenTheCheckpointThrows) {
  // Seconds of work, from one row repeated.
  const std::array<uint8_t, 1024> row{};
  const Bytes database(row.data(), {max_extent / 10, 1024}, {0, 1});
  for (const int threads : {1, 3}) {
    int calls = 0;
    const auto checkpoint = [&, caller = std::this_thread::get_id()] {
      EXPECT_EQ(std::this_thread::get_id(), caller);
      if (++calls == 2) {
        throw std::domain_error("stop");
      }
    };
    EXPECT_THROW(Found(row, database, 1, {.checkpoint = checkpoint}, Context::cpu(threads)),
                 std::domain_error);
    EXPECT_EQ(calls, 2);
  }
}

TEST(LargeHammingTopk, KeepsItsCandidatesAcrossCheckpoints) {
  // Rows overlap, so that a little memory makes a long search.
  constexpr int64_t rows = 4'000'000, length = 512;
  std::vector<uint8_t> bytes(rows + length);
  std::fill_n(bytes.begin() + 10, length, 255);
  std::fill_n(bytes.begin() + rows - 1, length, 255);
  const Bytes database(bytes.data(), {rows, length}, {1, 1});
  for (const int threads : {1, 2}) {
    int calls = 0;
    const Found found({&bytes[10], {length}}, database, 3, {.checkpoint = [&] { ++calls; }},
                      Context::cpu(threads));
    EXPECT_GT(calls, 0);
    EXPECT_THAT(found.distances, ElementsAre(0, 0, 8));
    EXPECT_THAT(found.indices, ElementsAre(10, rows - 1, 9));
  }
}

/// A valid search, of which each test spoils one argument.
class HammingErrors : public testing::Test {
 protected:
  testing::AssertionResult is_refused(ErrorCode code,
                                      std::initializer_list<std::string_view> phrases) {
    distances_array.reset();
    indices_array.reset();
    const testing::AssertionResult result = refuses(
        [&] { hamming_topk(queries, database, k, distances, indices, options); }, code, phrases);
    EXPECT_TRUE(distances_array.untouched() && indices_array.untouched());
    return result;
  }

  [[nodiscard]] AnyConstView codes(Type type, const Shape& shape,
                                   Memory memory = Memory::host) const {
    return {storage.data(), type, shape, dense_strides(shape), memory};
  }

  std::array<uint64_t, 32> storage{};
  GuardedArray distances_array{type_of<int32_t>, {2, 3}, Placement::at_start};
  GuardedArray indices_array{type_of<int64_t>, {2, 3}, Placement::at_start};
  AnyConstView queries = codes(type_of<uint8_t>, {2, 8});
  AnyConstView database = codes(type_of<uint8_t>, {5, 8});
  AnyView distances = distances_array.any(), indices = indices_array.any();
  int64_t k = 3;
  SearchOptions options;
};

TEST_F(HammingErrors, RefusesMixedOrUnpackedTypes) {
  database = codes(type_of<int8_t>, {5, 8});
  EXPECT_TRUE(is_refused(ErrorCode::bad_type, {"type uint8", "has int8", "minus 128"}));
  database = codes(type_of<uint32_t>, {5, 2});
  EXPECT_TRUE(is_refused(ErrorCode::bad_type, {"type uint8", "has uint32"}));
  queries = database = codes(type_of<float>, {2, 8});
  EXPECT_TRUE(is_refused(ErrorCode::bad_type, {"queries has type float32", "pack_bytes"}));
}

TEST_F(HammingErrors, RefusesShapesThatDoNotFit) {
  database = codes(type_of<uint8_t>, {5, 9});
  EXPECT_TRUE(is_refused(ErrorCode::bad_shape, {"[2, 8]", "[5, 9]", "same length"}));
  database = codes(type_of<uint8_t>, {8});
  EXPECT_TRUE(is_refused(ErrorCode::bad_shape, {"database has shape [8]", "rank 2"}));
  queries = codes(type_of<uint8_t>, {1, 2, 8});
  EXPECT_TRUE(is_refused(ErrorCode::bad_shape, {"queries has shape [1, 2, 8]"}));
  queries = database = codes(type_of<uint8_t>, {2, max_depth / 8 + 1});
  EXPECT_TRUE(is_refused(ErrorCode::too_large, {"16777224 bits"}));
}

TEST_F(HammingErrors, RefusesABadK) {
  k = -1;
  EXPECT_TRUE(is_refused(ErrorCode::bad_value, {"k is -1", "from 0"}));
  k = INT64_MAX;
  EXPECT_TRUE(is_refused(ErrorCode::too_large, {"k is"}));
  k = 2;
  EXPECT_TRUE(is_refused(ErrorCode::bad_shape, {"distances has shape [2, 3]", "[2, 2]"}));
}

TEST_F(HammingErrors, RefusesAMaskOfAnotherLength) {
  const std::array<bool, 4> mask{};
  options.mask = mask;
  EXPECT_TRUE(is_refused(ErrorCode::bad_shape, {"mask has shape [4]", "[5]"}));
  options.mask_per_query = View<const bool, 2>(mask.data(), {2, 2});
  EXPECT_TRUE(is_refused(ErrorCode::bad_value, {"both set"}));
  options.mask = std::nullopt;
  EXPECT_TRUE(is_refused(ErrorCode::bad_shape, {"mask has shape [2, 2]", "[2, 5]"}));
}

TEST_F(HammingErrors, RefusesBadOutputs) {
  indices = distances;
  EXPECT_TRUE(is_refused(ErrorCode::bad_type, {"indices has type int32", "int64"}));
  indices = View<int64_t, 2>(static_cast<int64_t*>(distances.data()), {2, 3});
  EXPECT_TRUE(is_refused(ErrorCode::overlap, {"distances"}));
  indices = View<int64_t, 2>(reinterpret_cast<int64_t*>(&storage[2]), {2, 3});
  EXPECT_TRUE(is_refused(ErrorCode::overlap, {"database"}));
}

TEST_F(HammingErrors, RefusesGpuMemory) {
  database = codes(type_of<uint8_t>, {5, 8}, Memory::cuda);
  EXPECT_TRUE(is_refused(ErrorCode::unsupported, {"hamming_topk: database", "CPU"}));
  EXPECT_TRUE(refuses([&] { pack_bytes(database, distances); }, ErrorCode::unsupported,
                      {"pack_bytes: x", "CPU"}));
}

TEST_F(HammingErrors, PackBytesRefusesBadArguments) {
  const View<uint8_t, 2> out(static_cast<uint8_t*>(distances.data()), {2, 3});
  EXPECT_TRUE(refuses([&] { pack_bytes(queries, out); }, ErrorCode::bad_shape, {"out", "[2, 1]"}));
  EXPECT_TRUE(refuses([&] { pack_bytes(queries, distances); }, ErrorCode::bad_type, {"int32"}));
  EXPECT_TRUE(refuses([&] { pack_bytes(codes(type_of<float>, {}), out); }, ErrorCode::bad_shape,
                      {"no axes"}));
  EXPECT_TRUE(refuses([&] { pack_bytes(codes(type_of<std::complex<float>>, {2, 8}), out); },
                      ErrorCode::bad_type, {"pack_bytes: x", "complex64"}));
}

}  // namespace
}  // namespace sylvite::test
