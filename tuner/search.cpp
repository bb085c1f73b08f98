#include "tuner/search.h"

#include <algorithm>
#include <iostream>
#include <nlohmann/json.hpp>

namespace sylvite::tuner {

// NOLINTBEGIN(misc-use-internal-linkage): the library finds these by argument-dependent lookup.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Variant, family, kernel, shape_class, target, program, arguments,
                                   tuned, thresholds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TuningLine, number, text, settings)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Table, objcopy, linker, ptxas, renames, programs, tuned_folder,
                                   reader, variants)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Parameter, name, default_value, choices)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Candidate, settings, object, code, failure, is_bystander,
                                   is_checked, seconds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Search, variant, shapes, threads, is_cold, recipe, machine,
                                   halide_version, parameters, incumbent, built_in, out, line,
                                   candidates, baselines, seconds_spent)
// NOLINTEND(misc-use-internal-linkage)

namespace {

template <class T>
T read_json(const Path& file, const std::string& advice) {
  try {
    return nlohmann::json::parse(read_file(file)).get<T>();
  } catch (const nlohmann::json::exception& error) {
    throw std::runtime_error(file.string() + " cannot be read (" + error.what() + "). " + advice);
  }
}

Search read_search(const Path& file) { return read_json<Search>(file, "Delete it to start over."); }

Path state_file(const Search& search, const Path& folder) {
  const Variant& variant = search.variant;
  const std::string question = nlohmann::json{search.shapes, search.threads, search.is_cold}.dump();
  return folder / "searches" /
         (join({variant.kernel, variant.shape_class, variant.target, digest(question)}, "-") +
          ".json");
}

}  // namespace

Table read_table(const Path& file) { return read_json<Table>(file, "Run CMake again."); }

Settings Search::defaults() const {
  Settings settings;
  for (const Parameter& parameter : parameters) {
    settings[parameter.name] = parameter.default_value;
  }
  return settings;
}

Settings Search::changes(const Settings& settings) const {
  Settings changed;
  std::ranges::set_difference(settings, defaults(), std::inserter(changed, changed.end()));
  return changed;
}

std::string Search::label(const Settings& settings) const {
  const Settings changed = changes(settings);
  return changed.empty() ? "the defaults" : join(to_words(changed));
}

Candidate* Search::find(const Settings& settings) {
  const auto found = std::ranges::find(candidates, settings, &Candidate::settings);
  return found == candidates.end() ? nullptr : &*found;
}

std::vector<Candidate*> Search::leaders(size_t count) {
  std::vector<Candidate*> timed;
  for (Candidate& candidate : candidates) {
    if (candidate.is_running() && candidate.seconds > 0) {
      timed.push_back(&candidate);
    }
  }
  std::ranges::sort(timed, {}, &Candidate::seconds);
  timed.resize(std::min(count, timed.size()));
  return timed;
}

void Search::drop(Candidate& candidate, const std::string& failure) const {
  candidate.failure = failure;
  std::cout << "  dropped " << label(candidate.settings) << ": " << failure << '\n';
}

void Search::resume(const Path& folder) {
  if (const Path file = state_file(*this, folder); exists(file)) {
    const Variant current = variant;
    *this = read_search(file);
    variant = current;
  }
}

void Search::save(const Path& folder) const {
  replace_file(state_file(*this, folder),
               nlohmann::json(*this).dump(1, ' ', false, nlohmann::json::error_handler_t::replace));
}

std::vector<Search> load_searches(const Path& folder) {
  std::vector<Search> searches;
  for (const auto& entry : std::filesystem::directory_iterator(folder / "searches")) {
    if (entry.path().extension() == ".json") {
      searches.push_back(read_search(entry.path()));
    }
  }
  std::ranges::sort(searches, {}, [](const Search& search) { return search.variant.name(); });
  return searches;
}

}  // namespace sylvite::tuner
