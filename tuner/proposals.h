// Which settings to try next.
#pragma once

#include <functional>
#include <optional>
#include <random>
#include <set>
#include <vector>

#include "tuner/search.h"

namespace sylvite::tuner {

/// An evolutionary search: steps from the leader and crosses of the leaders, ranked by what each
/// choice has cost so far, and random jumps, which reach schedules that no small step leads to.
class Proposer {
 public:
  using Screen = std::function<bool(const Settings&)>;

  /// `screen` says whether the schedule accepts some settings. `hints` are tried first.
  Proposer(Search& search, Screen screen, std::vector<Settings> hints);

  /// Settings that are new and pass the screen; none if there seem to be no more.
  std::optional<Settings> next();

 private:
  enum class Move : uint8_t { step, cross, jump };
  enum class Effect : uint8_t { unknown, none, some };

  bool admits(const Settings& settings);
  /// Kernels share lists of parameters, so some have no effect on the code of this one.
  [[nodiscard]] Effect effect_of(const Parameter& parameter) const;
  /// A change of one parameter of the incumbent, which shows whether it has an effect.
  std::optional<Settings> next_probe();
  /// The most promising of many draws.
  std::optional<Settings> next_bred(Move move, const std::vector<const Parameter*>& live);
  /// Random settings around the choice that the fewest candidates have.
  std::optional<Settings> next_jump(const std::vector<const Parameter*>& live);
  Settings draw(Move move, const std::vector<const Parameter*>& live);
  void mutate(Settings& settings, const Parameter& parameter);
  size_t below(size_t count) { return random_() % count; }

  Search& search_;
  Screen screen_;
  std::vector<Settings> hints_;
  std::set<Settings> seen_;
  /// Choices with which no new settings could be found.
  std::set<Settings::value_type> spent_choices_;
  std::mt19937_64 random_;
};

}  // namespace sylvite::tuner
