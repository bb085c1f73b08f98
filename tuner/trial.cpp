// sylvite_trial runs candidates for the tuner, through the public API and on the tests' cases. It
// is a process of its own because they may crash or hang.
//     sylvite_trial                              prints the best target
//     sylvite_trial OPERATOR KERNEL CLASS TARGET  answers each line with "ok", "wrong" or "error"
//     sylvite_trial OPERATOR OPERATOR thresholds TARGET KERNEL/CLASS...
// The last form tries thresholds on the calls of all those kernels. Each of its shapes ends in
// ",kernel=KERNEL/CLASS", since the kernel decides the operation and the types.

#include <algorithm>
#include <cmath>
#include <iostream>
#include <map>
#include <memory>
#include <ranges>
#include <sstream>

#include "tests/cases/probe.h"
#include "tests/cases/tuning.h"
#include "tuner/system.h"
#include "tuner/trial_device.h"
#include "tuner/trial_kernel.h"
#include "tuner/trial_thresholds.h"

namespace sylvite::tuner {
namespace {

using cases::Case;
using cases::Placement;

/// Long enough to drown the clock's and the GPU's latency, and short enough to pair samples
/// closely.
constexpr double batch_seconds = 4e-4;
constexpr size_t most_timed_shapes = 5;

struct WrongResult : std::runtime_error {
  using runtime_error::runtime_error;
};

/// Makes every call take its generic route, which few would reach otherwise.
struct OnlyGeneric : runtime::DispatchProbe {
  runtime::ShapeClass choose(runtime::ShapeClass wanted) override { return wanted; }
  void running(std::string_view /*variant*/) override {}
  bool allows(std::string_view /*route*/) override { return false; }
};

/// A kernel and class whose calls are timed.
struct Subject {
  std::string kernel, shape_class;

  explicit Subject(const std::string& name)
      : kernel(name.substr(0, name.find('/'))), shape_class(name.substr(name.find('/') + 1)) {}
};

class Server {
 public:
  explicit Server(const Words& arguments)
      : operator_(arguments.at(0)),
        is_plan_(arguments.at(2) == "thresholds"),
        device_(arguments.at(3)),
        subjects_(is_plan_ ? Words(arguments.begin() + 4, arguments.end())
                           : Words{arguments[1] + "/" + arguments[2]}) {
    if (arguments[1].find("generic") != std::string::npos) {
      static OnlyGeneric only_generic;
      runtime::dispatch_probe = &only_generic;
    }
  }

  Words answer(const std::string& command, const Words& words) {
    if (command == "device") {
      return {device_.name()};
    }
    if (command == "suite") {
      return suite_shapes(words.at(0), words.at(0) == "edges" ? SIZE_MAX : most_timed_shapes);
    }
    if (command == "covered") {  // For the tests: each list has a shape that reaches the variant.
      for (const char* list : {"search", "held_out", "edges"}) {
        suite_shapes(list, 1);
      }
      return {};
    }
    if (command == "reaching") {
      return reaching_any_subject(words);
    }
    if (command == "neighbours") {
      return neighbours(words);
    }
    const std::string& shape = words.at(0);
    if (command == "prepare") {
      prepared(shape);
      return {};
    }
    if (command == "limit") {
      const auto work = device_.limit(suite_of(subject_of(shape)).limit, prepared(shape).work());
      return work ? Words{time(work, true)} : Words{};
    }
    return run_candidate(command, shape, words.at(1), words.back());
  }

 private:
  static constexpr std::string_view subject_mark = ",kernel=";

  [[nodiscard]] Words named(Words shapes, const std::string& subject) const {
    for (std::string& shape : shapes) {
      shape += is_plan_ ? std::string(subject_mark) + subject : "";
    }
    return shapes;
  }

  [[nodiscard]] Subject subject_of(const std::string& shape) const {
    return Subject(is_plan_ ? shape.substr(shape.rfind(subject_mark) + subject_mark.size())
                            : subjects_[0]);
  }

