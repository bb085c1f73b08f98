// What every GoogleTest suite here uses.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "shape_classes.h"
#include "sylvite/sylvite.h"
#include "tests/cases/case.h"
#include "tests/cases/probe.h"

namespace sylvite::test {

/// An instruction set, and a shape class to force on every kernel that has it.
struct Path {
  Isa isa;
  std::optional<runtime::ShapeClass> shape_class;
};

void PrintTo(const Path& path, std::ostream* out);  // NOLINT(readability-identifier-naming)

/// Every usable instruction set with each of the classes, or with the wrapper's choice if none.
std::vector<Path> paths(std::initializer_list<runtime::ShapeClass> classes = {});

/// A suite that runs once for each path:
///   INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(paths()),
///   testing::PrintToStringParamName());
class OnEveryPath : public testing::TestWithParam<Path> {
 protected:
  [[nodiscard]] static Context context(int threads = 1) {
    return Context::cpu(threads).with_max_isa(GetParam().isa);
  }

  static testing::AssertionResult passes(cases::Case&& c, int threads = 1);

 private:
  cases::Probe probe_{GetParam().shape_class};
};

/// Checks a case on the routes that its plan prefers. Then it switches off each of those in turn,
/// and so on, until only generic routes are left.
testing::AssertionResult passes_on_every_route(cases::Case&& c, const Context& context);

/// Whether `call` throws an Error with this code, and with all the phrases in its message.
testing::AssertionResult refuses(const std::function<void()>& call, ErrorCode code,
                                 std::initializer_list<std::string_view> phrases);

/// Makes a run of all the tests fail unless they run every variant that is `wanted`, and take every
/// route of the CPU's or the GPU's plans.
void expect_to_run(bool (*wanted)(std::string_view variant), Memory routes = Memory::host);

/// A file under SYLVITE_TEST_DATA, which holds data that is not part of the repository.
std::filesystem::path outside_data(const std::string& name);

}  // namespace sylvite::test

/// Skips the test if the file is missing, except in CI, where that is a failure.
#define SYLVITE_REQUIRE_FILE(path)                                                \
  do {                                                                            \
    if (!std::filesystem::exists(path)) {                                         \
      ASSERT_EQ(std::getenv("CI"), nullptr) << (path) << " is missing";           \
      GTEST_SKIP() << (path) << " is missing; set SYLVITE_TEST_DATA to its root"; \
    }                                                                             \
  } while (false)
