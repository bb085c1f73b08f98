// Random calls of every operator, valid and invalid. Each is a function of its seed.

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <iostream>
#include <iterator>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "kernel_table.h"
#include "runtime/thread_limits.h"
#include "tests/cases/probe.h"
#include "tests/stress/array.h"
#include "tests/stress/trials.h"

namespace sylvite::stress {
namespace {

constexpr std::string_view usage = R"(usage: sylvite_stress KIND COUNT [FIRST_SEED]
KIND is mixed, reference, layout, empty, view, array, value, threads, huge or hash.
With a COUNT of 1, the call is shown and runs in this process, as a debugger needs.
)";

struct Kind {
  std::string_view name;
  std::string (*run)(const Trial&);
  int share;  ///< Of a mixed run, in 256ths.
};

constexpr auto kinds = std::to_array<Kind>({{"reference", compare_with_reference, 128},
                                            {"layout", rearrange_arrays, 48},
                                            {"empty", empty_the_batch, 3},
                                            {"view", spoil_a_view, 36},
                                            {"array", spoil_an_array, 14},
                                            {"value", spoil_a_value, 26},
                                            {"threads", share_among_threads, 1},
                                            {"huge", enlarge_the_batch, 0},
                                            {"hash", print_hash, 0}});

const Kind& draw_kind(std::string_view wanted, cases::Random& random) {
  int left = static_cast<int>(random() % 256);
  return *std::ranges::find_if(kinds, [&](const Kind& kind) {
    return wanted == "mixed" ? (left -= kind.share) < 0 : kind.name == wanted;
  });
}

/// Each size takes about as much of a run's time.
int64_t draw_budget(cases::Random& random) {
  if (random() % 64 != 0) {
    return 10'000;
  }
  return random() % 16 != 0 ? 500'000 : 8'000'000;
}

/// Runs the tasks last first on the calling thread, which shares out work without waking any.
class SerialExecutor : public Executor {
 public:
  explicit SerialExecutor(int threads) : threads_(threads) {}

  [[nodiscard]] int concurrency() const override { return threads_; }
  void run(int count, const std::function<void(int)>& task) override {
    while (count > 0) {
      task(--count);
    }
  }

 private:
  int threads_;
};

/// Forces a shape class, and switches routes off. Unlike cases::Probe it takes no lock, which would
/// hide races from TSan.
struct Steering : runtime::DispatchProbe {
  runtime::ShapeClass choose(runtime::ShapeClass wanted) override {
    return forced_class < std::size(kernels::shape_class_names)
               ? static_cast<runtime::ShapeClass>(forced_class)
               : wanted;
  }
  void running(std::string_view /*variant*/) override {}
  bool allows(std::string_view route) override { return !routes_off.contains(route); }

  size_t forced_class = 0;
  std::set<std::string_view> routes_off;
};

/// While it lives, about half the routes are off, and the thresholds are anywhere in their ranges.
class RandomPlans {
 public:
  RandomPlans(Steering& steering, cases::Random& random) : steering_(steering) {
    for (const std::string_view route : kernels::route_names) {
      if (random() % 2 == 0) {
        steering.routes_off.insert(route);
      }
    }
    for (runtime::Threshold* threshold : kernels::all_thresholds) {
      usual_.push_back(*threshold);
      // Small values are as likely as large ones, since the calls are small.
      const int64_t range = int64_t{threshold->most} - threshold->least;
      const auto bits = static_cast<int64_t>(std::bit_width<uint64_t>(range));
      const int64_t above = random.between(0, range >> random.between(0, bits));
      threshold->values.fill(static_cast<int32_t>(threshold->least + above));
    }
  }
  RandomPlans(const RandomPlans&) = delete;
  RandomPlans& operator=(const RandomPlans&) = delete;
  ~RandomPlans() {
    steering_.routes_off.clear();
    auto usual = usual_.begin();
    for (runtime::Threshold* threshold : kernels::all_thresholds) {
      *threshold = *usual++;
    }
  }

