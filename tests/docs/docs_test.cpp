// Runs the fragments of C++ in the manual, and checks that they do what their pages say.

#include <numeric>
#include <stop_token>

#include "first_layer.h"
#include "tests/support/support.h"

namespace {

using testing::Each;
using testing::ElementsAre;

/// Dense memory that lasts until the program ends. Its elements are all `value`.
template <class T>
T* filled(int64_t count, T value = {}) {
  static std::vector<std::vector<T>> arrays;
  return arrays.emplace_back(count, value).data();
}

template <class T, int Rank>
sylvite::View<T, Rank> filled(const std::array<int64_t, Rank>& extents, T value = {}) {
  return {filled(extents[0] * sylvite::dense_strides(extents)[0], value), extents};
}

float* counting(int64_t count) {
  auto* values = filled<float>(count);
  std::iota(values, values + count, 0.0F);
  return values;
}

constexpr uint32_t all_positive = UINT32_MAX;

TEST(Docs, BinaryConv) {
  const uint32_t* words = filled(64 * 3 * 3 * 2, all_positive);
  const uint32_t* bits = filled(8 * 8 * 2, all_positive);
  auto* dots = filled<int32_t>(8 * 8 * 64);
#include "binary-conv_1.inc"
  EXPECT_EQ(dots[0], 2 * 2 * 48);
}

TEST(Docs, BinaryGemm) {
  const auto a = filled<uint32_t, 2>({1, 4}, all_positive), rows = filled<uint32_t, 2>({2, 4});
  const std::vector<float> scales{1, 2}, biases{3, 4};
  const auto out = filled<float, 2>({1, 2});
#include "binary-gemm_1.inc"
  EXPECT_THAT(std::span(out.data(), 2), ElementsAre(-97, -196));
}

TEST(Docs, CudaRefusesHostMemoryOrAMissingGpu) {
  const auto run = [] {
    constexpr int64_t rows = 2, depth = 32, words = 1;
    void* stream = nullptr;
    const float* device_floats = filled<float>(rows * depth);
    auto* device_words = filled<uint32_t>(rows * words);
#include "cuda_1.inc"
  };
  EXPECT_THROW(run(), sylvite::Error);
}

TEST(Docs, CustomKernel) {
  const auto a = filled<uint32_t, 2>({3, 25}, all_positive);
  const sylvite::PackedWeights packed_weights(filled<uint32_t, 2>({25, 256}), 784);
  const auto out = filled<int32_t, 2>({3, 256});
#include "installing_1.inc"
  EXPECT_EQ(out(2, 255), -784);
}

TEST(Docs, Checkpoint) {
  constexpr int64_t depth = 2048;
  const auto a = filled<uint32_t, 2>({500, depth / 32}), b = filled<uint32_t, 2>({depth / 32, 500});
  const auto out = filled<int32_t, 2>({500, 500});
  std::stop_source source;
  const auto run = [&] {
#include "limits-and-errors_1.inc"
  };
  run();
  EXPECT_EQ(out(499, 499), depth);
  source.request_stop();
  EXPECT_THROW(run(), std::runtime_error);
}

TEST(Docs, Networks) {
  constexpr int64_t batch = 2;
  const auto first_bits = filled<uint32_t, 4>({64, 3, 3, 1}, all_positive);
  const auto second_bits = filled<uint32_t, 4>({128, 3, 3, 2}, all_positive);
  const auto last_bits = filled<uint32_t, 2>({10, 15 * 15 * 128 / 32}, all_positive);
  const std::vector<float> first_scale{1}, first_bias{0}, second_scale{-1}, second_bias{0};
  const auto* pixels = filled<uint8_t>(batch * 3 * 32 * 32, 1);
  auto* scores = filled<float>(batch * 10);
#include "networks_1.inc"
  EXPECT_THAT(std::span(scores, batch * 10), Each(-15 * 15 * 128));
}

TEST(Docs, Patches) {
  const float* pixels = counting(64 * 56 * 56);
#include "patches_1.inc"
  EXPECT_EQ(shape, sylvite::Shape({1, 576, 784}));
  EXPECT_EQ(columns.back(), 64 * 56 * 56 - 1);
}

TEST(Docs, Pooling) {
  const auto x = filled<uint8_t, 4>({1, 4, 4, 1}, 138);
  const auto out = filled<uint8_t, 4>({1, 2, 2, 1});
#include "pooling_1.inc"
  EXPECT_EQ(out(0, 0, 0, 0), 148);
}

TEST(Docs, Quaternions) {
  const auto x = filled<float, 5>({1, 1, 1, 1, 4}, 1), dy = filled<float, 5>({1, 1, 1, 1, 4}, 1);
  const auto w = filled<float, 5>({3, 3, 1, 1, 4}, 1), dw = filled<float, 5>({3, 3, 1, 1, 4});
  const auto y = filled<float, 5>({1, 1, 1, 1, 4});
#include "quaternions_1.inc"
  EXPECT_THAT(std::span(y.data(), 4), ElementsAre(-2, 2, 2, 2));
  EXPECT_THAT(std::span(&dw(1, 1, 0, 0, 0), 4), ElementsAre(4, 0, 0, 0));
}

TEST(Docs, Reorder) {
  constexpr int64_t n = 1, c = 2, h = 2, w = 1;
  const float* nchw = counting(4);
  auto* nhwc = filled<float>(4);
#include "reorders_1.inc"
  EXPECT_THAT(std::span(nhwc, 4), ElementsAre(0, 2, 1, 3));
}

TEST(Docs, AclView) {
  constexpr int64_t n = 1, c = 2, h = 2, w = 1, row = 10;
  const float* nchw = counting(40);
  auto* nhwc = filled<float>(4);
#include "reorders_2.inc"
  EXPECT_THAT(std::span(nhwc, 4), ElementsAre(0, 20, 10, 30));
}

TEST(Docs, ImageToTensor) {
  constexpr int64_t height = 230, width = 240, row_bytes = 768, top = 6, left = 16;
  const auto* pixels = filled<uint8_t>(height * row_bytes, 255);
  auto* tensor = filled<float>(3 * 224 * 224);
#include "reorders_3.inc"
  EXPECT_EQ(tensor[0], (1 - 0.485F) / 0.229F);
}

TEST(Docs, Search) {
  constexpr int64_t q = 1, n = 5, k = 2;
  const auto* query_bytes = filled<uint8_t>(q * 48);
  auto* row_bytes = filled<uint8_t>(n * 48, 1);
  row_bytes[3 * 48] = 0;
#include "search_1.inc"
  EXPECT_THAT(distances, ElementsAre(47, 48));
  EXPECT_THAT(indices, ElementsAre(3, 0));
}

}  // namespace
