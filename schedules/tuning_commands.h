// What a generator program does for tuning: it checks settings against its Tunables, answers the
// tuner's questions, and applies an autoscheduler. Only generators/main.cpp includes this.
#pragma once

#include <Halide.h>
#include <dlfcn.h>

#include <algorithm>
#include <charconv>
#include <fstream>
#include <iostream>
#include <iterator>
#include <span>
#include <sstream>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "schedules/tunable.h"

namespace sylvite::generator_side {

using Halide::Internal::AbstractGenerator;
using Halide::Internal::AbstractGeneratorPtr;
using Halide::Internal::join_strings;
using Words = std::vector<std::string>;

inline std::pair<std::string, std::string> split_setting(const std::string& setting) {
  const size_t equals = setting.find('=');
  return {setting.substr(0, equals), setting.substr(equals + 1)};
}

inline Words read_words(std::istream& stream) {
  return {std::istream_iterator<std::string>(stream), {}};
}

/// The word after `flag`; empty if there is none.
inline std::string value_after(const Words& words, const std::string& flag) {
  const auto found = std::ranges::find(words, flag);
  return words.end() - found > 1 ? found[1] : "";
}

struct KernelArgument {
  std::string name;
  Halide::Parameter parameter;
  bool is_input;
};

inline std::vector<KernelArgument> kernel_arguments(AbstractGenerator& generator) {
  std::vector<KernelArgument> arguments;
  for (const AbstractGenerator::ArgInfo& info : generator.arginfos()) {
    if (info.dir != Halide::Internal::ArgInfoDirection::Input) {
      const Halide::Func out = generator.output_func(info.name).at(0);
      arguments.push_back({info.name, out.output_buffer().parameter(), false});
      continue;
    }
    // An array, such as a window's axis, is one argument for each element: name_0, name_1 and so
    // on.
    const std::vector<Halide::Parameter> elements = generator.input_parameter(info.name);
    for (const Halide::Parameter& element : elements) {
      arguments.push_back({elements.size() == 1 ? info.name : element.name(), element, true});
    }
  }
  return arguments;
}

inline std::vector<Halide::Argument> inputs_of(const std::vector<KernelArgument>& arguments) {
  using Halide::Argument;
  std::vector<Argument> inputs;
  for (const auto& [name, parameter, is_input] : arguments) {
    if (is_input) {
      inputs.emplace_back(parameter.name(),
                          parameter.is_buffer() ? Argument::InputBuffer : Argument::InputScalar,
                          parameter.type(), parameter.dimensions(), Halide::ArgumentEstimates{});
    }
  }
  return inputs;
}

inline void check_value(const TunableDeclaration& tunable, const std::string& value) {
  const std::string start = tunable.name + " is \"" + value + "\" but must be ";
  if (const auto range = tunable.range) {
    int number = 0;
    const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), number);
    if (error != std::errc() || end != value.data() + value.size() || number < range->lowest ||
        number > range->highest) {
      throw std::invalid_argument(start + "a whole number from " + std::to_string(range->lowest) +
                                  " to " + std::to_string(range->highest));
    }
  } else if (std::ranges::count(tunable.choices, value) == 0 &&
             !(tunable.choices.back() == "true" && (value == "True" || value == "False"))) {
    throw std::invalid_argument(start + "one of: " + join_strings(tunable.choices, ", "));
  }
}

/// Checks the words that set a Tunable of the last generator. A tuning file may set nothing else,
/// since other parameters change what is computed.
inline void check_settings(std::span<const std::string> words, bool only_tunables) {
  const std::vector<TunableDeclaration>& tunables = tuning_notes.declarations;
  for (const std::string& word : words) {
    const auto [key, value] = split_setting(word);
    const auto tunable = std::ranges::find(tunables, key, &TunableDeclaration::name);
    if (tunable != tunables.end() && key != word) {
      check_value(*tunable, value);
    } else if (only_tunables) {
      Words names;
      std::ranges::transform(tunables, std::back_inserter(names), &TunableDeclaration::name);
      throw std::invalid_argument("the key is \"" + key + "\" but this kernel has " +
                                  (names.empty() ? "none" : "only: " + join_strings(names, ", ")));
    }
  }
}

/// The line of a tuning file that a function's settings come from. CMake leaves it in the working
/// folder as FUNCTION.origin, because on the command line a moved line would cause a rebuild.
struct Origin {
  explicit Origin(const std::string& function) {
    std::ifstream file(function + ".origin");
    std::getline(file, place);
    settings = read_words(file);
  }

  void check() const {
    try {
      check_settings(settings, true);
    } catch (const std::invalid_argument& error) {
      throw std::invalid_argument(place + ": " + error.what());
    }
  }

  std::string place;
  Words settings;
};

inline AbstractGeneratorPtr create_generator(const std::string& name,
                                             const Halide::GeneratorContext& context) {
  tuning_notes = {};
  AbstractGeneratorPtr generator = Halide::Internal::GeneratorRegistry::create(name, context);
  if (!generator) {
    throw std::invalid_argument("this program has no generator named " + name);
  }
  return generator;
}

