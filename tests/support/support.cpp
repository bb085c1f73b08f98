#include "tests/support/support.h"

#include <algorithm>
#include <cstdlib>
#include <set>

#include "kernel_table.h"

namespace sylvite::test {
namespace {

class EveryVariantRuns : public testing::Environment {
 public:
  EveryVariantRuns(bool (*wanted)(std::string_view), Memory routes)
      : wanted_(wanted), routes_(routes) {}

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
    // A route may be for one instruction set alone, but AVX2 has them all.
    if (routes_ == Memory::host && std::ranges::count(cases::usable_isas(), Isa::avx2) == 0) {
      return;
    }
    for (const std::string_view route :
         routes_ == Memory::host ? kernels::route_names : kernels::gpu_route_names) {
      EXPECT_TRUE(probe_.taken().contains(route)) << "no test took the route " << route;
    }
  }

 private:
  bool (*wanted_)(std::string_view);
  Memory routes_;
  cases::Probe probe_;
};

}  // namespace

void expect_to_run(bool (*wanted)(std::string_view variant), Memory routes) {
  testing::AddGlobalTestEnvironment(new EveryVariantRuns(wanted, routes));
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

testing::AssertionResult passes_on_every_route(cases::Case&& c, const Context& context) {
  using Routes = std::set<std::string_view>;
  std::set<Routes> tried = {{}};
  for (std::vector<Routes> pending = {{}}; !pending.empty();) {
    const Routes off = std::move(pending.back());
    pending.pop_back();
    cases::Probe probe;
    for (const std::string_view route : off) {
      probe.switch_off(route);
    }
    if (const std::string difference = c.check(context); !difference.empty()) {
      return testing::AssertionFailure()
             << difference << ", on the routes " << testing::PrintToString(probe.taken())
             << " without " << testing::PrintToString(off);
    }
    // Every subset would take too long: after the first round, all that ran go off together.
    Routes all_off = off;
    for (const std::string_view route : probe.taken()) {
      if (!route.ends_with("generic")) {
        all_off.insert(route);
        if (off.empty() && tried.insert({route}).second) {
          pending.push_back({route});
        }
      }
    }
    if (tried.insert(all_off).second) {
      pending.push_back(all_off);
    }
  }
  return testing::AssertionSuccess();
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
