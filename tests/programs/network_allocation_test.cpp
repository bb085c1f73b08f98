// A program of its own, because it replaces the C library's allocator with one that counts.

#include <gtest/gtest.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "tests/cases/network.h"

namespace {
std::atomic<int64_t> allocations{0};
}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, readability-*): glibc's names.
extern "C" {
void* __libc_malloc(size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);

// Every form of new, and Halide's runtime, ends in one of these two.
void* malloc(size_t bytes) noexcept {
  ++allocations;
  return __libc_malloc(bytes);
}
void* aligned_alloc(size_t alignment, size_t bytes) noexcept {
  ++allocations;
  return __libc_memalign(alignment, bytes);
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-*)

namespace sylvite {
namespace {

/// The first call is the one that may allocate, which also shows that the counter works.
void expect_one_allocating_call(const Network& network, const AnyConstView& x, int threads) {
  const Shape shape = network.run_shape(x.extents());
  std::vector<float> out(shape[0] * dense_strides(shape)[0]);
  const auto count = [&] {
    const int64_t before = allocations;
    network.run(x, {out.data(), type_of<float>, shape, dense_strides(shape)},
                Context::cpu(threads));
    return allocations - before;
  };
  EXPECT_GT(count(), 0);
  EXPECT_EQ(count() + count() + count(), 0) << to_string(network);
}

TEST(NetworkAllocation, NoneInAnyKindOfLayer) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    cases::MirrorBuilder b({5, 6, 3}, 2, seed);
    expect_one_allocating_call(b.build(b.random_layers(12), ImageLayout::nchw), b.x(), 1);
  }
}

TEST(NetworkAllocation, NoneForAnyBatchOrThreads) {
  const std::vector<uint32_t> bits(64 * 9 * 2, 0x1234'5678);
  NetworkBuilder b({3, 64, 64});
  Value x = b.sign(b.binary_conv(b.input(), {bits.data(), {64, 3, 3, 1}}, {.padding = 1}));
  x = b.binary_conv(x, {bits.data(), {64, 3, 3, 2}}, {.padding = 1});
  x = b.softmax(b.avg_pool(x));
  const std::vector<uint8_t> pixels(9 * 3 * 64 * 64, 3);
  for (const int threads : {1, 2}) {
    for (const int64_t batch : {1, 9}) {
      expect_one_allocating_call(
          b.build(x), View<const uint8_t, 4>(pixels.data(), {batch, 3, 64, 64}), threads);
    }
  }
}

}  // namespace
}  // namespace sylvite
