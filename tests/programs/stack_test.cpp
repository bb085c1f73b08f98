// Every operator keeps to the stack that the manual states. Sanitizers would enlarge the frames.

#include <gtest/gtest.h>
#include <pthread.h>

#include <cstdint>
#include <cstring>
#include <functional>
#include <string>

#include "sylvite/sylvite.h"
#include "tests/cases/binary_gemm/case.h"
#include "tests/cases/probe.h"
#include "tests/stress/array.h"

namespace sylvite {
namespace {

constexpr int64_t usual_limit = 64 << 10, convolution_limit = 128 << 10;

/// Runs `work` on a thread whose stack is marked, and finds the deepest byte that has changed.
int64_t stack_bytes_of(std::function<void()> work) {
  std::string stack(4 * convolution_limit, '#');
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstack(&attributes, stack.data(), stack.size());
  const auto start = [](void* function) -> void* {
    (*static_cast<std::function<void()>*>(function))();
    return nullptr;
  };
  pthread_t thread{};
  EXPECT_EQ(pthread_create(&thread, &attributes, start, &work), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
  return static_cast<int64_t>(stack.size() - std::strspn(stack.c_str(), "#"));
}

TEST(Stack, SufficesForRandomCalls) {
  for (int seed = 0; seed < 25 * stress::operator_count(); ++seed) {
    cases::Random random(seed);
    const stress::Operation operation = stress::draw_operation(seed, random, 200'000);
    stress::Arrays arrays(operation.operands, random);
    const bool convolves =
        operation.name.starts_with("binary_conv2d") || operation.name.starts_with("Network");
    for (const Isa isa : cases::usable_isas()) {
      stress::Arguments arguments = arrays.arguments(Context::cpu(1).with_max_isa(isa));
      EXPECT_LE(stack_bytes_of([&] { operation.call(arguments); }),
                convolves ? convolution_limit : usual_limit)
          << operation.name << ", seed " << seed;
    }
  }
}

TEST(Stack, SufficesForLargeProducts) {
  for (const cases::GemmSpec& spec :
       {cases::GemmSpec{.m = 64, .n = 140, .depth = 800}, {.m = 3, .n = 140, .depth = 960'000}}) {
    cases::BinaryGemmCase product(spec);
    for (const Isa isa : cases::usable_isas()) {
      EXPECT_LE(stack_bytes_of([&] { product.run(Context::cpu(1).with_max_isa(isa)); }),
                usual_limit);
    }
  }
}

}  // namespace
}  // namespace sylvite
