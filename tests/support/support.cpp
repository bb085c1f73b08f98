#include "tests/support/support.h"

#include <cstdlib>

namespace sylvite::test {
namespace {

class EveryVariantRuns : public testing::Environment {
 public:
  explicit EveryVariantRuns(bool (*wanted)(std::string_view)) : wanted_(wanted) {}

  void TearDown() override {
    // A run that only leaves some tests out must still be complete. A shard cannot be.
    const std::string filter = GTEST_FLAG_GET(filter);
    if ((filter != "*" && !filter.starts_with('-')) ||
        std::getenv("GTEST_TOTAL_SHARDS") != nullptr) {
      return;
    }
    for (const std::string_view variant : kernels::variant_names) {
      EXPECT_TRUE(!wanted_(variant) || probe_.ran().contains(variant)) << "no test ran " << variant;
    }
  }

 private:
  bool (*wanted_)(std::string_view);
  cases::Probe probe_;
};

}  // namespace

void expect_to_run(bool (*wanted)(std::string_view variant)) {
  testing::AddGlobalTestEnvironment(new EveryVariantRuns(wanted));
}

void PrintTo(const Path& path, std::ostream* out) {
  *out << to_string(path.isa);
  if (path.shape_class.has_value()) {
    *out << "_" << kernels::shape_class_names[static_cast<size_t>(*path.shape_class)];
  }
}

std::vector<Path> paths(std::initializer_list<runtime::ShapeClass> classes) {
  std::vector<Path> all;
  for (const Isa isa : cases::usable_isas()) {
    if (classes.size() == 0) {
      all.push_back({isa, std::nullopt});
    }
    for (const runtime::ShapeClass shape_class : classes) {
      all.push_back({isa, shape_class});
    }
  }
  return all;
}

testing::AssertionResult OnEveryPath::passes(cases::Case&& c, int threads) {
  const std::string difference = c.check(context(threads));
  return difference.empty() ? testing::AssertionSuccess()
                            : testing::AssertionFailure() << difference;
}

testing::AssertionResult refuses(const std::function<void()>& call, ErrorCode code,
                                 std::initializer_list<std::string_view> phrases) {
  try {
    call();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    if (error.code() != code) {
      return testing::AssertionFailure()
             << "code " << static_cast<int>(error.code()) << ": " << message;
    }
    for (const std::string_view phrase : phrases) {
      if (message.find(phrase) == std::string_view::npos) {
        return testing::AssertionFailure() << "no \"" << phrase << "\" in: " << message;
      }
    }
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

std::filesystem::path outside_data(const std::string& name) {
  const char* root = std::getenv("SYLVITE_TEST_DATA");
  return std::filesystem::path(root != nullptr ? root : SYLVITE_DEFAULT_TEST_DATA) / name;
}

}  // namespace sylvite::test
