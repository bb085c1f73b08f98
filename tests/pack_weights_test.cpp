#include <vector>

#include "tests/cases/guarded_array.h"
#include "tests/support/support.h"

namespace sylvite::test {
namespace {

using cases::GuardedArray;

class PackWeights : public OnEveryPath {};
INSTANTIATE_TEST_SUITE_P(, PackWeights, testing::ValuesIn(paths()),
                         testing::PrintToStringParamName());

TEST_P(PackWeights, GivesBackTheSameBitsWithZeroPadding) {
  cases::Random random(2);
  for (const int64_t columns : {0, 1, 3, 4, 8, 9, 63, 64, 65, 67, 68, 1025}) {
    for (const int64_t depth : {0, 1, 96, 128, 129, 256, 300}) {
      for (const bool is_transposed : {false, true}) {
        const int64_t words = packed_words(depth);
        GuardedArray source(type_of<uint32_t>,
                            is_transposed ? Shape{columns, words} : Shape{words, columns},
                            cases::all_placements[random() % 4]);
        source.fill<uint32_t>([&] { return static_cast<uint32_t>(random()); });
        const Words b = source.view<const uint32_t, 2>();

        std::vector<uint32_t> expected, actual(columns * words);
        for (int64_t n = 0; n < columns; ++n) {
          for (int64_t word = 0; word < words; ++word) {
            const uint64_t mask = (uint64_t{1} << std::min<int64_t>(depth - 32 * word, 32)) - 1;
            expected.push_back((is_transposed ? b(n, word) : b(word, n)) & mask);
          }
        }
        PackedWeights({b, is_transposed}, depth, context())
            .copy_transposed({actual.data(), {columns, words}});
        EXPECT_EQ(actual, expected) << columns << " columns, depth " << depth;
      }
    }
  }
}

TEST_P(PackWeights, OwnTheirBitsAndServeEveryCpuContext) {
  std::vector<uint32_t> b = {0b0111, 0b0001};
  const PackedWeights packed(Words(b.data(), {1, 2}), 4, context());
  b.assign(2, 0);
  const uint32_t a = 0b1111;
  for (const Isa isa : cases::usable_isas()) {
    std::vector<int32_t> out(2);
    binary_gemm({&a, {1, 1}}, packed, 4, View<int32_t, 2>(out.data(), {1, 2}),
                Context().with_max_isa(isa));
    EXPECT_THAT(out, testing::ElementsAre(2, -2));
  }
}

TEST(PackWeightsErrors, RefusesBadOperands) {
  const uint32_t word = 0;
  EXPECT_TRUE(refuses([&] { PackedWeights(Words(&word, {1, 1}), 33); }, ErrorCode::bad_shape,
                      {"PackedWeights: b has shape [1, 1]", "depth of 33"}));
  EXPECT_TRUE(refuses([&] { PackedWeights(Words(nullptr, {1, 1}), 32); }, ErrorCode::bad_layout,
                      {"b has null data"}));
}

}  // namespace
}  // namespace sylvite::test