  [[nodiscard]] cases::TuningSuite suite_of(const Subject& subject) const {
    return cases::TuningSuites::find(operator_,
                                     {subject.kernel, subject.shape_class, device_.is_gpu()});
  }

  [[nodiscard]] std::unique_ptr<Case> make(const std::string& name, Placement placement) const {
    const cases::TuningSuite suite = suite_of(subject_of(name));
    const std::string shape = is_plan_ ? name.substr(0, name.rfind(subject_mark)) : name;
    const auto refuse = [&](const std::string& reason) {
      return std::invalid_argument("the shape " + shape + " is refused: " + reason +
                                   ". The form is " + suite.syntax);
    };
    try {
      cases::ShapeText text(shape);
      std::unique_ptr<Case> made = suite.make_case(text, placement);
      text.check_all_read();
      made->run(device_.context(1));  // It also packs any weights, and touches every page.
      return made;
    } catch (const std::bad_alloc&) {
      throw refuse("it does not fit in memory");
    } catch (const std::exception& error) {
      throw refuse(error.what());
    }
  }

  Case& prepared(const std::string& shape, Placement placement = Placement::at_start) {
    if (!cases_.contains({shape, placement})) {
      cases_[{shape, placement}] = make(shape, placement);
    }
    return *cases_[{shape, placement}];
  }

  /// A candidate stands in for every class of its kernel, so an edge shape may be of any.
  bool reaches(const std::string& shape, bool in_any_class) {
    Case& call = prepared(shape);
    const cases::Probe probe;
    call.run(device_.context(1));
    const auto [kernel, shape_class] = subject_of(shape);
    const std::string prefix = kernel + "/" + (in_any_class ? "" : shape_class + "/");
    if (std::ranges::any_of(probe.ran(), [&](auto name) { return name.starts_with(prefix); })) {
      return true;
    }
    device_.wait();
    cases_.erase({shape, Placement::at_start});
    return false;
  }

  Words reaching(const Words& shapes, bool in_any_class, size_t most = SIZE_MAX) {
    Words found;
    for (const std::string& shape : shapes) {
      if (found.size() < most && reaches(shape, in_any_class)) {
        found.push_back(shape);
      }
    }
    return found;
  }

  /// An operator's kernels may differ in the form of their shapes, so one that takes them is
  /// enough.
  Words reaching_any_subject(const Words& shapes) {
    Words found;
    for (const std::string& shape : shapes) {
      size_t refusals = 0;
      for (const std::string& subject : subjects_ | std::views::reverse) {
        try {
          std::ranges::copy(reaching(named({shape}, subject), false), std::back_inserter(found));
        } catch (const std::invalid_argument&) {
          if (++refusals == subjects_.size()) {
            throw;
          }
        }
      }
    }
    return found;
  }

  Words suite_shapes(const std::string& list, size_t most) {
    const bool is_edges = list == "edges";
    Words found;
    for (const std::string& subject : subjects_) {
      const cases::TuningSuite suite = suite_of(Subject(subject));
      const Words& timed = list == "search" ? suite.search : suite.held_out;
      // A plan has many kernels, so each brings only a few of its shapes.
      std::ranges::copy(reaching(named(is_edges ? suite.edges : timed, subject), is_edges,
                                 is_plan_ ? std::min<size_t>(most, is_edges ? 3 : 1) : most),
                        std::back_inserter(found));
    }
    // A GPU may never choose some class, but a variant that runs must have shapes of every kind.
    if (found.empty() && (list != "search" || !device_.is_gpu())) {
      throw std::invalid_argument("no shape in the suite's list \"" + list + "\" runs " +
                                  join(subjects_));
    }
    return found;
  }

  /// What is held out from a search on a user's shapes: the same, with the largest size changed.
  Words neighbours(const Words& shapes) {
    Words found;
    for (const std::string& shape : shapes) {
      const Shape sizes = cases::ShapeText(shape).sizes();
      const int64_t* largest = std::ranges::max_element(sizes);
      for (const int sign : {-1, 1}) {
        Words numbers;
        for (const int64_t& size : sizes) {
          numbers.push_back(std::to_string(size + (&size == largest ? sign * (size / 8 + 1) : 0)));
        }
        const std::string text =
            join(numbers, "x") + shape.substr(std::min(shape.find(','), shape.size()));
        try {
          std::ranges::copy(reaching({text}, false), std::back_inserter(found));
        } catch (const std::invalid_argument&) {
          continue;  // Not every neighbour of a legal shape is legal.
        }
      }
    }
    return found;
  }

