// sylvite_trial runs candidates for the tuner, through the public API and on the tests' cases. It
// is a process of its own because they may crash or hang.
//     sylvite_trial                              prints the best target
//     sylvite_trial OPERATOR KERNEL CLASS TARGET  answers each line with "ok", "wrong" or "error"

#include <algorithm>
#include <cmath>
#include <iostream>
#include <map>
#include <memory>
#include <sstream>

#include "tests/cases/probe.h"
#include "tests/cases/tuning.h"
#include "tuner/system.h"
#include "tuner/trial_device.h"
#include "tuner/trial_kernel.h"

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

class Server {
 public:
  explicit Server(const Words& arguments)
      : kernel_(arguments.at(1)),
        shape_class_(arguments.at(2)),
        device_(arguments.at(3)),
        suite_(cases::TuningSuites::find(arguments.at(0),
                                         {kernel_, shape_class_, device_.is_gpu()})) {}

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
      return reaching(words, false);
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
      const auto work = device_.limit(suite_.limit, prepared(shape).work());
      return work ? Words{time(work, true)} : Words{};
    }
    return run_candidate(command, shape, words.at(1), words.back());
  }

 private:
  [[nodiscard]] std::unique_ptr<Case> make(const std::string& shape, Placement placement) const {
    const auto refuse = [&](const std::string& reason) {
      return std::invalid_argument("the shape " + shape + " is refused: " + reason +
                                   ". The form is " + suite_.syntax);
    };
    try {
      cases::ShapeText text(shape);
      std::unique_ptr<Case> made = suite_.make_case(text, placement);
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
    const std::string prefix = kernel_ + "/" + (in_any_class ? "" : shape_class_ + "/");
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

  Words suite_shapes(const std::string& list, size_t most) {
    const Words found =
        list == "edges" ? reaching(suite_.edges, true, most)
                        : reaching(list == "search" ? suite_.search : suite_.held_out, false, most);
    // A GPU may never choose some class, but a variant that runs must have shapes of every kind.
    if (found.empty() && (list != "search" || !device_.is_gpu())) {
      throw std::invalid_argument("no shape in the suite's list \"" + list + "\" runs " + kernel_ +
                                  "/" + shape_class_);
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

  Words run_candidate(const std::string& command, const std::string& shape,
                      const std::string& object, const std::string& argument) {
    if (command == "check" && argument == "everywhere") {
      for (const Placement placement : cases::all_placements) {
        prepared(shape, placement);
      }
    }
    Case& call = prepared(shape);
    try {
      const LoadedKernel& candidate = kernels_.try_emplace(object, object, kernel_).first->second;
      if (command == "arguments") {
        return candidate.largest_call(call, device_.context(1));
      }
      if (command == "time") {
        const Context context = candidate.in(device_.context(std::stoi(argument)));
        const bool is_cold = std::exchange(last_timed_, &call) != &call || device_.is_gpu();
        return {time([&] { call.run(context); }, is_cold)};
      }
      for (const Placement placement : cases::all_placements) {
        if (argument == "everywhere" || placement == Placement::at_start) {
          // Threads show tasks that overlap.
          const Context context = candidate.in(device_.context(0));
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

  std::string kernel_, shape_class_;
  Device device_;
  cases::TuningSuite suite_;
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
