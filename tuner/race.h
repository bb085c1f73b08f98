// Timing candidates against each other.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tuner/search.h"
#include "tuner/trial_client.h"

namespace sylvite::tuner {

struct Course {
  std::string shape;
  int threads = 1;

  friend auto operator<=>(const Course&, const Course&) = default;
};
using Courses = std::vector<Course>;

Courses courses_of(const Words& shapes, int threads);
double geometric_mean(const std::vector<double>& values);

/// A lap times every runner on every course, in turn, so that noise and drift strike them alike.
/// Only times from one lap are compared.
class Race {
 public:
  Race(Trial& trial, Courses courses) : trial_(trial), courses_(std::move(courses)) {}

  /// Removes those that fail. Runners may leave a race, but not join it.
  void run_lap(std::vector<Candidate*>& runners);
  [[nodiscard]] int laps() const { return laps_; }

  /// The geometric mean of each course's median.
  [[nodiscard]] double seconds(const Candidate& runner, const Courses& courses) const;
  /// How many times faster than `rival` it is, averaged in the same way.
  [[nodiscard]] double speedup(const Candidate& runner, const Candidate& rival,
                               const Courses& courses) const;
  /// The share of the laps in which it was the faster over all the courses.
  [[nodiscard]] double share_won(const Candidate& runner, const Candidate& rival) const;

 private:
  [[nodiscard]] std::vector<double> ratios(const Candidate& runner, const Candidate& rival,
                                           const Course& course) const;

  Trial& trial_;
  Courses courses_;
  std::map<std::pair<const Candidate*, Course>, std::vector<double>> times_;
  int laps_ = 0;
};

/// Checks the candidates that have no time yet, and races them with the leaders, halving the field
/// after each round. Those that the budget does not reach wait for the next call.
void run_heats(Search& search, Trial& trial, const Path& folder, const Budget& budget);

}  // namespace sylvite::tuner
