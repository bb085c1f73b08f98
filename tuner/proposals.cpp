#include "tuner/proposals.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <ranges>
#include <utility>

namespace sylvite::tuner {
namespace {

/// In some spaces only one draw in a hundred is legal.
constexpr int attempts = 400;

/// Takes the logarithm of a candidate's time as a sum of one term for each of its choices.
class CostModel {
 public:
  explicit CostModel(Search& search) {
    std::vector<std::pair<const Settings*, double>> residuals;
    double mean = 0;
    for (const Candidate& candidate : search.candidates) {
      for (const auto& choice : candidate.settings) {
        terms_[choice].uses += candidate.is_bystander ? 0 : 1;
      }
    }
    // Choices interact, so what they cost in a poor schedule says little about a good one.
    for (const Candidate* leader : search.leaders(16)) {
      mean += residuals.emplace_back(&leader->settings, std::log(leader->seconds)).second;
    }
    for (auto& [settings, residual] : residuals) {
      residual -= mean / static_cast<double>(residuals.size());
    }
    // Ridge regression, by coordinate descent.
    for (int sweep = 0; sweep < 10; ++sweep) {
      for (auto& known : terms_) {
        const Settings::value_type& choice = known.first;
        Term& term = known.second;
        const auto has_choice = [&](const auto& entry) {
          return entry.first->at(choice.first) == choice.second;
        };
        double sum = 0, count = 1;
        for (const auto& entry : residuals | std::views::filter(has_choice)) {
          sum += entry.second + term.cost;
          ++count;
        }
        for (auto& entry : residuals | std::views::filter(has_choice)) {
          entry.second -= sum / count - term.cost;
        }
        term.cost = sum / count;
      }
    }
  }

  /// Lower is better. A choice that few candidates have gets the benefit of the doubt.
  [[nodiscard]] double hope(const Settings& settings) const {
    constexpr double doubt = 0.1;
    double sum = 0;
    for (const auto& choice : settings) {
      const Term term = terms_.contains(choice) ? terms_.at(choice) : Term{};
      sum += term.cost - doubt / std::sqrt(1 + term.uses);
    }
    return sum;
  }

