// A program of its own, because it replaces the C library's allocator with one that counts, and
// fails on demand.

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <deque>
#include <functional>
#include <new>
#include <utility>
#include <vector>

#include "network/bands.h"
#include "runtime/thread_limits.h"
#include "sylvite/sylvite.h"
#include "tests/cases/network/random_graphs.h"
#include "tests/stress/array.h"

namespace {

std::atomic<int64_t> allocations{0}, requested_bytes{0}, live_blocks{0};
/// The allocations with these numbers fail.
std::atomic<int64_t> first_failure{INT64_MAX}, last_failure{INT64_MAX};

template <class Allocate>
void* counted(size_t bytes, const Allocate& allocate) {
  if (const int64_t number = allocations++; number >= first_failure && number <= last_failure) {
    errno = ENOMEM;
    return nullptr;
  }
  ++live_blocks;
  requested_bytes += static_cast<int64_t>(bytes);
  return allocate();
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, readability-*): glibc's names.
extern "C" {
void* __libc_malloc(size_t bytes);
void* __libc_calloc(size_t count, size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);
void __libc_free(void* block);

// Every form of new, Halide's runtime and the start of a thread end in one of these.
void* malloc(size_t bytes) noexcept {
  return counted(bytes, [=] { return __libc_malloc(bytes); });
}
void* calloc(size_t count, size_t bytes) noexcept {
  return counted(count * bytes, [=] { return __libc_calloc(count, bytes); });
}
void* aligned_alloc(size_t alignment, size_t bytes) noexcept {
  return counted(bytes, [=] { return __libc_memalign(alignment, bytes); });
}
int posix_memalign(void** block, size_t alignment, size_t bytes) noexcept {
  *block = aligned_alloc(alignment, bytes);
  return *block != nullptr ? 0 : ENOMEM;
}
void free(void* block) noexcept {
  live_blocks -= block != nullptr ? 1 : 0;
  __libc_free(block);
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-*)

namespace sylvite {
namespace {

/// The first call is the one that may allocate, which also shows that the counter works.
void expect_one_allocating_call(const Network& network, const std::vector<Shape>& shapes,
                                int threads, Type type = type_of<float>) {
  std::deque<std::vector<int64_t>> zeros;
  const auto array = [&](Type its_type, const Shape& shape) {
    const Shape strides = dense_strides(shape);
    return AnyView(zeros.emplace_back(shape[0] * strides[0]).data(), its_type, shape, strides);
  };
  std::vector<AnyConstView> inputs;
  std::vector<AnyView> outputs;
  std::ranges::transform(shapes, std::back_inserter(inputs), std::bind_front(array, type));
  for (int index = 0; const Shape& shape : network.run_shapes(shapes)) {
    outputs.push_back(array(network.output_type(index++), shape));
  }
  const auto count = [&] {
    const int64_t before = allocations;
    network.run(inputs, outputs, Context::cpu(threads));
    return allocations - before;
  };
  EXPECT_GT(count(), 0);
  EXPECT_EQ(count() + count() + count(), 0) << to_string(network);
}

TEST(NetworkAllocation, NoneInAnyKindOfLayer) {
  const int64_t usual = std::exchange(network::most_band_bytes, 1024);
  for (uint64_t seed = 0; seed < 300; ++seed) {
    const auto b = cases::random_network(seed, cases::emphases[seed % cases::emphases.size()]);
    expect_one_allocating_call(b->build(), b->input_shapes(b->batch()), 1);
  }
  network::most_band_bytes = usual;
}

TEST(NetworkAllocation, SizesShareTheirWeightsAndFewPlansAreKept) {
  const std::vector<float> floats(512 * 512, 0.5F);
  const std::vector<uint32_t> bits(2048 * 9 * 16, 0x1234'5678);
  NetworkBuilder b({512, 2, 2}, ImageLayout::nchw, {true, true});
  const Value mixed = b.conv(b.input(), {floats.data(), {512, 1, 1, 512}});
  const Network network = b.build(b.binary_conv(b.ternary_sign(mixed), {bits.data(), {2048, 3, 3, 16}},
                                                {.stride = 2, .same = SamePadding::upper}));
  const auto meet = [&](int64_t width) { std::ignore = network.run_shape({1, 512, 1, width}); };
  const int64_t bytes = requested_bytes;
  meet(1);
  EXPECT_LT(requested_bytes - bytes, std::ssize(bits));  // A quarter of either layer's weights.

  int64_t width = 2;
  for (; width <= Network::max_cached_plans; ++width) {
    meet(width);
  }
  const int64_t live = live_blocks;
  for (; width < 4 * Network::max_cached_plans; ++width) {
    meet(width);
  }
  EXPECT_LE(live_blocks, live + 2 * Network::max_cached_plans);
  const int64_t before = allocations;
  for (int age = Network::max_cached_plans; age > 0; --age) {
    meet(width - age);
  }
  EXPECT_EQ(allocations, before);
  expect_one_allocating_call(network, {{2, 512, 5, 3}}, 2);
}

TEST(NetworkAllocation, NoneForAnyBatchOrThreads) {
  const std::vector<uint32_t> bits(64 * 9 * 2, 0x1234'5678);
  NetworkBuilder b({3, 64, 64});
  Value x = b.sign(b.binary_conv(b.input(), {bits.data(), {64, 3, 3, 1}}, {.padding = 1}));
  x = b.binary_conv(x, {bits.data(), {64, 3, 3, 2}}, {.padding = 1});
  x = b.softmax(b.avg_pool(x));
  for (const int threads : {1, 2}) {
    for (const int64_t batch : {1, 9}) {
      expect_one_allocating_call(b.build(x), {{batch, 3, 64, 64}}, threads, type_of<uint8_t>);
    }
  }
}

/// Fails each allocation of the call in turn, alone and then with all that follow. Returns how many
/// times that threw.
int64_t fail_each_allocation(const stress::Operation& operation, const Context& context,
                             cases::Random& random) {
  stress::Arrays arrays(operation.operands, random);
  const stress::Arrays::Outputs before = arrays.outputs();
  stress::Arguments first = arrays.arguments(context);
  operation.call(first);
  const stress::Arrays::Outputs expected = arrays.outputs();

  int64_t thrown = 0;
  for (int64_t attempt = 0; !testing::Test::HasFailure(); ++attempt) {
    const int64_t live = live_blocks;
    bool was_reached = true;
    {
      stress::Arguments arguments = arrays.arguments(context);
      arrays.assign(before);
      const int64_t number = allocations + attempt / 2;
      last_failure = attempt % 2 == 0 ? number : INT64_MAX;
      first_failure = number;
      try {
        operation.call(arguments);
        first_failure = INT64_MAX;
        was_reached = allocations > number;
      } catch (const std::bad_alloc&) {
        first_failure = INT64_MAX;
        ++thrown;
        // Whatever was prepared before the failure must still work.
        arrays.assign(before);
        operation.call(arguments);
      }
      EXPECT_TRUE(arrays.hold(expected)) << "allocation " << attempt / 2;
    }
    EXPECT_EQ(live_blocks, live) << "allocation " << attempt / 2;
    if (!was_reached) {
      break;
    }
  }
  return thrown;
}

TEST(FailedAllocations, ThrowBadAllocAndLeakNothing) {
  const double usual = std::exchange(runtime::min_nanoseconds_per_thread, 1e-3);
  const int rounds = std::getenv("SYLVITE_FULL_TESTS") != nullptr ? 100 : 3;
  int64_t thrown = 0;
  parallel_for(3, [](int64_t, const Context&) {}, Context::cpu(3));  // Threads are no leak.
  for (int seed = 0; seed < rounds * stress::operator_count() && !HasFailure(); ++seed) {
    cases::Random random(seed);
    const int round = seed / stress::operator_count();
    const stress::Operation operation = stress::draw_operation(seed, random, 200'000);
    SCOPED_TRACE(testing::Message() << operation.name << ", seed " << seed);
    thrown += fail_each_allocation(operation, Context::cpu(round % 3 == 0 ? 3 : 1), random);
  }
  EXPECT_GT(thrown, 500);
  runtime::min_nanoseconds_per_thread = usual;
}

/// These calls outgrow the stack, which no random one is large enough to do.
TEST(FailedAllocations, AreSurvivedByDeepProducts) {
  constexpr Type word = type_of<uint32_t>;
  constexpr int64_t depth = 2 * max_stack_depth, words = depth / 32;
  const auto multiply = [](stress::Arguments& a) {
    binary_gemm(a.view<uint32_t, 2>("a"), a.view<uint32_t, 2>("b"), depth,
                a.view<int32_t, 2>("out"), a.context);
  };
  const auto convolve = [](stress::Arguments& a) {
    binary_conv2d(a.view<uint32_t, 4>("x"), {a.view<uint32_t, 4>("filters"), depth, {.padding = 1}},
                  a.view<int32_t, 4>("out"), a.context);
  };
  const stress::Operation product{{{"a", word, {40, words}},
                                   {"b", word, {words, 40}},
                                   {"out", type_of<int32_t>, {40, 40}, stress::output}},
                                  multiply};
  const stress::Operation convolution{{{"x", word, {1, 1, 2, words}},
                                       {"filters", word, {2, 2, 2, words}},
                                       {"out", type_of<int32_t>, {1, 2, 3, 2}, stress::output}},
                                      convolve};
  cases::Random random(0);
  parallel_for(2, [](int64_t, const Context&) {}, Context::cpu(2));
  for (const int threads : {1, 2}) {
    EXPECT_GT(fail_each_allocation(product, Context::cpu(threads), random), 0);
    EXPECT_GT(fail_each_allocation(convolution, Context::cpu(threads), random), 0);
  }
}

}  // namespace
}  // namespace sylvite
