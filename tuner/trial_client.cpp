#include "tuner/trial_client.h"

#include <algorithm>
#include <utility>

namespace sylvite::tuner {
namespace {

/// For work that no candidate can make hang, such as filling a user's large arrays.
constexpr double long_patience = 600;

}  // namespace

std::string native_target(const Path& folder) {
  try {
    return split(Child({folder / "sylvite_trial"}, folder).finish(long_patience)).at(0);
  } catch (const ChildFailure& failure) {
    throw std::runtime_error(std::string("sylvite_trial ") + failure.what() +
                             "\nIf it was built for another machine, name that with --target.");
  }
}

Trial::Trial(Search& search, Path folder, double patience)
    : search_(search), folder_(std::move(folder)), patience_(patience) {
  device_ = join(ask_plainly({"device"}));
  search_shapes_ = search.shapes.empty() ? ask_plainly({"suite", "search"})
                                         : ask_plainly({"reaching", join(search.shapes)});

  const std::string machine = digest(device_ + read_file(folder_ / "sylvite_trial"));
  if (std::exchange(search.machine, machine) != machine) {
    for (Candidate& candidate : search.candidates) {
      candidate.seconds = 0;
      candidate.is_checked = false;
    }
  }
}

Words Trial::ask(const Words& request, double seconds) {
  if (!child_.has_value()) {
    const Variant& variant = search_.variant;
    prepared_.clear();
    Words command = {folder_ / "sylvite_trial", variant.family, variant.kernel, variant.shape_class,
                     variant.target};
    if (variant.is_plan()) {
      command.insert(command.end(), variant.arguments.begin(), variant.arguments.end());
    }
    child_.emplace(command, folder_, folder_ / "errors.log");
  }
  try {
    const Words answer = split(child_->ask(join(request), seconds));
    const Words rest(answer.begin() + 1, answer.end());
    if (answer.at(0) == "wrong") {
      throw ChildFailure("is wrong: " + join(rest));
    }
    if (answer.at(0) != "ok") {
      throw std::runtime_error(join(rest));
    }
    return rest;
  } catch (const ChildFailure&) {
    child_.reset();  // Its memory, or its GPU context, can no longer be trusted.
    throw;
  }
}

Words Trial::ask_plainly(const Words& request) {
  try {
    return ask(request, long_patience);
  } catch (const ChildFailure& failure) {
    throw std::runtime_error("sylvite_trial " + std::string(failure.what()) + " on \"" +
                             join(request) + "\"; see " + (folder_ / "errors.log").string());
  }
}

const Words& Trial::held_out_shapes() {
  if (held_out_shapes_.empty() && !search_.shapes.empty()) {
    held_out_shapes_ = ask_plainly({"neighbours", join(search_shapes_)});
  }
  if (held_out_shapes_.empty()) {
    held_out_shapes_ = ask_plainly({"suite", "held_out"});
  }
  return held_out_shapes_;
}

std::optional<Words> Trial::run(Candidate& candidate, const std::string& command,
                                const std::string& shape, const std::string& argument) {
  if (!candidate.failure.empty()) {
    return std::nullopt;
  }
  if (!child_.has_value() || !prepared_.contains(shape)) {
    const Budget clock;
    ask_plainly({"prepare", shape});
    prepared_[shape] = clock.spent();
  }
  // A reference is some hundred times slower than its kernel, and a poor schedule ten times.
  const bool is_large_check = command == "check" && argument == "dense";
  const double seconds = is_large_check ? long_patience : patience_ + 10 * prepared_[shape];
  try {
    return ask({command, shape, candidate.object, argument}, seconds);
  } catch (const ChildFailure& failure) {
    search_.drop(candidate, "on " + shape + " it " + failure.what());
    search_.save(folder_);
    return std::nullopt;
  }
}

bool Trial::check_edges(Candidate& candidate) {
  if (edge_shapes_.empty() && !candidate.is_checked) {
    edge_shapes_ = ask_plainly({"suite", "edges"});
  }
  candidate.is_checked =
      candidate.is_checked || std::ranges::all_of(edge_shapes_, [&](const std::string& shape) {
        return run(candidate, "check", shape, "everywhere").has_value();
      });
  return candidate.failure.empty();
}

bool Trial::check(Candidate& candidate, const Words& shapes) {
  return std::ranges::all_of(shapes, [&](const std::string& shape) {
    return run(candidate, "check", shape, "dense").has_value();
  });
}

std::optional<double> Trial::time(Candidate& candidate, const std::string& shape, int threads) {
  const auto answer = run(candidate, "time", shape, std::to_string(threads));
  return answer ? std::optional(std::stod(answer->at(0))) : std::nullopt;
}

std::optional<double> Trial::limit(const std::string& shape) {
  const Words answer = ask_plainly({"limit", shape});
  return answer.empty() ? std::nullopt : std::optional(std::stod(answer[0]));
}

Words Trial::kernel_arguments(const Candidate& candidate, const std::string& shape) {
  return ask_plainly({"arguments", shape, candidate.object});
}

}  // namespace sylvite::tuner
