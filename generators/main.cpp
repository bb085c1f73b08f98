// The command line of every generator program: Halide's own, or, for sylvite_add_kernel,
//     PROGRAM --custom GENERATOR FUNCTION TARGET [KEY=VALUE...] --shape [ARGUMENT=SIZES...]
// which writes FUNCTION.o, .stmt and .inc. Sizes are fixed from outside, after the generator has
// run, so no generator needs to know of it. The tuner also uses --answer and --autoschedule.

#include <Halide.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <span>
#include <sstream>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "schedules/tuning_commands.h"

namespace {

using namespace Halide;
using namespace sylvite::generator_side;
using Internal::split_string;

/// How many sizes SHAPE takes for it: 0 if it cannot be fixed.
size_t size_count(const Parameter& parameter) {
  if (parameter.is_buffer()) {
    return parameter.dimensions();
  }
  return parameter.type() == Int(32) ? 1 : 0;
}

std::string shape_usage(const std::vector<KernelArgument>& arguments) {
  std::string usage = "this kernel takes";
  for (const auto& [name, parameter, is_input] : arguments) {
    for (size_t axis = 0; axis < size_count(parameter); ++axis) {
      usage += axis == 0 ? " " + name + "=_" : "x_";
    }
  }
  return usage + ", with numbers for any of the _";
}

/// Applies one ARGUMENT=SIZES, and lists what it fixed as CustomKernel::Constant initialisers.
void fix_sizes(std::vector<KernelArgument>& arguments, const std::string& setting,
               std::vector<std::string>& constants) {
  const auto fail = [&](const std::string& rule) {
    throw std::invalid_argument("SHAPE has " + setting + " but " + rule);
  };
  const auto [name, text] = split_setting(setting);
  const std::vector<std::string> sizes = split_string(text, "x");
  const auto argument = std::ranges::find(arguments, name, &KernelArgument::name);
  if (argument == arguments.end() || sizes.size() != size_count(argument->parameter)) {
    fail(shape_usage(arguments));
  }
  Parameter& parameter = argument->parameter;
  for (int axis = 0; std::cmp_less(axis, sizes.size()); ++axis) {
    if (sizes[axis] == "_") {
      continue;
    }
    int32_t size = 0;
    if (!(std::istringstream(sizes[axis]) >> size) || (parameter.is_buffer() && size < 1)) {
      fail("a size must be from 1 to 2147483647");
    }
    if (parameter.is_buffer()) {
      const int dimension = parameter.dimensions() - 1 - axis;
      const Expr own = parameter.extent_constraint(dimension);
      if (const auto extent = Internal::as_const_int(own); extent && *extent != size) {
        fail("axis " + std::to_string(axis) + " is always " + std::to_string(*extent));
      }
      parameter.set_extent_constraint(dimension, size);
    } else {
      parameter.set_min_value(size);
      parameter.set_max_value(size);
    }
    // The user context comes first in argv.
    std::ostringstream constant;
    constant << "{\"" << name << "\", " << argument - arguments.begin() + 1 << ", "
             << (parameter.is_buffer() ? axis : -1) << ", " << size << "}";
    constants.push_back(constant.str());
  }
}

Target without_build_features(Target target) {
  target.set_features(
      {Target::UserContext, Target::NoBoundsQuery, Target::NoRuntime, Target::LargeBuffers}, false);
  return target;
}

void compile_custom_kernel(const std::vector<std::string>& words) {
  const std::string& function = words.at(1);
  const Target target(words.at(2));
  const auto generator = create_generator(words.at(0), GeneratorContext(target));
  const auto shape = std::ranges::find(words, "--shape");
  Origin(function).check();
  check_settings({words.begin() + 3, shape}, false);
  for (const std::string& setting : std::span(words.begin() + 3, shape)) {
    const auto [key, value] = split_setting(setting);
    generator->set_generatorparam_value(key, value);
  }

  Pipeline pipeline = generator->build_pipeline();
  std::vector<KernelArgument> arguments = kernel_arguments(*generator);
  std::vector<std::string> constants;
  for (const std::string& setting :
       std::span(shape + (shape != words.end() ? 1 : 0), words.end())) {
    fix_sizes(arguments, setting, constants);
  }
  pipeline.compile_to(
      {{OutputFileType::object, function + ".o"}, {OutputFileType::stmt, function + ".stmt"}},
      inputs_of(arguments), function, target);

  std::ofstream(function + ".inc")
      << "#define SYLVITE_TARGET \"" << without_build_features(target).to_string() << "\"\n"
      << "#define SYLVITE_CONSTANTS " << Internal::join_strings(constants, ", ") << "\n"
      << "#define SYLVITE_CONSTANT_COUNT " << constants.size() << "\n";
}

/// Halide's own command line, with the settings checked.
class CheckedGenerators : public Internal::GeneratorFactoryProvider {
 public:
  explicit CheckedGenerators(const Words& words)
      : words_(words), origin_(value_after(words, "-f")) {}

  [[nodiscard]] Words enumerate() const override {
    return Internal::GeneratorRegistry::enumerate();
  }

  [[nodiscard]] AbstractGeneratorPtr create(const std::string& name,
                                            const GeneratorContext& context) const override {
    try {
      AbstractGeneratorPtr generator = create_generator(name, context);
      origin_.check();
      check_settings(words_, false);
      return generator;
    } catch (const std::invalid_argument& error) {
      // Halide would call it an unhandled exception.
      std::cerr << error.what() << '\n';
      std::exit(EXIT_FAILURE);
    }
  }

  int run(int argc, char** argv) const {
    const int status = Internal::generate_filter_main(argc, argv, *this);
    if (status != 0 && !origin_.place.empty()) {
      std::cerr << origin_.place << ": the settings come from this line\n";
    }
    return status;
  }

 private:
  Words words_;
  Origin origin_;
};

}  // namespace

int main(int argc, char** argv) {
  const Words words(argv + 1, argv + argc);
  const bool is_custom = !words.empty() && words[0] == "--custom";
  const char* prefix = is_custom ? "sylvite_add_kernel: " : "";
  try {
    if (is_custom) {
      compile_custom_kernel({words.begin() + 1, words.end()});
    } else if (!words.empty() && words[0] == "--answer") {
      answer_tuner(words);
    } else if (std::ranges::count(words, "--autoschedule") != 0) {
      autoschedule(words);
    } else {
      return CheckedGenerators(words).run(argc, argv);
    }
    return 0;
  } catch (const Halide::Error& error) {
    std::cerr << prefix << error.what() << '\n';
  } catch (const std::exception& error) {
    std::cerr << prefix << error.what() << '\n';
  }
  return 1;
}
