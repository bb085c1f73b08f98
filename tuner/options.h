#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "tuner/system.h"

namespace sylvite::tuner {

enum class Step : uint8_t { search, build, measure, baselines };

/// The usage text in options.cpp describes these.
struct Options {
  Step step = Step::search;
  Words kernels, shapes;
  std::string target;
  Path out, bundle, table;
  std::optional<double> seconds;
  std::optional<int> candidates;
  double patience = 10;
  int jobs = 1, threads = 1;
  bool is_cold = false;
};

/// Returns none if it only printed the usage.
std::optional<Options> parse_options(int argc, char** argv);

}  // namespace sylvite::tuner
