// The command line of every generator program: Halide's own, or, for sylvite_add_kernel,
//     PROGRAM --custom GENERATOR FUNCTION TARGET [KEY=VALUE...] --shape [ARGUMENT=SIZES...]
// which writes FUNCTION.o, .stmt and .inc. Sizes are fixed from outside, after the generator has
// run, so no generator needs to know of it.

#include <Halide.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <iostream>
#include <span>
#include <sstream>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace {

using namespace Halide;
using Internal::AbstractGenerator;
using Internal::split_string;

struct KernelArgument {
  std::string name;
  Parameter parameter;
  bool is_input;
};

std::vector<KernelArgument> kernel_arguments(AbstractGenerator& generator) {
  std::vector<KernelArgument> arguments;
  for (const AbstractGenerator::ArgInfo& info : generator.arginfos()) {
    const bool is_input = info.dir == Internal::ArgInfoDirection::Input;
    const Parameter parameter =
        is_input ? generator.input_parameter(info.name).at(0)
                 : generator.output_func(info.name).at(0).output_buffer().parameter();
    arguments.push_back({info.name, parameter, is_input});
  }
  return arguments;
}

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

std::pair<std::string, std::string> split_setting(const std::string& setting) {
  const size_t equals = setting.find('=');
  return {setting.substr(0, equals), setting.substr(equals + 1)};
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

/// The bit mask that halide_can_use_target_features takes.
std::string feature_words(const Target& target) {
  std::string words;
  for (int first = 0; first < Target::FeatureEnd; first += 64) {
    uint64_t word = 0;
    for (int bit = 0; bit < 64 && first + bit < Target::FeatureEnd; ++bit) {
      const bool has = target.has_feature(static_cast<Target::Feature>(first + bit));
      word |= static_cast<uint64_t>(has) << bit;
    }
    words += std::to_string(word) + "U, ";
  }
  return words;
}

Target without_build_features(Target target) {
  target.set_features(
      {Target::UserContext, Target::NoBoundsQuery, Target::NoRuntime, Target::LargeBuffers}, false);
  return target;
}

void compile_custom_kernel(const std::vector<std::string>& words) {
  const std::string& function = words.at(1);
  const Target target(words.at(2));
  const auto generator = Internal::GeneratorRegistry::create(words.at(0), GeneratorContext(target));
  if (!generator) {
    throw std::invalid_argument("this program has no generator named " + words.at(0));
  }
  const auto shape = std::ranges::find(words, "--shape");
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
  std::vector<Argument> inputs;
  for (const auto& [name, parameter, is_input] : arguments) {
    if (is_input) {
      inputs.emplace_back(parameter.name(),
                          parameter.is_buffer() ? Argument::InputBuffer : Argument::InputScalar,
                          parameter.type(), parameter.dimensions(), ArgumentEstimates{});
    }
  }
  pipeline.compile_to(
      {{OutputFileType::object, function + ".o"}, {OutputFileType::stmt, function + ".stmt"}},
      inputs, function, target);

  std::ofstream(function + ".inc")
      << "#define SYLVITE_TARGET \"" << without_build_features(target).to_string() << "\"\n"
      << "#define SYLVITE_FEATURES " << feature_words(target) << "\n"
      << "#define SYLVITE_CONSTANTS " << Internal::join_strings(constants, ", ") << "\n"
      << "#define SYLVITE_CONSTANT_COUNT " << constants.size() << "\n";
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2 || std::string(argv[1]) != "--custom") {
    return Internal::generate_filter_main(argc, argv);
  }
  try {
    compile_custom_kernel({argv + 2, argv + argc});
    return 0;
  } catch (const Halide::Error& error) {
    std::cerr << "sylvite_add_kernel: " << error.what() << '\n';
  } catch (const std::exception& error) {
    std::cerr << "sylvite_add_kernel: " << error.what() << '\n';
  }
  return 1;
}
