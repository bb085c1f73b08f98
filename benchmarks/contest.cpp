#include "benchmarks/contest.h"

#include <benchmark/benchmark.h>

#include <iostream>
#include <map>
#include <regex>
#include <span>
#include <stdexcept>

namespace sylvite::benchmarks {
namespace {

/// Google Benchmark's own filter could keep a rival and drop the contestant that it is compared
/// with.
std::regex selected("");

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

/// Each contestant is timed this many times, in turn with the others; the report takes its best.
constexpr int rounds = 5;

}  // namespace

Contests::Contests(void (*add)()) { registrations().push_back(add); }

Rival sylvite_in(const std::string& name, const Context& context, const MakeCase& make_case) {
  return {name, [context, make_case] {
            const std::shared_ptr<cases::Case> operands = make_case();
            if (const std::string difference = operands->check(context); !difference.empty()) {
              throw std::logic_error(difference);
            }
            return [operands, context] { operands->run(context); };
          }};
}

void contest(const std::string& suite, const std::string& shape, const MakeCase& make_case,
             const std::vector<Rival>& rivals) {
  if (!std::regex_search(suite + "/" + shape, selected)) {
    return;
  }
  std::vector<Rival> contestants = {sylvite_in("sylvite", Context::cpu(1), make_case)};
  contestants.insert(contestants.end(), rivals.begin(), rivals.end());
  const std::string prefix = suite + "/" + shape + "/";
  for (int round = 0; round < rounds; ++round) {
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
          ->MinTime(0.02);
    }
  }
}

}  // namespace sylvite::benchmarks

int main(int argc, char** argv) try {
  benchmark::Initialize(&argc, argv);
  constexpr std::string_view contests_option = "--contests=";
  for (const std::string_view argument : std::span(argv, argc).subspan(1)) {
    if (argument == "--print_isa") {
      std::cout << to_string(sylvite::isa()) << '\n';
      return 0;
    }
    if (!argument.starts_with(contests_option)) {
      throw std::invalid_argument("unknown argument: " + std::string(argument));
    }
    sylvite::benchmarks::selected = std::string(argument.substr(contests_option.size()));
  }
  for (const auto add : sylvite::benchmarks::registrations()) {
    add();
  }
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
