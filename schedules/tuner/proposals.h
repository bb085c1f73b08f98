// Which settings to try next.
#pragma once

#include <functional>
#include <optional>
#include <random>
#include <set>
#include <vector>

#include "schedules/tuner/search.h"

namespace sylvite::tuner {

/// An evolutionary search: steps from the leader, crosses of the leaders, and random settings,
/// which reach schedules that no small step leads to.
class Proposer {
 public:
  using Screen = std::function<bool(const Settings&)>;

  /// `screen` says whether the schedule accepts some settings. `hints` are tried first.
  Proposer(Search& search, Screen screen, std::vector<Settings> hints);

  /// Settings that are new and pass the screen; none if there seem to be no more.
  std::optional<Settings> next();

 private:
  enum class Move : uint8_t { step, cross, jump };

  bool admits(const Settings& settings);
  /// How many candidates differ from the incumbent in `parameter` alone, and how many of those have
  /// other code.
  [[nodiscard]] std::pair<int, int> probes_of(const Parameter& parameter) const;
  std::optional<Settings> next_probe();
  Settings draw(Move move, const std::vector<const Parameter*>& live);
  void mutate(Settings& settings, const Parameter& parameter);
  size_t below(size_t count) { return random_() % count; }

  Search& search_;
  Screen screen_;
  std::vector<Settings> hints_;
  std::set<Settings> seen_;
  std::mt19937_64 random_;
};

}  // namespace sylvite::tuner
