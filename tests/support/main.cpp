// Runs the suites, then fails if a variant that this CPU supports never ran.

#include <cstdlib>
#include <cstring>
#include <iostream>
#include <string>

#include "tests/support/support.h"

namespace sylvite::test {
namespace {

class EveryVariantRuns : public testing::Environment {
 public:
  void TearDown() override {
    // A run that only leaves some tests out must still be complete.
    const std::string filter = GTEST_FLAG_GET(filter);
    if (filter != "*" && !filter.starts_with('-')) {
      return;
    }
    for (const Isa isa : cases::usable_isas()) {
      for (const std::string_view variant : kernels::variant_names) {
        if (variant.substr(variant.rfind('/') + 1) == to_string(isa)) {
          EXPECT_TRUE(probe_.ran().contains(variant)) << "no test ran " << variant;
        }
      }
    }
  }

 private:
  cases::Probe probe_;
};

// An emulator's run names the set that its CPU model must get, so that it cannot pass on less.
TEST(Dispatch, ChoosesTheExpectedInstructionSet) {
  const char* expected = std::getenv("SYLVITE_EXPECTED_ISA");
  if (expected == nullptr) {
    GTEST_SKIP() << "SYLVITE_EXPECTED_ISA is not set";
  }
  EXPECT_EQ(to_string(isa()), expected);
}

}  // namespace
}  // namespace sylvite::test

#ifdef __SANITIZE_THREAD__
// Halide's LLVM calls these, which GCC 12's TSan lacks. It intercepts the plain functions.
extern "C" [[gnu::weak]] void* __tsan_memcpy(void* to, const void* from, size_t bytes) {
  return std::memcpy(to, from, bytes);
}
extern "C" [[gnu::weak]] void* __tsan_memset(void* to, int value, size_t bytes) {
  return std::memset(to, value, bytes);
}
#endif

int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  testing::AddGlobalTestEnvironment(new sylvite::test::EveryVariantRuns);
  std::cout << "Instruction set: " << to_string(sylvite::isa()) << '\n';
  return RUN_ALL_TESTS();
}