 private:
  Steering& steering_;
  std::vector<runtime::Threshold> usual_;
};

void show_nothing(const Arguments& /*arguments*/) {}

void show_arrays(const Arguments& arguments) {
  std::cout << "call with";
  for (const Arguments::Array& array : arguments.arrays) {
    const AnyView& view = array.view;
    std::cout << "\n  " << array.name << ": " << view.data() << ", type "
              << static_cast<int>(view.type().kind) << '/' << int{view.type().bytes} << ", shape "
              << to_string(view.extents()) << ", strides " << to_string(view.strides());
  }
  std::cout << '\n';
}

/// Of many operations with a batch, that which looks quickest for the size of its largest array.
/// That is an input in one round of the operators, and an output in the next. There may be none.
Operation draw_quick_operation(uint64_t seed, cases::Random& random) {
  constexpr int64_t row_cost = 100, sample_cost = 5000;
  const bool wants_output = seed / operator_count() % 2 == 1;
  Operation quickest;
  int64_t least = 30'000;  // For 100 elements. Anything slower would take minutes.
  for (int attempt = 0; attempt < 500; ++attempt) {
    const Operation operation = draw_operation(seed, random, 100'000);
    int64_t cost = operation.work, largest = 0;
    bool is_output = false;
    for (const Operand& operand : operation.operands) {
      if (const Shape& shape = operand.shape; operand.is(batched)) {
        const int64_t elements = element_count(shape);
        cost += elements + row_cost * elements / shape[shape.size() - 1] + sample_cost * shape[0];
        is_output = elements > largest ? operand.is(output) : is_output;
        largest = std::max(largest, elements);
      }
    }
    if (largest > 0 && is_output == wants_output && 100 * cost / largest < least) {
      least = 100 * cost / largest;
      quickest = operation;
    }
  }
  return quickest;
}

/// Returns whether the call passed, and says why not.
bool passes(std::string_view wanted, uint64_t seed, bool is_shown) {
  cases::Random random(cases::Random{seed}());
  const Kind& kind = draw_kind(wanted, random);
  const bool is_huge = kind.run == enlarge_the_batch;
  const std::vector<Isa> isas = cases::usable_isas();
  const Isa isa = isas[is_huge ? isas.size() - 1 : random() % isas.size()];
  SerialExecutor executor(static_cast<int>(random.between(1, random() % 2 == 0 ? 1 : 9)));
  const Context context =
      (random() % 128 == 0 || is_huge ? Context::cpu(2) : Context::cpu(executor)).with_max_isa(isa);
  static Steering steering;
  steering.forced_class =
      is_huge ? SIZE_MAX : random() % (2 * std::size(kernels::shape_class_names));
  runtime::dispatch_probe = &steering;
  std::optional<RandomPlans> random_plans;
  if (kind.run == compare_with_reference && random() % 2 == 0) {
    random_plans.emplace(steering, random);
  }

  std::string_view name;
  std::string failure;
  try {
    const int64_t budget = draw_budget(random);
    const Operation operation =
        is_huge ? draw_quick_operation(seed, random) : draw_operation(seed, random, budget);
    if (!operation.call) {
      return true;
    }
    name = operation.name;
    if (is_shown) {
      std::cout << kind.name << " trial of " << name << " on " << to_string(isa) << " with "
                << context.threads() << " threads\n";
    }
    failure = kind.run({random, operation, context, seed, is_shown ? show_arrays : show_nothing});
  } catch (const std::exception& error) {
    failure = std::string("it threw: ") + error.what();
  }
  if (!failure.empty()) {
    std::cout << name << ", " << kind.name << " trial: " << failure << '\n';
  }
  return failure.empty();
}

/// Runs the seeds in a child, so that a crash or a hang names its seed too, and the run goes on.
int count_failures(const char* program, std::string_view kind, uint64_t first, uint64_t end) {
  constexpr int most_failures = 30, seconds_for_a_call = 600;
  void* shared =
      mmap(nullptr, sizeof(first), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  std::atomic<uint64_t>& seed = *new (shared) std::atomic(first);
  int failures = 0;
  for (; seed < end && failures < most_failures; ++seed) {
    const pid_t child = fork();
    if (child == 0) {
      for (; seed < end; ++seed) {
        alarm(seconds_for_a_call);
        if (!passes(kind, seed, false)) {
          _exit(1);
        }
      }
      std::exit(0);  // The sanitizers report as a process exits.
    }
    int status = -1;
    if (waitpid(child, &status, 0) != child || status != 0) {
      ++failures;
      std::cout << (WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "Failed")
                << (seed < end ? "" : " at exit, after this seed") << "; replay with: " << program
                << ' ' << kind << " 1 " << std::min<uint64_t>(seed, end - 1) << '\n';
    }
  }
  return failures;
}

}  // namespace
}  // namespace sylvite::stress

int main(int argc, char** argv) try {
  using namespace sylvite::stress;
  const std::vector<std::string> words(argv, argv + argc);
  const std::string& kind = words.at(1);
  const uint64_t count = std::stoull(words.at(2)), first = argc > 3 ? std::stoull(words[3]) : 0;
  if (kind != "mixed" && std::ranges::find(kinds, kind, &Kind::name) == kinds.end()) {
    throw std::invalid_argument(kind);
  }
  std::cout << std::unitbuf;
  if (kind != "huge") {
    sylvite::runtime::min_nanoseconds_per_thread = 1e-3;
  }
  if (count == 1) {
    return passes(kind, first, true) ? 0 : 1;
  }
  const int failures = count_failures(argv[0], kind, first, first + count);
  std::cout << failures << " failures in " << count << " trials of " << operator_count()
            << " operators\n";
  return failures == 0 ? 0 : 1;
} catch (const std::logic_error&) {
  std::cerr << sylvite::stress::usage;
  return 2;
}
