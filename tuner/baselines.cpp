#include "tuner/baselines.h"

#include <algorithm>

#include "tuner/race.h"
#include "tuner/report.h"

namespace sylvite::tuner {
namespace {

constexpr int fewest_laps = 3, most_laps = 15;

/// The cached baseline, or else a new one.
Candidate& baseline(const std::string& autoscheduler, const std::string& shape, Search& search,
                    Trial& trial, const Builder& builder) {
  const Settings name = {{"autoscheduler", autoscheduler}, {"shape", shape}};
  const auto known = std::ranges::find(search.baselines, name, &Candidate::settings);
  if (known != search.baselines.end()) {
    return *known;
  }
  Candidate& made = search.baselines.emplace_back(builder.autoschedule(
      autoscheduler, trial.kernel_arguments(*search.find(search.incumbent), shape)));
  made.settings = name;
  if (!made.failure.empty()) {
    search.drop(made, made.failure);
  }
  // Only on its own shape: an autoscheduler's code need not take small ones.
  trial.check(made, {shape});
  return made;
}

}  // namespace

std::vector<double> race_baselines(Search& search, Trial& trial, const Builder& builder,
                                   const Path& folder) {
  const Words autoschedulers = {"Adams2019", "Mullapudi2016"};
  Candidate& ours = *search.find(search.incumbent);
  std::vector<Words> rows = {
      {"microseconds", "sylvite", autoschedulers[0], autoschedulers[1], "speed-up"}};
  std::vector<double> speedups;
  for (const Course& course : courses_of(trial.search_shapes(), search.threads)) {
    std::vector<Candidate*> columns = {&ours};
    for (const std::string& autoscheduler : autoschedulers) {
      columns.push_back(&baseline(autoscheduler, course.shape, search, trial, builder));
      search.save(folder);
    }
    std::vector<Candidate*> runners = columns;
    Race race(trial, {course});
    const Budget enough(1);
    while (race.laps() < (enough.is_over() ? fewest_laps : most_laps)) {
      race.run_lap(runners);
    }
    if (!ours.failure.empty()) {
      throw std::runtime_error("the current parameters fail: " + ours.failure);
    }

    Words& row = rows.emplace_back(Words{course.shape});
    std::vector<double> leads;
    for (const Candidate* runner : columns) {
      row.push_back(runner->failure.empty() ? format_time(race.seconds(*runner, {course})) : "-");
      if (runner->failure.empty() && runner != &ours) {
        leads.push_back(race.speedup(ours, *runner, {course}));
      }
    }
    if (!leads.empty()) {
      speedups.push_back(std::ranges::min(leads));
      row.push_back(format_ratio(speedups.back()));
    }
  }
  print_table(rows);
  return speedups;
}

}  // namespace sylvite::tuner