 private:
  struct Term {
    double cost = 0;
    int uses = 0;
  };
  std::map<Settings::value_type, Term> terms_;
};

}  // namespace

Proposer::Proposer(Search& search, Screen screen, std::vector<Settings> hints)
    : search_(search),
      screen_(std::move(screen)),
      hints_(std::move(hints)),
      random_(search.candidates.size()) {}

bool Proposer::admits(const Settings& settings) {
  const Candidate* known = search_.find(settings);
  return (known == nullptr || known->is_bystander) && seen_.insert(settings).second &&
         screen_(settings);
}

Proposer::Effect Proposer::effect_of(const Parameter& parameter) const {
  std::map<Settings, std::string> code_by_rest;
  Effect effect = Effect::unknown;
  for (const Candidate& candidate : search_.candidates) {
    if (candidate.is_bystander) {
      continue;
    }
    Settings rest = candidate.settings;
    rest.erase(parameter.name);
    if (const auto [twin, is_new] = code_by_rest.emplace(rest, candidate.code); !is_new) {
      effect = std::max(effect, twin->second == candidate.code ? Effect::none : Effect::some);
    }
  }
  return effect;
}

std::optional<Settings> Proposer::next_probe() {
  for (const Parameter& parameter : search_.parameters) {
    const Words& choices = parameter.choices;
    for (const std::string& choice : {choices[choices.size() / 2], choices[0], choices.back()}) {
      Settings settings = search_.incumbent;
      settings[parameter.name] = choice;
      if (effect_of(parameter) != Effect::some && admits(settings)) {
        return settings;
      }
    }
  }
  return std::nullopt;
}

void Proposer::mutate(Settings& settings, const Parameter& parameter) {
  const Words& choices = parameter.choices;
  const size_t now = std::ranges::find(choices, settings[parameter.name]) - choices.begin();
  const size_t beside = below(2) == 0 ? now - 1 : now + 1;
  settings[parameter.name] =
      choices[beside < choices.size() && below(2) == 0 ? beside : below(choices.size())];
}

Settings Proposer::draw(Move move, const std::vector<const Parameter*>& live) {
  const std::vector<Candidate*> leaders = search_.leaders(move == Move::step ? 1 : 5);
  const auto parent = [&]() -> const Settings& {
    return leaders.empty() ? search_.incumbent : leaders[below(leaders.size())]->settings;
  };
  Settings settings = parent();
  const Settings& mate = parent();
  const size_t kept_in_four = below(3);
  for (const Parameter* parameter : live) {
    if (move == Move::jump && below(4) >= kept_in_four) {
      settings[parameter->name] = parameter->choices[below(parameter->choices.size())];
    } else if (move == Move::cross && below(2) == 0) {
      settings[parameter->name] = mate.at(parameter->name);
    }
  }
  // Some parameters are legal, or good, only if others change with them.
  for (size_t changes = move == Move::cross ? below(4) : 1; changes > 0; --changes) {
    mutate(settings, *live[below(live.size())]);
  }
  return settings;
}

std::optional<Settings> Proposer::next_bred(Move move, const std::vector<const Parameter*>& live) {
  const CostModel model(search_);
  std::multimap<double, Settings> by_hope;
  for (int attempt = 0; attempt < attempts && !live.empty(); ++attempt) {
    const Settings settings = draw(move, live);
    by_hope.emplace(model.hope(settings), settings);
  }
  for (const auto& [hope, settings] : by_hope) {
    if (admits(settings)) {
      return settings;
    }
  }
  return std::nullopt;
}

std::optional<Settings> Proposer::next_jump(const std::vector<const Parameter*>& live) {
  std::multimap<std::pair<int64_t, uint64_t>, Settings::value_type> by_use;
  for (const Parameter* parameter : live) {
    for (const std::string& choice : parameter->choices) {
      const int64_t uses = std::ranges::count_if(search_.candidates, [&](const Candidate& known) {
        return !known.is_bystander && known.settings.at(parameter->name) == choice;
      });
      // Each of two choices deserves more candidates than each of ten.
      by_use.emplace(std::pair((uses + 1) * std::ssize(parameter->choices), random_()),
                     Settings::value_type(parameter->name, choice));
    }
  }
  for (const auto& [order, choice] : by_use) {
    for (int attempt = 0; attempt < attempts && !spent_choices_.contains(choice); ++attempt) {
      Settings settings = draw(Move::jump, live);
      settings[choice.first] = choice.second;
      if (admits(settings)) {
        return settings;
      }
    }
    spent_choices_.insert(choice);
  }
  return std::nullopt;
}

std::optional<Settings> Proposer::next() {
  for (const Settings& hint : hints_) {
    if (admits(hint)) {
      return hint;
    }
  }
  if (auto probe = next_probe()) {
    return probe;
  }

  // A parameter that left the code unchanged is varied last. It may yet matter beside others.
  std::vector<const Parameter*> all, live;
  for (const Parameter& parameter : search_.parameters) {
    all.push_back(&parameter);
    if (effect_of(parameter) != Effect::none) {
      live.push_back(&parameter);
    }
  }
  using enum Move;
  constexpr std::array early = {jump, jump, jump, step, cross};
  constexpr std::array late = {step, step, cross, cross, jump};
  const Move first = (search_.leaders(1).empty() ? early : late)[below(late.size())];
  if (auto settings = first != jump ? next_bred(first, live) : std::nullopt) {
    return settings;
  }
  if (auto settings = next_jump(live)) {
    return settings;
  }
  for (int attempt = 0; attempt < attempts && !all.empty(); ++attempt) {
    if (Settings settings = draw(jump, all); admits(settings)) {
      return settings;
    }
  }
  return std::nullopt;
}

}  // namespace sylvite::tuner
