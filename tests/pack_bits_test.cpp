#include <array>
#include <bit>
#include <complex>
#include <fstream>
#include <nlohmann/json.hpp>
#include <vector>

#include "tests/cases/pack_bits/case.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "tests/reference/pack_bits.h"
#include "tests/support/support.h"

namespace sylvite::test {
namespace {

using cases::GuardedArray;
using cases::PackBitsCase;
using cases::PackSpec;
using cases::Placement;
using cases::UnpackBitsCase;

class PackBits : public OnEveryPath {
 protected:
  void check_shape(const Shape& shape, int axis, int threads = 1) {
    PackSpec spec{.shape = shape};
    for (const Type type : cases::one_real_type_of_each_size) {
      spec.type = type;
      spec.seed = random_();
      spec.options = {.axis = axis, .zero_is_positive = spec.seed % 2 == 0};
      spec.placement = cases::all_placements[spec.seed / 2 % 4];
      EXPECT_TRUE(passes(PackBitsCase(spec), threads));
    }
    EXPECT_TRUE(passes(UnpackBitsCase(spec), threads));
  }

  cases::Random random_{3};
};

INSTANTIATE_TEST_SUITE_P(, PackBits, testing::ValuesIn(paths()), testing::PrintToStringParamName());

TEST_P(PackBits, RowsMatchAtEveryLength) {
  for (int64_t count = 0; count <= 100; ++count) {
    check_shape({3, count}, -1);
  }
  for (const int64_t count : {511, 512, 513, 575, 65'537}) {
    check_shape({2, count}, 1);
  }
}

TEST_P(PackBits, ShortRowsWithNoGapsMatch) {
  for (const Type type : cases::one_real_type_of_each_size) {
    for (const Shape& shape : {Shape{32, 2}, {33, 3}, {40, 16}, {35, 31}, {2100, 2}}) {
      EXPECT_TRUE(passes(PackBitsCase({shape, type, {}, Placement::at_end, random_()})));
    }
  }
}

TEST_P(PackBits, ColumnsMatchAroundEveryEdge) {
  for (const int64_t count : {0, 1, 7, 8, 9, 31, 32, 33, 70}) {
    for (const int64_t columns : {0, 1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65}) {
      check_shape({count, columns}, 0);
    }
  }
  for (const int64_t columns : {513, 1025, 2049, 4097}) {
    check_shape({34, columns}, 0);
  }
  EXPECT_TRUE(
      passes(UnpackBitsCase({{9, 65'601}, type_of<int8_t>, {.axis = 0}, Placement::at_end})));
}

TEST_P(PackBits, TakesAnyAxisOfAnyRank) {
  for (int i = 0; i < 60; ++i) {
    Shape shape;
    for (int64_t rank = random_.between(1, 5); rank > 0; --rank) {
      shape.push_back(random_.between(1, 4));
    }
    const auto axis = static_cast<int>(random_.between(0, shape.size() - 1));
    shape[axis] = random_.between(1, 70);
    check_shape(shape, i % 2 == 0 ? axis : axis - shape.size());
  }
}

TEST_P(PackBits, EveryRouteMatches) {
  for (const Shape& shape : {Shape{70}, {35, 9}, {2, 3, 33}}) {
    for (const int axis : {0, shape.size() - 1}) {
      for (const Placement placement : {Placement::at_end, Placement::padded}) {
        PackSpec spec{.shape = shape, .placement = placement, .seed = random_()};
        spec.options = {.axis = axis, .zero_is_positive = spec.seed % 2 == 0};
        for (const Type type : cases::one_real_type_of_each_size) {
          spec.type = type;
          EXPECT_TRUE(passes_on_every_route(PackBitsCase(spec), context()));
        }
        EXPECT_TRUE(passes_on_every_route(UnpackBitsCase(spec), context()));
      }
    }
  }
}

TEST_P(PackBits, FollowsBothRulesForEveryType) {
  for (const Type type :
       {type_of<bool>, type_of<int8_t>, type_of<uint8_t>, type_of<int16_t>, type_of<uint16_t>,
        type_of<int32_t>, type_of<uint32_t>, type_of<int64_t>, type_of<uint64_t>, type_of<Float16>,
        type_of<BFloat16>, type_of<float>, type_of<double>}) {
    for (const int axis : {0, 1}) {
      for (const bool zero_is_positive : {false, true}) {
        for (const Shape& shape : {Shape{40, 70}, Shape{90, 3}}) {
          EXPECT_TRUE(passes(
              PackBitsCase({.shape = shape, .type = type, .options = {axis, zero_is_positive}})));
        }
      }
    }
  }
}

TEST_P(PackBits, ClassifiesEveryFloat16) {
  std::vector<Float16> x(1 << 16);
  for (size_t i = 0; i < x.size(); ++i) {
    x[i] = static_cast<Float16>(i);
  }
  for (const bool zero_is_positive : {false, true}) {
    std::vector<uint32_t> words(x.size() / 32);
    pack_bits(View<Float16, 1>(x), View<uint32_t, 1>(words), {.zero_is_positive = zero_is_positive},
              context());
    for (int i = 0; i < std::ssize(x); ++i) {
      const double value = reference::small_float(static_cast<uint16_t>(i), 10);
      ASSERT_EQ(reference::sign_at(words.data(), 1, i) > 0,
                reference::sign_bit(value, zero_is_positive))
          << i;
    }
  }
}

#ifdef __x86_64__
TEST_P(PackBits, SubnormalsKeepTheirSignUnderFlushToZero) {
  const std::array x = {std::bit_cast<float>(1U), std::bit_cast<float>(0x8000'0001U)};
  std::array<uint32_t, 1> above{}, at_least{};
  const unsigned mode = _mm_getcsr();
  _mm_setcsr(mode | 0x8040);
  pack_bits(View<const float, 1>(x), View<uint32_t, 1>(above), {}, context());
  pack_bits(View<const float, 1>(x), View<uint32_t, 1>(at_least), {.zero_is_positive = true},
            context());
  _mm_setcsr(mode);
  EXPECT_EQ(above[0], 0b01);
  EXPECT_EQ(at_least[0], 0b01);
}
#endif

TEST_P(PackBits, LargeArraysMatchOnSeveralThreads) {
  EXPECT_TRUE(passes(PackBitsCase({{100'001, 7}, type_of<float>, {}, Placement::at_end}), 3));
  check_shape({2001, 1301}, 0, /*threads=*/3);
  check_shape({2001, 1301}, 1, /*threads=*/3);
  check_shape({4100, 50}, 0);
  check_shape({400, 70, 100}, 1, /*threads=*/3);
}

TEST_P(PackBits, AgreesWithNumPyAndFaiss) {
  const auto path = outside_data("vectors/sign_bits.json");
  SYLVITE_REQUIRE_FILE(path);
  const auto vectors = nlohmann::json::parse(std::ifstream(path)).at(0);
  const auto data = [&](const char* name) { return vectors.at(name).at("data"); };
  constexpr int64_t rows = 6, count = 72, words = 3, bytes = 9;
  std::vector<float> x;
  for (const uint32_t pattern : data("x_bits")) {
    x.push_back(std::bit_cast<float>(pattern));
  }

  std::vector<uint32_t> bits(rows * words);
  const View<uint32_t, 2> packed(bits.data(), {rows, words});
  const auto encode = [&](bool zero_is_positive) {
    pack_bits(View<float, 2>(x.data(), {rows, count}), packed,
              {.zero_is_positive = zero_is_positive}, context());
    std::vector<int> result;
    result.reserve(rows * bytes);
    for (int64_t i = 0; i < rows * bytes; ++i) {
      result.push_back(
          static_cast<uint8_t>(packed(i / bytes, i % bytes / 4) >> (i % bytes % 4 * 8)));
    }
    return nlohmann::json(result);
  };
  EXPECT_EQ(encode(true), data("faiss_lsh"));
  EXPECT_EQ(encode(false), data("packbits_little"));
  EXPECT_EQ(encode(false), data("faiss_real_to_binary"));

  std::vector<int32_t> dots(rows * rows);
  binary_gemm(packed, transposed(packed), count, View<int32_t, 2>(dots.data(), {rows, rows}),
              context());
  for (size_t i = 0; i < dots.size(); ++i) {
    EXPECT_EQ(dots[i], count - 2 * data("faiss_hamming").at(i).get<int64_t>());
  }
}

TEST(PackBitsErrors, RefusesBadArgumentsAndWritesNothing) {
  const GuardedArray x(type_of<float>, {2, 40}, Placement::at_end);
  const GuardedArray complex(type_of<std::complex<float>>, {2, 40}, Placement::at_end);
  const GuardedArray words(type_of<uint32_t>, {2, 2}, Placement::at_end);
  const GuardedArray signs(type_of<int8_t>, {2, 65}, Placement::at_end);

  EXPECT_TRUE(refuses([&] { pack_bits(complex.any(), words.any()); }, ErrorCode::bad_type,
                      {"pack_bits: x has type complex64"}));
  EXPECT_TRUE(refuses([&] { pack_bits(x.any(), signs.any()); }, ErrorCode::bad_type,
                      {"out has type int8", "uint32"}));
  EXPECT_TRUE(refuses([&] { pack_bits(x.any(), words.any(), {.axis = 0}); }, ErrorCode::bad_shape,
                      {"out has shape [2, 2]", "[1, 40]"}));
  EXPECT_TRUE(refuses([&] { pack_bits(x.any(), words.any(), {.axis = -3}); }, ErrorCode::bad_value,
                      {"axis is -3", "-2 to 1"}));
  EXPECT_TRUE(refuses([&] { pack_bits_shape({}); }, ErrorCode::bad_shape, {"x has no axes"}));
  EXPECT_TRUE(
      refuses([&] { pack_bits(x.any(), View<uint32_t, 2>(x.view<uint32_t, 2>().data(), {2, 2})); },
              ErrorCode::overlap, {"memory with x"}));

  EXPECT_TRUE(refuses([&] { unpack_bits(words.any(), signs.any()); }, ErrorCode::bad_shape,
                      {"bits has 2 words", "65 needs 3"}));
  EXPECT_TRUE(refuses([&] { unpack_bits(x.any(), signs.any()); }, ErrorCode::bad_type,
                      {"bits has type float32"}));
  EXPECT_TRUE(refuses([&] { unpack_bits(words.any(), x.any()); }, ErrorCode::bad_type,
                      {"out has type float32", "int8"}));
  EXPECT_TRUE(
      refuses([&] { unpack_bits_shape({2, 2}, -1); }, ErrorCode::bad_value, {"count is -1"}));
  EXPECT_TRUE(x.untouched() && words.untouched() && signs.untouched());
}

}  // namespace
}  // namespace sylvite::test
