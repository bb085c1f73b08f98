#include <array>

#include "tests/cases/pack_bits/case.h"
#include "tests/cuda/gpu_support.h"
#include "tests/reference/pack_bits.h"

namespace sylvite::test {
namespace {

using cases::GuardedArray;
using cases::PackBitsCase;
using cases::PackSpec;
using cases::Placement;
using cases::UnpackBitsCase;

class PackBitsGpu : public OnGpu {
 protected:
  /// Dense arrays take the widest kernels that their shape allows, and padded ones the narrowest.
  void check_shape(const Shape& shape, int axis) {
    for (const Placement placement : {Placement::at_end, cases::all_placements[random_() % 4]}) {
      PackSpec spec{.shape = shape, .placement = placement};
      for (const Type type : cases::one_real_type_of_each_size) {
        spec.type = type;
        spec.seed = random_();
        spec.options = {.axis = axis, .zero_is_positive = spec.seed % 2 == 0};
        EXPECT_TRUE(passes(PackBitsCase(spec)));
      }
      EXPECT_TRUE(passes(UnpackBitsCase(spec)));
    }
  }

  cases::Random random_{3};
};

TEST_F(PackBitsGpu, RowsMatchAroundEveryEdge) {
  for (const int64_t count : {0, 1, 2, 4, 7, 8, 9, 12, 16, 24, 31, 32, 33, 48, 64, 80, 100, 1040}) {
    check_shape({3, count}, -1);
  }
  check_shape({2, 70'001}, 1);
  check_shape({70'000}, 0);
}

TEST_F(PackBitsGpu, ColumnsMatchAroundEveryEdge) {
  for (const int64_t count : {0, 1, 7, 8, 9, 31, 32, 33, 70}) {
    for (const int64_t columns : {0, 1, 3, 4, 8, 133, 516}) {
      check_shape({count, columns}, 0);
    }
  }
}

TEST_F(PackBitsGpu, TakesAnyAxisOfAnyRank) {
  for (int i = 0; i < 40; ++i) {
    Shape shape;
    const int rank = 1 + i % max_rank;
    while (shape.size() < rank) {
      shape.push_back(random_.between(i < max_rank ? 2 : 1, rank > 5 ? 2 : 4));
    }
    const auto axis = static_cast<int>(random_.between(0, rank - 1));
    shape[axis] = random_.between(1, 70);
    check_shape(shape, i % 2 == 0 ? axis : axis - rank);
  }
}

TEST_F(PackBitsGpu, EveryRouteMatches) {
  for (const Shape& shape : {Shape{4200}, {35, 9}, {9, 64}, {2, 3, 80}}) {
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

TEST_F(PackBitsGpu, FollowsBothRulesForEveryType) {
  for (const Type type :
       {type_of<bool>, type_of<int8_t>, type_of<uint8_t>, type_of<int16_t>, type_of<uint16_t>,
        type_of<int32_t>, type_of<uint32_t>, type_of<int64_t>, type_of<uint64_t>, type_of<Float16>,
        type_of<BFloat16>, type_of<float>, type_of<double>}) {
    for (const bool zero_is_positive : {false, true}) {
      for (const auto& [columns, axis] : {std::array{70, 0}, {70, 1}, {80, 1}}) {
        EXPECT_TRUE(passes(PackBitsCase(
            {.shape = {40, columns}, .type = type, .options = {axis, zero_is_positive}})));
      }
    }
  }
}

TEST_F(PackBitsGpu, ClassifiesEveryFloat16) {
  constexpr int count = 1 << 16;
  GuardedArray x(type_of<Float16>, {count}, Placement::at_end);
  x.fill<uint16_t>([next = 0]() mutable { return next++; });
  for (const bool zero_is_positive : {false, true}) {
    GuardedArray words(type_of<uint32_t>, {count / 32}, Placement::at_end);
    pack_bits(x.any(context()), words.any(context()), {.zero_is_positive = zero_is_positive},
              context());
    words.fetch();
    for (int i = 0; i < count; ++i) {
      const double value = reference::small_float(static_cast<uint16_t>(i), 10);
      ASSERT_EQ(reference::sign_at(&words.at<uint32_t>({0}), 1, i) > 0,
                reference::sign_bit(value, zero_is_positive))
          << i;
    }
  }
}

TEST_F(PackBitsGpu, LargeArraysMatch) {
  for (const int axis : {0, 1}) {
    check_shape({1001, 1301}, axis);
    check_shape({1024, 1280}, axis);
  }
}

/// One word's rows span more than 2^32 bytes, and the rows are cut into several launches.
TEST_F(PackBitsGpu, LargeStridesReachBeyond32Bits) {
  constexpr int64_t rows = 40, columns = 48, pitch = 150'000'000;
  const cases::DevicePages pages(context(), rows * pitch);
  const View<int8_t, 2> far(reinterpret_cast<int8_t*>(pages.bytes().data()), {rows, columns},
                            {pitch, 1}, Memory::cuda);
  for (const int axis : {0, 1}) {
    const Shape shape = pack_bits_shape({rows, columns}, axis);
    GuardedArray bits(type_of<uint32_t>, shape, Placement::at_end);
    GuardedArray back(type_of<uint32_t>, shape, Placement::at_end);
    bits.fill<uint32_t>([&] { return random_(); });
    unpack_bits(bits.any(context()), far, axis, context());
    pack_bits(far, back.any(context()), {.axis = axis}, context());
    back.fetch();
    const uint32_t last_word = axis == 0 ? 0xFF : 0xFFFF;
    for (int64_t i = 0; i < shape[0] * shape[1]; ++i) {
      const Shape index = {i / shape[1], i % shape[1]};
      ASSERT_EQ(back.at<uint32_t>(index),
                bits.at<uint32_t>(index) & (index[axis] == 1 ? last_word : UINT32_MAX));
    }
  }
}

class PackBitsLaunches : public Launches {
 protected:
  /// Of packing and unpacking together.
  size_t launches_of(const Shape& shape, int axis) {
    const AnyView values = unbacked(type_of<int8_t>, shape);
    const AnyView words = unbacked(type_of<uint32_t>, pack_bits_shape(shape, axis));
    driver().launches.clear();
    pack_bits(values, words, {.axis = axis}, context());
    unpack_bits(words, values, axis, context());
    return driver().launches.size();
  }
};

TEST_F(PackBitsLaunches, AnyBatchIsOneLaunch) {
  for (const int axis : {0, 1, 2, 3}) {
    EXPECT_EQ(launches_of({70'000, 70, 5, 7}, axis), 2);
  }
}

TEST_F(PackBitsLaunches, ExtremeShapesStayWithinTheLimits) {
  for (const Shape& shape :
       {Shape{max_extent, 1}, {max_extent, 3}, {16, max_extent}, {150'000, 150'001}}) {
    for (const int axis : {0, 1}) {
      EXPECT_LT(launches_of(shape, axis), 200);
    }
  }
}

}  // namespace
}  // namespace sylvite::test
