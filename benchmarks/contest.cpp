#include "benchmarks/contest.h"

#include <benchmark/benchmark.h>

#include <iostream>
#include <map>
#include <regex>
#include <stdexcept>

#include "benchmarks/limits.h"
#include "benchmarks/routes.h"
#include "tests/cases/guarded_array.h"

namespace sylvite::benchmarks {
namespace {

std::vector<void (*)()>& registrations() {
  static std::vector<void (*)()> all;
  return all;
}

/// Keeps the operands of the current contest only, so that memory does not grow with the run.
const Work& prepared(const std::string& contest, const Rival& rival) {
  static std::string current;
  static std::map<std::string, Work> ready;
  if (contest != current) {
    current = contest;
    ready.clear();
  }
  Work& work = ready[rival.name];
  if (!work) {
    work = rival.prepare();
  }
  return work;
}

}  // namespace

Contests::Contests(void (*add)()) { registrations().push_back(add); }

void add_contests() {
  for (const auto add : registrations()) {
    add();
  }
}

Settings& settings() {
  static Settings all;
  return all;
}

Rival sylvite_in(const std::string& name, const Context& context, const MakeCase& make_case) {
  return {name, [context, make_case] {
            const std::shared_ptr<cases::Case> operands = make_case();
            const std::string difference = settings().checks ? operands->check(context) : "";
            if (!difference.empty()) {
              throw std::logic_error(difference);
            }
            return [operands, context] { operands->run(context); };
          }};
}

void contest(const std::string& suite, const std::string& shape, const MakeCase& make_case,
             const std::vector<Rival>& rivals) {
  static const std::regex selected(settings().contests);
  if (!std::regex_search(suite + "/" + shape, selected)) {
    return;
  }
  if (settings().hashes) {
    const cases::ContentHash hash;
    make_case()->run(Context::cpu(1));
    std::cout << hash.line(suite + "/" + shape);
    return;
  }
  if (settings().routes) {
    print_route_gains(suite + "/" + shape, *make_case(), std::cout);
    return;
  }
  std::vector<Rival> contestants = {sylvite_in("sylvite", Context::cpu(1), make_case)};
  contestants.insert(contestants.end(), rivals.begin(), rivals.end());
  const std::string prefix = suite + "/" + shape + "/";
  for (int turn = 0; turn < settings().turns; ++turn) {
    for (const Rival& rival : contestants) {
      const auto time = [prefix, rival](benchmark::State& state) {
        const Work& work = prepared(prefix, rival);
        work();  // Brings its operands back into the caches.
        for ([[maybe_unused]] auto iteration : state) {
          work();
        }
      };
      benchmark::RegisterBenchmark((prefix + rival.name).c_str(), time)
          ->UseRealTime()
          ->MinTime(settings().seconds_per_turn);
    }
  }
}

Rival two_threads(const MakeCase& make_case) {
  return sylvite_in("two_threads", Context::cpu(2), make_case);
}

void tiny_call(const std::string& shape, const MakeCase& make_case) {
  contest("tiny_call", shape, make_case, {copy_limit(size_t{16} * 1024, "memcpy_16k")});
}

}  // namespace sylvite::benchmarks
