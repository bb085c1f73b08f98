#include "tuner/options.h"

#include <getopt.h>

#include <array>
#include <charconv>
#include <iostream>
#include <map>
#include <string_view>

#include "runtime/thread_limits.h"

namespace sylvite::tuner {
namespace {

constexpr std::string_view usage = R"(usage: ./dev tune [STEP] KERNEL... [OPTION...]
Searches schedule parameters. KERNEL is an operator, a kernel, kernel/class or "all".
Stop it at any time: the same command resumes. docs/tuning.md is the manual.

STEP, if not the whole search:
  build             only compile candidates
  measure           only check and time what was built; KERNEL may be left out
  baselines         compare with Halide's autoschedulers

  --shape SHAPE     tune for this shape, such as 784x128x1152; may be repeated
  --seconds N       the time for everything (default: 60 for each kernel and class)
  --out FILE        the tuning file to start from and improve (default: schedules/tuned/TARGET.txt)
  --target TARGET   such as avx2 or cuda (default: the best of this CPU)
  --threads N       the threads of each timed call (default: 1)
  --jobs N          compile this many at once (default: one for each core)
  --candidates N    the most to add for each kernel and class (default: any; 40 for `build`)
  --bundle FOLDER   work in this folder, which another machine can measure
  --cold            start from the file's line alone, with no hint from the defaults or other lines
  --patience N      the seconds after which a candidate counts as hung (default: 10)
  --kernels FILE    the kernels.json of another build
)";

template <class T>
T positive(const std::string& name, std::string_view text, int most) {
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end() || !(value > 0) || value > most) {
    throw std::runtime_error("--" + name + " is \"" + std::string(text) + "\" but must be a " +
                             (std::is_integral_v<T> ? "whole " : "") +
                             "number above 0 and at most " + std::to_string(most));
  }
  return value;
}

/// A space between two digits is no padding: "8 64" must not become 864.
std::string without_spaces(const std::string& shape) {
  std::string text;
  for (const std::string& word : split(shape)) {
    const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
    if (!text.empty() && is_digit(text.back()) && is_digit(word.front())) {
      throw std::runtime_error("--shape is \"" + shape + "\" but must have an x between its sizes");
    }
    text += word;
  }
  return text;
}

void set_option(Options& options, const std::string& name, const std::string& value) {
  if (name == "shape") {
    options.shapes.push_back(without_spaces(value));
  } else if (name == "seconds") {
    options.seconds = positive<double>(name, value, 1'000'000);
  } else if (name == "out") {
    options.out = std::filesystem::absolute(value);
  } else if (name == "target") {
    options.target = value;
  } else if (name == "threads") {
    options.threads = positive<int>(name, value, 256);
  } else if (name == "jobs") {
    options.jobs = positive<int>(name, value, 1024);
  } else if (name == "candidates") {
    options.candidates = positive<int>(name, value, 100'000);
  } else if (name == "bundle") {
    options.bundle = std::filesystem::absolute(value);
  } else if (name == "patience") {
    options.patience = positive<double>(name, value, 3600);
  } else if (name == "kernels") {
    options.table = std::filesystem::absolute(value);
  } else {
    options.is_cold = true;
  }
}

}  // namespace

std::optional<Options> parse_options(int argc, char** argv) {
  const auto with_value = [](const char* name) { return option{name, required_argument, {}, 0}; };
  const std::array known = {with_value("shape"),
                            with_value("seconds"),
                            with_value("out"),
                            with_value("target"),
                            with_value("threads"),
                            with_value("jobs"),
                            with_value("candidates"),
                            with_value("bundle"),
                            with_value("patience"),
                            with_value("kernels"),
                            option{"cold", no_argument, {}, 0},
                            option{"help", no_argument, {}, 'h'},
                            option{}};
  Options options;
  options.jobs = runtime::available_cpus();
  options.table = std::filesystem::read_symlink("/proc/self/exe").replace_filename("kernels.json");
  int index = 0;
  for (int code = getopt_long(argc, argv, "h", known.data(), &index); code != -1;
       code = getopt_long(argc, argv, "h", known.data(), &index)) {
    if (code == 'h') {
      std::cout << usage;
      return std::nullopt;
    }
    if (code != 0) {
      throw std::runtime_error("--help lists the options");
    }
    const std::string name = known.at(index).name, value = optarg != nullptr ? optarg : "on";
    if (split(value).empty()) {
      throw std::runtime_error("--" + name + " is empty");
    }
    set_option(options, name, value);
  }

  options.kernels = {argv + optind, argv + argc};
  const std::map<std::string, Step> steps = {
      {"build", Step::build}, {"measure", Step::measure}, {"baselines", Step::baselines}};
  if (!options.kernels.empty() && steps.contains(options.kernels[0])) {
    options.step = steps.at(options.kernels[0]);
    options.kernels.erase(options.kernels.begin());
  }
  if (options.kernels.empty()) {
    if (options.step != Step::measure) {
      throw std::runtime_error("name a kernel\n" + std::string(usage));
    }
    options.kernels = {"all"};
  }
  return options;
}

}  // namespace sylvite::tuner
