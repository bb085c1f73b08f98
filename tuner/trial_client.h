// The tuner's side of sylvite_trial, the child process in which candidates run.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "tuner/search.h"

namespace sylvite::tuner {

/// The best target that this machine and this build have.
std::string native_target(const Path& folder);

/// A candidate that crashes, hangs or is wrong is dropped from the search, and the child restarted.
class Trial {
 public:
  /// `patience` is the time limit, in seconds, for a run of a candidate on a small shape.
  Trial(Search& search, Path folder, double patience);

  [[nodiscard]] const std::string& device() const { return device_; }
  /// Each list has only shapes that reach the variant. The first may be empty.
  [[nodiscard]] const Words& search_shapes() const { return search_shapes_; }
  [[nodiscard]] const Words& held_out_shapes();

  /// Compares with the reference on the edge shapes, unless that has been done.
  bool check_edges(Candidate& candidate);
  bool check(Candidate& candidate, const Words& shapes);

  /// The seconds of one call.
  std::optional<double> time(Candidate& candidate, const std::string& shape, int threads);
  /// The least seconds in which the machine could do the work, if that is known.
  std::optional<double> limit(const std::string& shape);
  /// The arguments of the largest run of the kernel in one call, as name=sizes.
  Words kernel_arguments(const Candidate& candidate, const std::string& shape);

 private:
  /// Returns the words after "ok". Throws ChildFailure for a fault of a candidate.
  Words ask(const Words& request, double seconds);
  /// For requests that involve no candidate, so that any failure is an error.
  Words ask_plainly(const Words& request);
  std::optional<Words> run(Candidate& candidate, const std::string& command,
                           const std::string& shape, const std::string& argument);

  Search& search_;
  Path folder_;
  double patience_;
  std::optional<Child> child_;
  /// How long the child took to set up each shape that it holds.
  std::map<std::string, double> prepared_;
  std::string device_;
  Words search_shapes_, held_out_shapes_, edge_shapes_;
};

}  // namespace sylvite::tuner
