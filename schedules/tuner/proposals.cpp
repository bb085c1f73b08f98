#include "schedules/tuner/proposals.h"

#include <algorithm>
#include <array>
#include <utility>

namespace sylvite::tuner {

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

std::pair<int, int> Proposer::probes_of(const Parameter& parameter) const {
  const Candidate& incumbent = *search_.find(search_.incumbent);
  int probes = 0, different = 0;
  for (const Candidate& candidate : search_.candidates) {
    Settings restored = candidate.settings;
    restored[parameter.name] = incumbent.settings.at(parameter.name);
    if (&candidate != &incumbent && !candidate.is_bystander && restored == incumbent.settings) {
      ++probes;
      different += candidate.code != incumbent.code ? 1 : 0;
    }
  }
  return {probes, different};
}

std::optional<Settings> Proposer::next_probe() {
  for (const Parameter& parameter : search_.parameters) {
    for (int attempt = 0; attempt < 8 && probes_of(parameter).first == 0; ++attempt) {
      Settings settings = search_.incumbent;
      mutate(settings, parameter);
      if (admits(settings)) {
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
  for (const Parameter* parameter : live) {
    if (move == Move::jump) {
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

std::optional<Settings> Proposer::next() {
  for (const Settings& hint : hints_) {
    if (admits(hint)) {
      return hint;
    }
  }
  if (const auto probe = next_probe()) {
    return probe;
  }

  // A parameter that left the code unchanged is seldom varied. It may yet matter beside others.
  std::vector<const Parameter*> all, live;
  for (const Parameter& parameter : search_.parameters) {
    const auto [probes, different] = probes_of(parameter);
    all.push_back(&parameter);
    if (probes == 0 || different > 0 || below(8) == 0) {
      live.push_back(&parameter);
    }
  }
  using enum Move;
  constexpr std::array early = {jump, jump, jump, step, cross};
  constexpr std::array late = {step, step, cross, cross, jump};
  const Move first = (search_.leaders(1).empty() ? early : late)[below(late.size())];
  for (const auto& [move, parameters] :
       {std::pair{first, live}, {cross, live}, {jump, live}, {jump, all}}) {
    for (int attempt = 0; attempt < 300 && !parameters.empty(); ++attempt) {
      if (const Settings settings = draw(move, parameters); admits(settings)) {
        return settings;
      }
    }
  }
  return std::nullopt;
}

}  // namespace sylvite::tuner
