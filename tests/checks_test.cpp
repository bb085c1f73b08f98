// The rules for views, which all operators share.

#include <cstdlib>
#include <utility>
#include <vector>

#include "tests/cases/guarded_array.h"
#include "tests/support/support.h"

namespace sylvite::test {
namespace {

class Views : public testing::Test {
 protected:
  std::vector<int32_t> memory_ = std::vector<int32_t>(400, 1);
  std::vector<uint32_t> words_ = std::vector<uint32_t>(8);
  int32_t* data_ = memory_.data();
  View<uint32_t, 2> out_{words_.data(), {4, 2}};
};

TEST_F(Views, MustBeWellFormed) {
  const auto pack = [&](const AnyConstView& x) { return [this, x] { pack_bits(x, out_); }; };
  using Ints = View<int32_t, 2>;
  EXPECT_TRUE(refuses(pack(Ints(nullptr, {4, 40})), ErrorCode::bad_layout, {"x has null data"}));
  EXPECT_TRUE(refuses(pack(Ints(data_, {4, 40}, {1, 4})), ErrorCode::bad_layout,
                      {"x has strides [1, 4]", "last must be 1"}));
  EXPECT_TRUE(refuses(pack(Ints(data_, {4, 40}, Memory::cuda)), ErrorCode::bad_layout,
                      {"x is in CUDA memory"}));
  EXPECT_TRUE(refuses(pack({reinterpret_cast<char*>(data_) + 2, type_of<float>, {4, 40}, {40, 1}}),
                      ErrorCode::bad_layout, {"aligned to 4 bytes"}));
  EXPECT_TRUE(refuses(pack(Ints(data_, {-4, 40})), ErrorCode::bad_shape, {"x has shape [-4, 40]"}));
  EXPECT_TRUE(
      refuses(pack(Ints(data_, {INT64_MAX, INT64_MAX})), ErrorCode::too_large, {"2000000000"}));
  EXPECT_TRUE(
      refuses(pack(Ints(data_, {max_extent, max_extent})), ErrorCode::too_large, {"elements"}));
  EXPECT_TRUE(
      refuses(pack(Ints(data_, {4, 40}, {INT64_MIN, 1})), ErrorCode::too_large, {"strides"}));
  EXPECT_TRUE(refuses([&] { AnyView(data_, type_of<float>, {4, 40}, {1}); }, ErrorCode::bad_shape,
                      {"same length"}));
  EXPECT_TRUE(refuses([] { Shape({1, 1, 1, 1, 1, 1, 1, 1, 1}); }, ErrorCode::too_large, {"8"}));
  EXPECT_THAT(words_, testing::Each(0));
}

TEST_F(Views, AnOutputMustNotOverlapItself) {
  for (const int64_t stride : {0, 1, -1}) {
    EXPECT_TRUE(refuses(
        [&] {
          pack_bits(View<int32_t, 2>(data_, {4, 40}),
                    View<uint32_t, 2>(&words_[4], {4, 2}, {stride, 1}));
        },
        ErrorCode::overlap, {"out has shape [4, 2] and strides"}));
  }
}

TEST_F(Views, AnInputMayBroadcast) {
  pack_bits(View<int32_t, 2>(data_, {4, 40}, {0, 1}), out_);
  EXPECT_THAT(words_, testing::ElementsAre(~0U, 0xFF, ~0U, 0xFF, ~0U, 0xFF, ~0U, 0xFF));
}

TEST_F(Views, TheStrideOfALoneElementMayBeAnything) {
  pack_bits(View<int32_t, 2>(data_, {1, 1}, {INT64_MAX, -7}),
            View<uint32_t, 2>(words_.data(), {1, 1}, {INT64_MIN, 0}));
  EXPECT_EQ(words_[0], 1);
}

TEST_F(Views, ColumnsOfOneMatrixOverlapOnlyIfTheyShareAnElement) {
  const View<int32_t, 2> matrix(data_, {4, 100});
  for (int64_t first = 0; first <= 98; ++first) {
    const auto pack = [&] { pack_bits(matrix.slice(1, 30, 40), matrix.slice(1, first, 2)); };
    if (first + 2 > 30 && first < 70) {
      EXPECT_TRUE(refuses(pack, ErrorCode::overlap, {"memory with x"})) << first;
    } else {
      pack();
      EXPECT_EQ(matrix(3, first + 1), 0xFF) << first;
    }
  }
}

class LargeViews : public OnEveryPath {};
INSTANTIATE_TEST_SUITE_P(, LargeViews, testing::ValuesIn(paths()),
                         testing::PrintToStringParamName());

TEST_P(LargeViews, MaySpanMoreThanFourGibibytes) {
  constexpr int64_t rows = 12, stride = max_word_stride, count = 300, words = 10;
  const cases::SparsePages pages(rows * stride * 4);
  auto* base = static_cast<int32_t*>(pages.data());
  const View<int32_t, 2> x(base, {rows, count}, {stride, 1});
  const View<int32_t, 2> dots(base + 2000, {rows, rows}, {stride, 1});
  const View<uint32_t, 2> bits(static_cast<uint32_t*>(pages.data()) + 1000, {rows, words},
                               {stride, 1});
  for (int64_t m = 0; m < rows; ++m) {
    std::fill_n(&x(m, 0), 20 * m, 1);
  }
  pack_bits(x, bits, {}, context());
  for (const int64_t columns : {rows, int64_t{8}}) {
    binary_gemm(bits, transposed(bits.slice(0, 0, columns)), count, dots.slice(1, 0, columns),
                context());
    for (int64_t i = 0; i < rows * columns; ++i) {
      const int64_t m = i / columns, n = i % columns;
      EXPECT_EQ(std::exchange(dots(m, n), -1), count - 40 * std::abs(m - n));
    }
  }
}

/// The stress tests enlarge only the batch, which is the other operand.
TEST(LargeWeights, MayTakeMoreThanFourGibibytes) {
  if (std::getenv("SYLVITE_FULL_TESTS") == nullptr) {
    GTEST_SKIP() << "this needs 9 GB of memory; set SYLVITE_FULL_TESTS to run it";
  }
  constexpr int64_t columns = 1'100'000, words = 2000, depth = 32 * words, step = 9973;
  const cases::SparsePages pages(columns * words * 4);
  const View<uint32_t, 2> rows(static_cast<uint32_t*>(pages.data()), {columns, words});
  const Words plain(rows.data(), {words, columns});
  std::vector<int32_t> by_rows(columns, depth), by_columns = by_rows;
  for (int64_t n = columns - 1; n >= 0; n -= step) {
    rows(n, 7) = 1;
    by_rows[n] -= 2;
    by_columns[(n * words + 7) % columns] -= 2;
  }
  const std::vector<uint32_t> zeros(words);
  const auto product = [&](const Weights& b) {
    std::vector<int32_t> dots(3 * columns);
    binary_gemm({zeros.data(), {3, words}, {0, 1}}, b, depth,
                View<int32_t, 2>(dots.data(), {3, columns}));
    return std::vector(dots.end() - columns, dots.end());
  };
  EXPECT_TRUE(product(transposed(rows)) == by_rows);
  EXPECT_TRUE(product(plain) == by_columns);
  EXPECT_TRUE(product(PackedWeights(transposed(rows), depth)) == by_rows);
}

}  // namespace
}  // namespace sylvite::test
