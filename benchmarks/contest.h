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

/// Registers suite/shape/sylvite, which runs the case on one thread, and suite/shape/<rival>.
void contest(const std::string& suite, const std::string& shape, const MakeCase& make_case,
             const std::vector<Rival>& rivals);

/// The same case in another context. Its result is checked before it is timed.
Rival sylvite_in(const std::string& name, const Context& context, const MakeCase& make_case);

/// A file's contests: `const Contests registration([] { contest(...); });`
struct Contests {
  explicit Contests(void (*add)());
};

}  // namespace sylvite::benchmarks
