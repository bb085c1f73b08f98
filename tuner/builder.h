// The build step: compiles candidates with the generator program and arguments of the real build.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "tuner/search.h"

namespace sylvite::tuner {

class Builder {
 public:
  /// Brings the search up to date with the generator and the tuning file `search.out`.
  Builder(const Table& table, Search& search, Path folder);

  /// Compiles the candidates that every report needs.
  void build_rivals();

  /// Tries up to `count` new candidates while time and room are left, and returns how many.
  int build(int count, int jobs, const Budget& budget, uintmax_t room = UINTMAX_MAX);
  [[nodiscard]] bool is_exhausted() const { return is_exhausted_; }

  /// Compiles the algorithm as an autoscheduler schedules it for a call with these arguments.
  [[nodiscard]] Candidate autoschedule(const std::string& autoscheduler,
                                       const Words& estimates) const;

 private:
  static constexpr double compile_seconds = 60;

  /// Puts a request to the generator program. The first word of the answer is its kind.
  Words ask(const std::string& request);
  /// Why the schedule refuses these settings; empty if it takes them.
  std::string refusal(const Settings& settings, bool even_if_hopeless);
  void read_parameters();
  void read_incumbent();
  [[nodiscard]] Settings complete(const Settings& changes) const;
  [[nodiscard]] std::vector<Settings> hints() const;

  /// `extra` are more arguments of the generator. Each job has a work folder of its own.
  [[nodiscard]] Candidate compile(const Settings& settings, const Words& extra = {}, int job = 0,
                                  double seconds = compile_seconds) const;
  void check_spills(const Path& work) const;
  void enter(Candidate candidate);

  const Table& table_;
  Search& search_;
  Path folder_;
  std::map<std::string, TuningLine> lines_;  ///< Of the tuning file.
  std::optional<Child> generator_;
  bool is_exhausted_ = false;
};

}  // namespace sylvite::tuner
