// Prints timings for benchmarks/cpp.py. Beside Google Benchmark's arguments it takes
//   --contests=PATTERN --turns=N --seconds_per_turn=S --hashes --routes    see Settings
//   --sweep     times the shapes on the standard input in place of the usual contests
//   --memory    prints the working memory of each such shape
// With SYLVITE_SKIP_REFERENCE in the environment, it does not check sylvite's results.
#include <benchmark/benchmark.h>

#include <cstdlib>
#include <iostream>
#include <span>
#include <stdexcept>
#include <string>

#include "benchmarks/contest.h"
#include "benchmarks/sweep.h"

int main(int argc, char** argv) try {
  using namespace sylvite::benchmarks;
  benchmark::Initialize(&argc, argv);
  settings().checks = std::getenv("SYLVITE_SKIP_REFERENCE") == nullptr;
  bool sweep = false;
  for (const std::string argument : std::span(argv, argc).subspan(1)) {
    const std::string value = argument.substr(argument.find('=') + 1);
    if (argument == "--memory") {
      print_working_memory(std::cin, std::cout);
      return 0;
    }
    if (argument == "--sweep") {
      sweep = true;
    } else if (argument == "--hashes") {
      settings().hashes = true;
    } else if (argument == "--routes") {
      settings().routes = true;
    } else if (argument.starts_with("--contests=")) {
      settings().contests = value;
    } else if (argument.starts_with("--turns=")) {
      settings().turns = std::stoi(value);
    } else if (argument.starts_with("--seconds_per_turn=")) {
      settings().seconds_per_turn = std::stod(value);
    } else {
      throw std::invalid_argument("unknown argument: " + argument);
    }
  }
  sweep ? add_sweep(std::cin) : add_contests();
  if (!settings().hashes && !settings().routes) {
    benchmark::RunSpecifiedBenchmarks();
  }
  benchmark::Shutdown();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
