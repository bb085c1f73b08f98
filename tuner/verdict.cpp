#include "tuner/verdict.h"

#include <algorithm>
#include <array>
#include <ctime>
#include <iomanip>
#include <iostream>
#include <sstream>

#include "runtime/thread_limits.h"
#include "tuner/race.h"
#include "tuner/report.h"

namespace sylvite::tuner {
namespace {

constexpr double least_gain = 1.03;
/// No shape may pay more than this for the gain of the others, unless that is overwhelming.
constexpr double worst_speedup = 0.9, overwhelming_gain = 1.5;
/// With these, chance alone wins from one final in 16 to one in 57.
constexpr double least_share_won = 0.8;
constexpr int fewest_laps = 7, most_laps = 15;
/// The race ends after these unless a challenger is ahead.
constexpr int laps_for_report = 4;

std::string today() {
  const std::time_t now = std::time(nullptr);
  std::array<char, 16> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%F", std::gmtime(&now))};
}

class Final {
 public:
  Final(Search& search, Trial& trial)
      : search_(search),
        trial_(trial),
        incumbent_(*search.find(search.incumbent)),
        searched_(courses_of(trial.search_shapes(), search.threads)),
        held_out_(held_out_courses()),
        race_(trial, all_courses()) {}

  /// Returns the winner, or else the fastest challenger, or else the incumbent.
  Candidate& run(const Budget& budget) {
    std::vector<Candidate*> challengers = search_.leaders(3);
    challengers.erase(std::ranges::find(challengers, &incumbent_), challengers.end());
    std::vector<Candidate*> runners = challengers;
    for (const Settings& settings : {search_.incumbent, search_.built_in, search_.defaults()}) {
      Candidate* rival = search_.find(settings);
      if (std::ranges::count(runners, rival) == 0 && trial_.check_edges(*rival)) {
        runners.push_back(rival);
      }
    }
    const auto is_undecided = [&] {
      const bool is_open = std::ranges::any_of(challengers, [&](const Candidate* runner) {
        return runner->failure.empty() && incumbent_.failure.empty() &&
               gain(*runner, searched_) > 1;
      });
      return is_open && race_.laps() < (budget.is_over() ? fewest_laps : most_laps);
    };
    while (race_.laps() < laps_for_report || is_undecided()) {
      race_.run_lap(runners);
      // The defaults are only reported, and may be very slow.
      std::erase_if(runners, [&](const Candidate* runner) {
        return race_.laps() >= 2 && incumbent_.failure.empty() &&
               std::ranges::count(challengers, runner) == 0 && gain(*runner, searched_) < 0.5;
      });
    }
    if (!incumbent_.failure.empty()) {
      throw std::runtime_error("the current parameters fail: " + incumbent_.failure);
    }

    std::erase_if(challengers, [](const Candidate* runner) { return !runner->failure.empty(); });
    for (Candidate* challenger : challengers) {  // This race is the longest that they have run.
      challenger->seconds = incumbent_.seconds / gain(*challenger, searched_);
    }
    std::ranges::sort(challengers, std::greater(),
                      [&](const Candidate* runner) { return gain(*runner, searched_); });
    for (Candidate* challenger : challengers) {
      if (objection(*challenger).empty() && trial_.check(*challenger, trial_.search_shapes()) &&
          trial_.check(*challenger, trial_.held_out_shapes())) {
        return *challenger;
      }
    }
    return challengers.empty() || !challengers[0]->failure.empty() ? incumbent_ : *challengers[0];
  }

  /// Why it may not replace the incumbent; empty if it may.
  [[nodiscard]] std::string objection(const Candidate& challenger) const {
    if (&challenger == &incumbent_) {
      return "nothing was faster";
    }
    if (gain(challenger, searched_) < least_gain) {
      return "the best gains less than 3%";
    }
    if (gain(challenger, held_out_) < least_gain) {
      return "the best gains less than 3% on the held-out shapes";
    }
    for (const Course& course : all_courses()) {
      if (gain(challenger, {course}) < worst_speedup &&
          gain(challenger, held_out_) < overwhelming_gain) {
        return "the best loses more than 10% on " + course.shape;
      }
    }
    return race_.share_won(challenger, incumbent_) < least_share_won
               ? "the gain of the best is within the noise"
               : "";
  }

