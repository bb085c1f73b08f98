// Runs the suites, then fails if a variant that this CPU supports never ran.

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <string_view>

#include "tests/support/support.h"

namespace sylvite::test {
namespace {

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

int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  sylvite::test::expect_to_run([](std::string_view variant) {
    return std::ranges::any_of(sylvite::cases::usable_isas(), [&](sylvite::Isa isa) {
      return variant.substr(variant.rfind('/') + 1) == to_string(isa);
    });
  });
  std::cout << "Instruction set: " << to_string(sylvite::isa()) << '\n';
  return RUN_ALL_TESTS();
}