  const LoadedKernel& loaded(const std::string& object) {
    const std::string_view subject = subjects_[0];
    return kernels_.try_emplace(object, object, subject.substr(0, subject.find('/'))).first->second;
  }

  Words run_candidate(const std::string& command, const std::string& shape,
                      const std::string& object, const std::string& argument) {
    if (command == "check" && argument == "everywhere") {
      for (const Placement placement : cases::all_placements) {
        prepared(shape, placement);
      }
    }
    Case& call = prepared(shape);
    try {
      const AppliedThresholds applied(operator_, is_plan_ ? split(read_file(object)) : Words{});
      const auto on_threads = [&](int threads) {
        return is_plan_ ? device_.context(threads) : loaded(object).in(device_.context(threads));
      };
      if (command == "arguments") {
        return loaded(object).largest_call(call, device_.context(1));
      }
      if (command == "time") {
        const Context context = on_threads(std::stoi(argument));
        const bool is_cold = std::exchange(last_timed_, &call) != &call || device_.is_gpu();
        return {time([&] { call.run(context); }, is_cold)};
      }
      for (const Placement placement : cases::all_placements) {
        if (argument == "everywhere" || placement == Placement::at_start) {
          // Threads show tasks that overlap.
          const Context context = on_threads(0);
          if (const std::string fault = prepared(shape, placement).check(context); !fault.empty()) {
            throw WrongResult(fault);
          }
        }
      }
      return {};
    } catch (const std::exception& error) {
      throw WrongResult(error.what());
    }
  }

  /// The best of up to three batches of calls, since a disturbance can only slow one. Batches grow
  /// until they are long enough, and those before warm the caches.
  [[nodiscard]] std::string time(const std::function<void()>& work, bool is_cold) const {
    if (is_cold) {
      work();
      device_.wait();
    }
    const Budget sample(4 * batch_seconds);
    double best = INFINITY;
    for (int64_t calls = 1, batches = 0; batches == 0 || (batches < 3 && !sample.is_over());) {
      const Budget batch(batch_seconds);
      for (int64_t call = 0; call < calls; ++call) {
        work();
      }
      device_.wait();
      const double each = batch.spent() / static_cast<double>(calls);
      if (batch.is_over()) {
        best = std::min(best, each);
        ++batches;
      } else {
        calls = std::max(calls + 1, static_cast<int64_t>(1.2 * batch_seconds / (each + 1e-9)));
      }
    }
    std::ostringstream text;
    text << best;
    return text.str();
  }

  std::string operator_;
  bool is_plan_;
  Device device_;
  Words subjects_;  ///< Each as kernel/class.
  std::map<std::pair<std::string, Placement>, std::unique_ptr<Case>> cases_;
  std::map<std::string, LoadedKernel> kernels_;
  const Case* last_timed_ = nullptr;
};

void serve(const Words& arguments) {
  std::optional<Server> server;
  for (std::string line; std::getline(std::cin, line);) {
    std::string answer;
    try {
      if (!server.has_value()) {
        server.emplace(arguments);
      }
      const Words words = split(line);
      answer = "ok " + join(server->answer(words.at(0), {words.begin() + 1, words.end()}));
    } catch (const WrongResult& error) {
      answer = std::string("wrong ") + error.what();
    } catch (const std::exception& error) {
      answer = std::string("error ") + error.what();
    }
    std::cout << join(split(answer)) << '\n' << std::flush;
  }
}

}  // namespace
}  // namespace sylvite::tuner

int main(int argc, char** argv) {
  try {
    if (argc == 1) {
      std::cout << to_string(sylvite::isa()) << '\n';
    } else {
      sylvite::tuner::serve({argv + 1, argv + argc});
    }
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
