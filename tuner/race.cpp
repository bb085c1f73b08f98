#include "tuner/race.h"

#include <algorithm>
#include <cmath>
#include <random>

namespace sylvite::tuner {
namespace {

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return std::sqrt(values[(values.size() - 1) / 2] * values[values.size() / 2]);
}

/// No noise explains a candidate that is this many times slower than another.
constexpr double hopeless = 1.5;

/// Times `entrants` against `pacer`, whose time sets the scale, so that all heats can be compared.
void run_heat(std::vector<Candidate*> entrants, Candidate& pacer, Trial& trial,
              const Courses& courses, const Budget& budget) {
  std::erase(entrants, &pacer);
  std::vector<Candidate*> field = entrants;
  Race race(trial, courses);
  for (const int laps : {2, 4, 7, 11}) {
    field.push_back(&pacer);
    do {
      race.run_lap(field);
    } while (race.laps() < laps && !budget.is_over());
    if (std::erase(field, &pacer) == 0) {
      return;
    }
    if (pacer.seconds == 0) {
      pacer.seconds = race.seconds(pacer, courses);
    }
    double best = pacer.seconds;
    for (Candidate* runner : field) {
      runner->seconds = pacer.seconds / race.speedup(*runner, pacer, courses);
      best = std::min(best, runner->seconds);
    }
    // Those that left had fewer laps, and must not lead by luck.
    for (Candidate* entrant : entrants) {
      if (std::ranges::count(field, entrant) == 0) {
        entrant->seconds = std::max(entrant->seconds, best * 1.001);
      }
    }
    std::ranges::sort(field, {}, &Candidate::seconds);
    field.resize((field.size() + 1) / 2);
    std::erase_if(field,
                  [&](const Candidate* runner) { return runner->seconds > hopeless * best; });
    if (field.empty() || budget.is_over()) {
      return;
    }
  }
}

}  // namespace

Courses courses_of(const Words& shapes, int threads) {
  Courses courses;
  for (const std::string& shape : shapes) {
    courses.push_back({shape, threads});
  }
  return courses;
}

double geometric_mean(const std::vector<double>& values) {
  double sum = 0;
  for (const double value : values) {
    sum += std::log(value);
  }
  return std::exp(sum / static_cast<double>(values.size()));
}

void Race::run_lap(std::vector<Candidate*>& runners) {
  std::mt19937 random(laps_++);
  for (const Course& course : courses_) {
    std::vector<Candidate*> order = runners;
    std::ranges::shuffle(order, random);
    for (Candidate* runner : order) {
      if (const auto seconds = trial_.time(*runner, course.shape, course.threads)) {
        times_[{runner, course}].push_back(*seconds);
      } else {
        std::erase(runners, runner);
      }
    }
  }
}

double Race::seconds(const Candidate& runner, const Courses& courses) const {
  std::vector<double> medians;
  for (const Course& course : courses) {
    medians.push_back(median(times_.at({&runner, course})));
  }
  return geometric_mean(medians);
}

std::vector<double> Race::ratios(const Candidate& runner, const Candidate& rival,
                                 const Course& course) const {
  std::vector<double> ratios;  // For the laps that both ran.
  std::ranges::transform(times_.at({&rival, course}), times_.at({&runner, course}),
                         std::back_inserter(ratios), std::divides());
  return ratios;
}

double Race::speedup(const Candidate& runner, const Candidate& rival,
                     const Courses& courses) const {
  std::vector<double> medians;
  for (const Course& course : courses) {
    medians.push_back(median(ratios(runner, rival, course)));
  }
  return geometric_mean(medians);
}

double Race::share_won(const Candidate& runner, const Candidate& rival) const {
  std::vector<double> products(laps_, 1);
  for (const Course& course : courses_) {
    std::ranges::transform(products, ratios(runner, rival, course), products.begin(),
                           std::multiplies());
  }
  return static_cast<double>(std::ranges::count_if(products, [](double p) { return p > 1; })) /
         laps_;
}

void run_heats(Search& search, Trial& trial, const Path& folder, const Budget& budget) {
  constexpr size_t heat_size = 16, returning_leaders = 3;
  const Courses courses = courses_of(trial.search_shapes(), search.threads);
  Candidate& incumbent = *search.find(search.incumbent);
  while (trial.check_edges(incumbent) && !budget.is_over()) {
    std::vector<Candidate*> field = search.leaders(returning_leaders);
    const size_t returning = field.size();
    for (Candidate& candidate : search.candidates) {
      if (candidate.is_running() && candidate.seconds == 0 && field.size() < heat_size &&
          !budget.is_over() && trial.check_edges(candidate)) {
        field.push_back(&candidate);
      }
    }
    if (field.size() == returning) {
      return;
    }
    // A pacer that changes lets errors add up, but a slow one wastes the time.
    const bool is_far_behind = returning > 0 && incumbent.seconds > hopeless * field[0]->seconds;
    const bool is_untimed = returning > 0 && incumbent.seconds == 0;
    run_heat(field, is_far_behind || is_untimed ? *field[0] : incumbent, trial, courses, budget);
    search.save(folder);
  }
}

}  // namespace sylvite::tuner