/// From Halide's own arguments: -g NAME target=TARGET KEY=VALUE...
inline AbstractGeneratorPtr create_generator(const Words& words, const Words& tuned = {}) {
  const auto target = std::ranges::find_if(words, [](auto& w) { return w.starts_with("target="); });
  if (target == words.end()) {
    throw std::invalid_argument("the arguments lack target=");
  }
  AbstractGeneratorPtr generator =
      create_generator(value_after(words, "-g"),
                       Halide::GeneratorContext(Halide::Target(split_setting(*target).second)));
  check_settings(tuned, true);
  for (const Words& settings : {Words(target + 1, words.end()), tuned}) {
    for (const std::string& setting : settings) {
      const auto [key, value] = split_setting(setting);
      generator->set_generatorparam_value(key, value);
    }
  }
  return generator;
}

/// Answers "parameters" with those that the kernel table leaves free, and "screen KEY=VALUE..."
/// with whether the schedule takes these settings. Neither generates code, so both are quick.
inline std::string answer(const Words& words, const Words& request) {
  const auto generator = create_generator(words, {request.begin() + 1, request.end()});
  if (request.front() == "screen") {
    generator->build_pipeline();
    return tuning_notes.objection.empty() ? "ok" : "hopeless " + tuning_notes.objection;
  }
  std::ostringstream text;
  text << "ok " << HALIDE_VERSION_MAJOR << '.' << HALIDE_VERSION_MINOR << '.'
       << HALIDE_VERSION_PATCH;
  for (const TunableDeclaration& tunable : tuning_notes.declarations) {
    if (std::ranges::none_of(words, [&](auto& w) { return w.starts_with(tunable.name + "="); })) {
      text << ' ' << tunable.name << ' ' << tunable.default_value << ' '
           << join_strings(tunable.choices, ",");
    }
  }
  return text.str();
}

inline void answer_tuner(const Words& words) {
  for (std::string request; std::getline(std::cin, request);) {
    std::string text;
    try {
      std::istringstream stream(request);
      text = answer(words, read_words(stream));
    } catch (const Halide::Error& error) {
      text = std::string("refused ") + error.what();
    } catch (const std::invalid_argument& error) {
      text = std::string("refused ") + error.what();
    }
    std::ranges::replace(text, '\n', ' ');
    std::cout << text << '\n' << std::flush;
  }
}

/// Runs a generator's algorithm without its schedule, which Halide offers only to subclasses.
struct AlgorithmAlone : Halide::Internal::GeneratorBase {
  static Halide::Pipeline of(AbstractGenerator& generator) {
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-static-cast-downcast): Halide may lack RTTI.
    auto& base = static_cast<GeneratorBase&>(generator);
    const std::vector<ArgInfo> arguments = generator.arginfos();  // This calls configure().
    (base.*&AlgorithmAlone::call_generate)();
    std::vector<Halide::Func> outputs;
    for (const ArgInfo& info : arguments) {
      if (info.dir == Halide::Internal::ArgInfoDirection::Output) {
        outputs.push_back(generator.output_func(info.name).at(0));
      }
    }
    return outputs;
  }
};

/// `text` is a scalar's value, or a buffer's extents from the innermost, as in 64x128.
inline void set_estimate(AbstractGenerator& generator, KernelArgument& argument,
                         const std::string& text) {
  Halide::Parameter& parameter = argument.parameter;
  if (!parameter.is_buffer()) {
    parameter.set_estimate(Halide::Internal::make_const(parameter.type(), std::stod(text)));
    return;
  }
  const Words extents = Halide::Internal::split_string(text, "x");
  for (int d = 0; d < parameter.dimensions(); ++d) {
    const int extent = std::stoi(extents.at(d));
    parameter.set_min_constraint_estimate(d, 0);
    parameter.set_extent_constraint_estimate(d, extent);
    if (!argument.is_input) {
      Halide::Func out = generator.output_func(argument.name).at(0);
      out.set_estimate(out.args().at(d), 0, extent);
    }
  }
}

/// Halide's wheel keeps the plugins beside the library, where dlopen does not look.
inline void load_autoscheduler(std::string name) {
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&Halide::load_plugin), &library);
  const std::string path = library.dli_fname;
  Halide::load_plugin(path.substr(0, path.rfind('/') + 1) + "libautoschedule_" + name + ".so");
}

/// Takes Halide's own arguments, then: --autoschedule NAME THREADS ESTIMATE..., with one estimate
/// for each argument of the kernel. Writes FUNCTION.o.
inline void autoschedule(const Words& words) {
  const auto flag = std::ranges::find(words, "--autoschedule");
  const Words own(flag + 1, words.end());
  const AbstractGeneratorPtr generator = create_generator({words.begin(), flag});
  Halide::Pipeline pipeline = AlgorithmAlone::of(*generator);
  for (const Halide::Func& out : pipeline.outputs()) {
    for (const auto& [name, stage] : Halide::Internal::find_transitive_calls(out.function())) {
      if (stage.has_extern_definition()) {
        throw std::invalid_argument(name + " is an extern stage, so it has a schedule already");
      }
    }
  }
  std::vector<KernelArgument> arguments = kernel_arguments(*generator);
  for (size_t i = 0; i < arguments.size(); ++i) {
    set_estimate(*generator, arguments[i], own.at(i + 2));
  }

  load_autoscheduler(own.at(0));
  const Halide::Target target = generator->context().target();
  pipeline.apply_autoscheduler(target, {own.at(0), {{"parallelism", own.at(1)}}});
  const std::string function = value_after(words, "-f");
  pipeline.compile_to_object(function + ".o", inputs_of(arguments), function, target);
}

}  // namespace sylvite::generator_side
