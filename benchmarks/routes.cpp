#include "benchmarks/routes.h"

#include <algorithm>
#include <chrono>
#include <limits>
#include <set>
#include <string_view>

#include "benchmarks/contest.h"
#include "tests/cases/probe.h"

namespace sylvite::benchmarks {
namespace {

/// Switches one route off. Unlike cases::Probe it records nothing, which a tiny call would notice.
class Without : public runtime::DispatchProbe {
 public:
  explicit Without(std::string_view route) : route_(route) { runtime::dispatch_probe = this; }
  Without(const Without&) = delete;
  Without& operator=(const Without&) = delete;
  ~Without() override { runtime::dispatch_probe = nullptr; }

  runtime::ShapeClass choose(runtime::ShapeClass wanted) override { return wanted; }
  void running(std::string_view /*variant*/) override {}
  bool allows(std::string_view route) override { return route != route_; }
  void taking(std::string_view /*route*/) override {}

 private:
  std::string_view route_;
};

double seconds_without(std::string_view route, cases::Case& operands, const Context& context) {
  const Without probe(route);
  for (int calls = 1;; calls *= 2) {
    const auto start = std::chrono::steady_clock::now();
    for (int call = 0; call < calls; ++call) {
      operands.run(context);
    }
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    if (elapsed.count() >= settings().seconds_per_turn) {
      return elapsed.count() / calls;
    }
  }
}

std::set<std::string_view> routes_of(cases::Case& operands, const Context& context) {
  const cases::Probe probe;
  operands.run(context);
  return probe.taken();
}

}  // namespace

void print_route_gains(const std::string& shape, cases::Case& operands, std::ostream& out) {
  // A generic route can be a hundred times slower, and then one turn tells enough.
  constexpr double beyond_doubt = 5;
  const Context context = Context::cpu(1);
  for (const std::string_view route : routes_of(operands, context)) {
    if (route.ends_with("generic")) {
      continue;
    }
    double with = std::numeric_limits<double>::infinity(), without = with;
    for (int turn = 0; turn < settings().turns; ++turn) {
      with = std::min(with, seconds_without("", operands, context));
      without = std::min(without, seconds_without(route, operands, context));
      if (without > beyond_doubt * with && without > 10 * settings().seconds_per_turn) {
        break;
      }
    }
    out << "route " << route << ' ' << with << ' ' << without << ' ' << shape << '\n';
  }
}

}  // namespace sylvite::benchmarks
