// The autotuner. It knows no operator: it runs the generator programs that kernels.json lists, and
// sylvite_trial. docs/tuning.md is its manual.

#include <algorithm>
#include <climits>
#include <iostream>

#include "tuner/baselines.h"
#include "tuner/builder.h"
#include "tuner/options.h"
#include "tuner/plan.h"
#include "tuner/race.h"
#include "tuner/report.h"
#include "tuner/verdict.h"

namespace sylvite::tuner {
namespace {

constexpr double default_seconds_each = 60;
constexpr int default_candidates_to_build = 40;
/// A shorter search is mostly set-up, so a small budget serves fewer searches instead.
constexpr double least_seconds_each = 15;

double time_for_final(const Budget& budget) { return std::min(budget.left() / 4, 6.0); }

bool is_unused(const Trial& trial) {
  if (trial.search_shapes().empty()) {
    std::cout << "  on this device, no call with these shapes runs it\n";
  }
  return trial.search_shapes().empty();
}

class Session {
 public:
  explicit Session(const Options& options) : options_(options), folder_(open_folder(options)) {
    if (options.step == Step::measure) {
      searches_ = built_searches(options, folder_);
      return;
    }
    table_ = read_table(options.table);
    if (!options.bundle.empty()) {
      fill_bundle(folder_, table_);
    }
    searches_ = plan_searches(options, table_, folder_);
    if (options.step != Step::build && !options.shapes.empty()) {
      std::erase_if(searches_, [&](Search& s) { return start_trial(s).search_shapes().empty(); });
      if (searches_.empty()) {
        throw std::runtime_error("a call with --shape " + join(options.shapes) + " does not run " +
                                 join(options.kernels) + "; name its operator to find what does");
      }
    }
  }

  /// Returns whether every search that was started went well.
  bool run() {
    const auto count = static_cast<double>(searches_.size());
    const Budget total(options_.seconds.value_or(default_seconds_each * count) - clock_.spent());
    bool is_ok = true;
    for (size_t i = 0; i < searches_.size(); ++i) {
      const size_t remaining = searches_.size() - i;
      if (i > 0 && options_.seconds.has_value() && total.left() < 1) {
        std::cout << "No time was left for " << remaining << " more; run this again to go on.\n";
        break;
      }
      std::cout << searches_[i].variant.name() << " (" << i + 1 << " of " << searches_.size()
                << ")\n";
      try {
        const double share = total.left() / static_cast<double>(remaining);
        run_step(searches_[i], Budget(std::max(share, std::min(least_seconds_each, total.left()))),
                 remaining);
      } catch (const std::runtime_error& error) {
        std::cerr << "sylvite_tuner: " << error.what() << '\n';
        is_ok = false;
      }
    }
    remove_all(folder_ / "work");
    if (!leads_.empty()) {
      std::cout << "Against the better autoscheduler: " << format_ratio(geometric_mean(leads_))
                << " in geometric mean over " << leads_.size() << " shapes, and "
                << format_ratio(std::ranges::min(leads_)) << " at worst.\n";
    }
    return is_ok;
  }

 private:
  Trial start_trial(Search& search) const { return {search, folder_, options_.patience}; }

  void run_step(Search& search, const Budget& budget, size_t remaining) {
    if (options_.step == Step::measure) {
      measure(search, budget);
      return;
    }
    if (options_.step == Step::baselines && search.variant.is_plan()) {
      std::cout << "  thresholds have no baseline\n";
      return;
    }
    Builder builder(table_, search, folder_);
    if (search.parameters.empty() && options_.step != Step::baselines) {
      std::cout << "  it has no parameters\n";
      return;
    }
    builder.build_rivals();
    if (options_.step == Step::baselines) {
      if (search.variant.is_on_gpu()) {
        throw std::runtime_error("Adams2019 and Mullapudi2016 are baselines for CPU targets");
      }
      Trial trial = start_trial(search);
      std::ranges::copy(race_baselines(search, trial, builder, folder_), back_inserter(leads_));
      return;
    }
    if (options_.step == Step::build) {
      builder.build(options_.candidates.value_or(default_candidates_to_build), options_.jobs,
                    budget, room() / remaining);
      print_progress(search, budget);
    } else {
      build_and_measure(search, builder, budget);
    }
    if (builder.is_exhausted()) {
      std::cout << "  every combination has been built\n";
    } else if (room() == 0) {
      std::cout << "  the bundle is full\n";
    }
    search.seconds_spent += budget.spent();
    search.save(folder_);
  }

  void measure(Search& search, const Budget& budget) const {
    Trial trial = start_trial(search);
    if (is_unused(trial)) {
      return;
    }
    run_heats(search, trial, folder_, Budget(budget.left() - time_for_final(budget)));
    print_progress(search, budget);
    run_final(search, trial, folder_, budget);
  }

  /// Compiling and timing take turns, so that nothing disturbs a measurement.
  void build_and_measure(Search& search, Builder& builder, const Budget& budget) const {
    Trial trial = start_trial(search);
    if (is_unused(trial)) {
      return;
    }
    const Budget searching(budget.left() - time_for_final(budget));
    run_heats(search, trial, folder_, searching);
    const int generation = std::max(10, 2 * options_.jobs);
    int allowed = options_.candidates.value_or(INT_MAX);
    while (const int built = builder.build(std::min(generation, allowed), options_.jobs,
                                           Budget(searching.left() * 0.6 - 0.5), room())) {
      allowed -= built;
      run_heats(search, trial, folder_, searching);
      print_progress(search, budget);
    }
    run_final(search, trial, folder_, budget);
  }

  [[nodiscard]] uintmax_t room() const {
    return options_.bundle.empty() ? UINTMAX_MAX : room_in_bundle(folder_);
  }

  Budget clock_;
  const Options& options_;
  Path folder_;
  Table table_;
  std::vector<Search> searches_;
  std::vector<double> leads_;  ///< Over the autoschedulers, on each shape.
};

}  // namespace
}  // namespace sylvite::tuner

int main(int argc, char** argv) {
  using namespace sylvite::tuner;
  std::cout << std::unitbuf;
  try {
    const std::optional<Options> options = parse_options(argc, argv);
    return !options.has_value() || Session(*options).run() ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << "sylvite_tuner: " << error.what() << '\n';
    return 1;
  }
}
