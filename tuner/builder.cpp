#include "tuner/builder.h"

#include <algorithm>
#include <future>
#include <set>
#include <utility>

#include "tuner/proposals.h"

namespace sylvite::tuner {
namespace {

/// A candidate that is compiling when the budget ends gets this much longer.
constexpr double grace_seconds = 5;

/// Larger code slows the build and crowds the instruction cache, which a timing loop cannot show.
constexpr uintmax_t ordinary_object_bytes = 150'000;

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::string reason(const Words& answer) { return join({answer.begin() + 1, answer.end()}); }

/// The choices for a threshold are its limits, and from an eighth to eight times its default.
std::vector<Parameter> threshold_parameters(const Words& thresholds) {
  std::vector<Parameter> parameters;
  for (size_t i = 0; i + 3 < thresholds.size(); i += 4) {
    const int64_t usual = std::stoll(thresholds[i + 1]);
    const int64_t least = std::stoll(thresholds[i + 2]), most = std::stoll(thresholds[i + 3]);
    std::set<int64_t> values = {least, most};
    for (const int eighths : {1, 2, 4, 6, 8, 12, 16, 32, 64}) {
      values.insert(std::clamp(usual * eighths / 8, least, most));
    }
    Words choices;
    for (const int64_t value : values) {
      choices.push_back(std::to_string(value));
    }
    parameters.push_back({thresholds[i], thresholds[i + 1], choices});
  }
  return parameters;
}

}  // namespace

Builder::Builder(const Table& table, Search& search, Path folder)
    : table_(table),
      search_(search),
      folder_(std::move(folder)),
      lines_(read_tuning_file(table.reader, folder_ / search.out, search.variant.target)) {
  const Variant& variant = search.variant;
  const std::string recipe =
      digest((variant.is_plan() ? join(variant.thresholds) : read_file(variant.program)) +
             join(variant.arguments));
  if (search.recipe != recipe) {
    search.recipe = recipe;
    search.seconds_spent = 0;
    for (auto* list : {&search.candidates, &search.baselines}) {
      for (const Candidate& stale : std::exchange(*list, {})) {
        if (!stale.object.empty()) {
          remove(folder_ / stale.object);  // Or it would fill a bundle for ever.
        }
      }
    }
  }
  for (auto* list : {&search.candidates, &search.baselines}) {
    std::erase_if(*list, [&](const Candidate& known) { return !exists(folder_ / known.object); });
  }
  read_parameters();
  search.built_in = complete(parse_settings(variant.tuned));
  read_incumbent();
}

Words Builder::ask(const std::string& request) {
  const Variant& variant = search_.variant;
  if (!generator_.has_value()) {
    generator_.emplace(Words{variant.program, "--answer"} + variant.arguments, folder_,
                       folder_ / "errors.log");
  }
  try {
    return split(generator_->ask(request, compile_seconds));
  } catch (const ChildFailure& failure) {
    generator_.reset();
    return {"refused", variant.program, failure.what()};
  }
}

std::string Builder::refusal(const Settings& settings, bool even_if_hopeless) {
  if (search_.variant.is_plan()) {
    return "";
  }
  const Words answer = ask("screen " + join(to_words(settings)));
  const bool is_taken = even_if_hopeless ? answer.at(0) != "refused" : answer.at(0) == "ok";
  return is_taken ? "" : reason(answer);
}

void Builder::read_parameters() {
  if (search_.variant.is_plan()) {
    search_.parameters = threshold_parameters(search_.variant.thresholds);
    return;
  }
  // For example "ok 21.0.0 tile 4 2,4,8 staged false false,true".
  const Words answer = ask("parameters");
  if (answer.at(0) != "ok") {
    throw std::runtime_error(reason(answer));
  }
  search_.halide_version = answer.at(1);
  search_.parameters.clear();
  for (size_t i = 2; i + 2 < answer.size(); i += 3) {
    std::string choices = answer[i + 2];
    std::ranges::replace(choices, ',', ' ');
    search_.parameters.push_back({answer[i], answer[i + 1], split(choices)});
  }
}

void Builder::read_incumbent() {
  const Variant& variant = search_.variant;
  const auto line = lines_.find(variant.kernel + "/" + variant.shape_class);
  search_.line = line != lines_.end() ? line->second : TuningLine{};
  search_.incumbent = search_.built_in;
  if (line != lines_.end()) {
    const auto& [number, text, settings] = line->second;
    if (const std::string why = refusal(settings, /*even_if_hopeless=*/true); !why.empty()) {
      throw std::runtime_error((folder_ / search_.out).string() + ":" + std::to_string(number) +
                               ": " + why);
    }
    search_.incumbent = complete(settings);
  }
}

Settings Builder::complete(const Settings& changes) const {
  Settings settings = changes;
  settings.merge(search_.defaults());
  return settings;
}

std::vector<Settings> Builder::hints() const {
  if (search_.is_cold) {
    return {};
  }
  // What suits a sibling kernel may suit this one.
  std::vector<Settings> hints = {search_.built_in, search_.defaults()};
  for (const Variant& other : table_.variants) {
    const Variant& own = search_.variant;
    if (other.program == own.program && other.shape_class == own.shape_class &&
        other.target == own.target) {
      const auto line = lines_.find(other.kernel + "/" + other.shape_class);
      hints.push_back(
          complete(line != lines_.end() ? line->second.settings : parse_settings(other.tuned)));
    }
  }
  std::erase_if(hints, [&](const Settings& h) { return h.size() != search_.parameters.size(); });
  return hints;
}

void Builder::check_spills(const Path& work) const {
  if (table_.ptxas.empty()) {
    throw std::runtime_error("CUDA candidates need ptxas, which CMake did not find");
  }
  // The file is a C string.
  const std::string ptx = read_file(work / "sylvite_candidate.device_code");
  replace_file(work / "candidate.ptx", ptx.substr(0, ptx.find('\0')));
  for (const std::string arch : {"sm_75", "sm_80", "sm_90"}) {
    const std::string warnings =
        Child({table_.ptxas, "--gpu-name", arch, "--warn-on-spills", "--warn-on-local-memory-usage",
               "candidate.ptx", "--output-file", "candidate.cubin"},
              work)
            .finish(compile_seconds);
    if (warnings.find("ocal memory") != std::string::npos) {
      throw ChildFailure("spills to local memory on " + arch);
    }
  }
}

Candidate Builder::compile(const Settings& settings, const Words& extra, int job,
                           double seconds) const {
  const Variant& variant = search_.variant;
  const Words arguments = variant.arguments + to_words(search_.changes(settings)) + extra;
  const Path object = Path("objects") / (digest(search_.recipe + join(arguments)) +
                                         (variant.is_plan() ? ".txt" : ".so"));
  Candidate candidate;
  candidate.settings = settings;
  if (variant.is_plan()) {
    replace_file(folder_ / object, join(to_words(settings)));
  } else if (!exists(folder_ / object)) {
    const Path work = folder_ / "work" / std::to_string(job);
    create_directories(work);
    const auto run = [&](const Words& command) { Child(command, work).finish(seconds); };
    try {
      run(Words{variant.program, "-f", "sylvite_candidate", "-o", ".", "-e",
                variant.is_on_gpu() ? "object,device_code" : "object"} +
          arguments);
      if (variant.is_on_gpu()) {
        check_spills(work);
      }
      // The runtime's symbols stay undefined, and come from the program that measures.
      run({table_.objcopy, "--redefine-syms=" + table_.renames,
           "--set-section-alignment=.text.*=64", "sylvite_candidate.o"});
      run({table_.linker, "-shared", "-s", "-z", "noexecstack", "sylvite_candidate.o", "-o", "so"});
    } catch (const ChildFailure& failure) {
      candidate.failure = std::string("its build ") + failure.what();
      return candidate;
    }
    rename(work / "so", folder_ / object);
  }
  candidate.object = object;
  candidate.code = digest(read_file(folder_ / object));
  return candidate;
}

void Builder::build_rivals() {
  for (const Settings& settings : {search_.incumbent, search_.built_in, search_.defaults()}) {
    if (search_.find(settings) == nullptr) {
      search_.candidates.push_back(compile(settings));
      search_.candidates.back().is_bystander = true;
    }
  }
  Candidate& incumbent = *search_.find(search_.incumbent);
  incumbent.is_bystander = false;
  if (!incumbent.failure.empty()) {
    // A file may name settings that an earlier search dropped for their size or as a duplicate.
    incumbent = compile(search_.incumbent);
  }
  if (!incumbent.failure.empty()) {
    throw std::runtime_error("cannot start from " + search_.label(incumbent.settings) + ": " +
                             incumbent.failure);
  }
  search_.save(folder_);
}

void Builder::enter(Candidate candidate) {
  const uintmax_t most_bytes = std::max(
      ordinary_object_bytes, file_size(folder_ / search_.find(search_.incumbent)->object) * 5 / 4);
  const auto has_same_code = [&](const Candidate& other) {
    return !other.is_bystander && other.code == candidate.code;
  };
  if (Candidate* bystander = search_.find(candidate.settings)) {
    bystander->is_bystander = false;
    return;
  }
  if (!candidate.failure.empty()) {
    search_.drop(candidate, candidate.failure);
  } else if (std::ranges::any_of(search_.candidates, has_same_code)) {
    candidate.failure = "it has the code of another";
  } else if (const uintmax_t bytes = file_size(folder_ / candidate.object); bytes > most_bytes) {
    search_.drop(candidate, "its code takes " + std::to_string(bytes / 1000) + " KB");
  }
  search_.candidates.push_back(std::move(candidate));
}

int Builder::build(int count, int jobs, const Budget& budget, uintmax_t room) {
  Proposer proposer(
      search_,
      [&](const Settings& settings) {
        return refusal(settings, /*even_if_hopeless=*/false).empty();
      },
      hints());
  int built = 0;
  uintmax_t bytes = 0;
  std::vector<std::future<Candidate>> running(jobs);
  for (bool is_busy = true; is_busy;) {
    is_busy = false;
    for (int job = 0; job < jobs; ++job) {
      std::future<Candidate>& slot = running[job];
      if (slot.valid() &&
          slot.wait_for(std::chrono::milliseconds(5)) == std::future_status::ready) {
        const Candidate candidate = slot.get();
        bytes += candidate.object.empty() ? 0 : file_size(folder_ / candidate.object);
        // One that the budget cut short may be tried again.
        if (!budget.is_over() || !candidate.failure.ends_with(past_time_limit)) {
          enter(candidate);
          search_.save(folder_);
        }
      }
      if (!slot.valid() && built < count && bytes < room && !budget.is_over() && !is_exhausted_) {
        if (const std::optional<Settings> settings = proposer.next()) {
          ++built;
          slot = std::async(std::launch::async, &Builder::compile, this, *settings, Words{}, job,
                            std::min(compile_seconds, budget.left() + grace_seconds));
        } else {
          is_exhausted_ = true;
        }
      }
      is_busy = is_busy || slot.valid();
    }
  }
  return built;
}

Candidate Builder::autoschedule(const std::string& autoscheduler, const Words& estimates) const {
  const Words extra =
      Words{"--autoschedule", autoscheduler, std::to_string(search_.threads)} + estimates;
  // Some parameters choose a form of the algorithm, so the autoscheduler gets the tuned form too,
  // unless that has an extern stage.
  const Candidate tuned = compile(search_.incumbent, extra);
  return tuned.failure.find("extern stage") == std::string::npos
             ? tuned
             : compile(search_.defaults(), extra);
}

}  // namespace sylvite::tuner