  [[nodiscard]] double held_out_gain(const Candidate& runner) const {
    return gain(runner, held_out_);
  }

  void print(const Candidate& best) const {
    std::vector<const Candidate*> columns = {search_.find(search_.defaults())};
    std::vector<Words> rows = {{"microseconds", "default"}};
    if (search_.built_in != search_.incumbent) {
      columns.push_back(search_.find(search_.built_in));
      rows[0].emplace_back("built-in");
    }
    columns.insert(columns.end(), {&incumbent_, &best});
    rows[0].insert(rows[0].end(), {"current", "tuned", "limit"});

    const auto add_rows = [&](const Courses& courses, const std::string& summary) {
      for (const Course& course : courses) {
        const bool is_serial = course.threads == 1;
        Words& row = rows.emplace_back(Words{course.shape});
        row[0] += is_serial ? "" : " on " + std::to_string(course.threads) + " threads";
        for (const Candidate* runner : columns) {
          row.push_back(runner->failure.empty() ? format_time(race_.seconds(*runner, {course}))
                                                : "-");
        }
        row.push_back(format_time(is_serial ? trial_.limit(course.shape) : std::nullopt));
      }
      Words& row = rows.emplace_back(Words{summary});
      for (const Candidate* runner : columns) {
        row.push_back(runner->failure.empty() ? format_ratio(gain(*runner, courses)) : "-");
      }
    };
    add_rows(searched_, "speed, searched");
    add_rows(held_out_, "speed, held out");
    print_table(rows);
  }

 private:
  /// A search on one thread cannot see that tasks have grown too large to share out.
  [[nodiscard]] Courses held_out_courses() const {
    Courses courses = courses_of(trial_.held_out_shapes(), search_.threads);
    const int cores = std::min(runtime::available_cpus(), 8);
    if (search_.threads == 1 && cores > 1 && search_.shapes.empty() &&
        !search_.variant.is_on_gpu()) {
      courses.push_back({courses.front().shape, cores});
    }
    return courses;
  }

  [[nodiscard]] Courses all_courses() const {
    Courses courses = searched_;
    courses.insert(courses.end(), held_out_.begin(), held_out_.end());
    return courses;
  }

  [[nodiscard]] double gain(const Candidate& runner, const Courses& courses) const {
    return race_.speedup(runner, incumbent_, courses);
  }

  Search& search_;
  Trial& trial_;
  Candidate& incumbent_;
  Courses searched_, held_out_;
  Race race_;
};

}  // namespace

void run_final(Search& search, Trial& trial, const Path& folder, const Budget& budget) {
  Final final(search, trial);
  const Candidate& best = final.run(budget);
  final.print(best);
  if (const std::string objection = final.objection(best); !objection.empty()) {
    std::cout << "  kept " << search.label(search.incumbent) << ": " << objection << '\n';
  } else {
    const Variant& variant = search.variant;
    const std::string shapes = search.shapes.empty() ? "" : " for " + join(trial.search_shapes());
    std::ostringstream text;
    text << std::left << std::setw(25) << variant.kernel << ' ' << std::setw(12)
         << variant.shape_class << ' ' << join(to_words(search.changes(best.settings))) << "  # "
         << trial.device() << shapes
         << (variant.is_plan() ? "" : ", Halide " + search.halide_version) << ", " << today();
    search.line = {write_tuning_line(folder / search.out, variant.target, search.line, text.str()),
                   text.str(), search.changes(best.settings)};
    std::cout << "  wrote " << search.label(best.settings) << " to "
              << (folder / search.out).string() << ": " << format_ratio(final.held_out_gain(best))
              << " on the held-out shapes\n";
    search.incumbent = best.settings;
  }
  search.save(folder);
}

}  // namespace sylvite::tuner
