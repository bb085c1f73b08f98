// What the tuner knows: the build's kernels.json, and the state of each search.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "tuner/system.h"
#include "tuner/tuning_file.h"

namespace sylvite::tuner {

/// One kernel for one shape class and target; or, with the class `thresholds`, an operator's plan.
struct Variant {
  std::string family, kernel, shape_class, target;
  std::string program;  ///< The generator program.
  /// What the build gives it, less `tuned`. For a plan, each kernel/class of the operator.
  Words arguments;
  Words tuned;
  Words thresholds;  ///< Of a plan: the name, default, least and most of each.

  [[nodiscard]] bool is_plan() const { return !thresholds.empty(); }
  [[nodiscard]] std::string name() const { return kernel + "/" + shape_class + "/" + target; }
  [[nodiscard]] bool is_on_gpu() const { return target == "cuda"; }
};

/// The content of kernels.json.
struct Table {
  std::string objcopy, linker, ptxas;
  std::string renames;       ///< The list of the runtime's symbols, for objcopy.
  std::string programs;      ///< The folder of sylvite_tuner and sylvite_trial.
  std::string tuned_folder;  ///< schedules/tuned.
  Words reader;              ///< CMake, and its script that reads a tuning file.
  std::vector<Variant> variants;
};

Table read_table(const Path& file);

struct Parameter {
  std::string name, default_value;
  Words choices;
};

struct Candidate {
  Settings settings;    ///< Of every parameter.
  std::string object;   ///< Its shared object, or its thresholds, in the tuner's folder.
  std::string code;     ///< A digest of that.
  std::string failure;  ///< Why it was dropped, if it was.
  /// Whether it was built only for the report, and so takes no part in the search.
  bool is_bystander = false;
  bool is_checked = false;
  /// The geometric mean over the search shapes, corrected for the machine's drift. 0 until timed.
  double seconds = 0;

  [[nodiscard]] bool is_running() const { return failure.empty() && !is_bystander; }
};

/// The search for one variant and one set of shapes. Every step saves it, so any can be the last.
struct Search {
  Variant variant;
  Words shapes;  ///< The user's; if empty, the suite's.
  int threads = 1;
  bool is_cold = false;

  std::string recipe;   ///< A digest of the generator program and its arguments.
  std::string machine;  ///< A digest of the device and the program that measured.
  std::string halide_version;
  std::vector<Parameter> parameters;
  Settings incumbent, built_in;
  std::string out;  ///< The tuning file, absolute or relative to the tuner's folder.
  TuningLine line;  ///< Its line for this variant.
  std::deque<Candidate> candidates;
  std::deque<Candidate> baselines;  ///< Their settings name an autoscheduler and a shape.
  double seconds_spent = 0;

  [[nodiscard]] Settings defaults() const;
  /// The settings that differ from the defaults.
  [[nodiscard]] Settings changes(const Settings& settings) const;
  [[nodiscard]] std::string label(const Settings& settings) const;

  /// Null if there is none.
  Candidate* find(const Settings& settings);
  /// Up to `count` of the timed candidates, the fastest first.
  std::vector<Candidate*> leaders(size_t count);
  /// Records the failure, and says so.
  void drop(Candidate& candidate, const std::string& failure) const;

  /// Loads the earlier state for this variant and these shapes, threads and start, if there is one.
  void resume(const Path& folder);
  void save(const Path& folder) const;
};

std::vector<Search> load_searches(const Path& folder);

}  // namespace sylvite::tuner
