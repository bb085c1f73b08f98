// A contest times sylvite beside its peers and the machine's limit, all doing the same work.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "sylvite/context.h"
#include "tests/cases/case.h"

namespace sylvite::benchmarks {

/// One call, to be timed.
using Work = std::function<void()>;

struct Rival {
  std::string name;
  /// Sets up and checks its operands. It runs only if the benchmark is selected.
  std::function<Work()> prepare;
};

using MakeCase = std::function<std::shared_ptr<cases::Case>()>;

template <class SomeCase, class Spec>
MakeCase case_of(const Spec& spec) {
  return [spec] { return std::make_shared<SomeCase>(spec); };
}

/// Registers suite/shape/sylvite, which runs the case on one thread, and suite/shape/<rival>.
void contest(const std::string& suite, const std::string& shape, const MakeCase& make_case,
             const std::vector<Rival>& rivals);

/// The same case in another context. Its result is checked before it is timed.
Rival sylvite_in(const std::string& name, const Context& context, const MakeCase& make_case);

/// sylvite's gain from a second thread.
Rival two_threads(const MakeCase& make_case);

/// Registers tiny_call/shape, beside the most that such a call may cost.
void tiny_call(const std::string& shape, const MakeCase& make_case);

/// A file's contests: `const Contests registration([] { contest(...); });`
struct Contests {
  explicit Contests(void (*add)());
};

/// What the program's arguments choose.
struct Settings {
  /// A pattern to find in suite/shape. Google Benchmark's own filter could keep a rival and drop
  /// the contestant that it is compared with.
  std::string contests;
  /// Each contestant is timed this many times, in turn with the others; the report takes its best.
  int turns = 5;
  double seconds_per_turn = 0.02;
  /// Whether results are compared with the reference before they are timed.
  bool checks = true;
  /// In place of timing a contest, prints a hash of its arrays after one call of sylvite.
  bool hashes = false;
  /// In place of timing a contest, prints what each route that it takes gains.
  bool routes = false;
};

Settings& settings();

/// Registers the contests of every file.
void add_contests();

}  // namespace sylvite::benchmarks
