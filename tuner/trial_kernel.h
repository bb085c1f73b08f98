// A candidate's shared object, which stands in for a kernel as one from sylvite_add_kernel does.
#pragma once

#include <dlfcn.h>

#include <algorithm>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

#include "runtime/custom_kernel.h"
#include "tests/cases/case.h"
#include "tuner/system.h"

namespace sylvite::tuner {

class LoadedKernel {
 public:
  /// It stays loaded, since the GPU may hold its code. `kernel` must outlive it.
  LoadedKernel(const std::string& path, std::string_view kernel)
      : library_(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)),
        kernel_{.name = "the candidate",
                .target = {},
                .kernel = kernel,
                .siblings = {},
                .constants = {},
                .falls_back = true,
                .prepare = [](auto... /*hooks*/) { return true; },
                .run = function<int(void**)>("sylvite_candidate_argv")} {}

  [[nodiscard]] Context in(const Context& context) const { return context.with_kernel(kernel_); }

  /// The arguments of the run with the largest output, as the generator's --autoschedule takes
  /// them.
  [[nodiscard]] Words largest_call(cases::Case& call, const Context& context) const {
    const halide_filter_metadata_t* metadata =
        function<const halide_filter_metadata_t*()>("sylvite_candidate_metadata")();
    recording = {{metadata->arguments, static_cast<size_t>(metadata->num_arguments)}, kernel_.run};
    CustomKernel recorder = kernel_;
    recorder.run = record;
    call.run(context.with_kernel(recorder));
    return recording.values;
  }

 private:
  struct Recording {
    std::span<const halide_filter_argument_t> arguments;
    int (*run)(void**);
    size_t outputs = 0;
    Words values = {};
  };
  static Recording recording;

  template <class Function>
  [[nodiscard]] Function* function(const char* name) const {
    void* address = library_ != nullptr ? dlsym(library_, name) : nullptr;
    if (address == nullptr) {
      throw std::runtime_error(dlerror());
    }
    return reinterpret_cast<Function*>(address);
  }

  static int record(void** argv) {
    const auto first_output = std::ranges::find(
        recording.arguments, halide_argument_kind_output_buffer, &halide_filter_argument_t::kind);
    const auto* out =
        static_cast<const halide_buffer_t*>(argv[first_output - recording.arguments.begin()]);
    if (out->number_of_elements() > recording.outputs) {
      recording.outputs = out->number_of_elements();
      recording.values.clear();
      for (size_t i = 1; i < recording.arguments.size(); ++i) {  // The first is the user context.
        recording.values.push_back(describe(recording.arguments[i], argv[i]));
      }
    }
    return recording.run(argv);
  }

  static std::string describe(const halide_filter_argument_t& argument, const void* value) {
    if (argument.kind == halide_argument_kind_input_scalar) {
      // Sizes are int32, and no other scalar bears on a schedule.
      const bool is_size = argument.type == halide_type_of<int32_t>();
      return std::to_string(is_size ? *static_cast<const int32_t*>(value) : 1);
    }
    const auto* buffer = static_cast<const halide_buffer_t*>(value);
    Words extents;
    for (const halide_dimension_t& dimension : std::span(buffer->dim, buffer->dimensions)) {
      extents.push_back(std::to_string(dimension.extent));
    }
    return extents.empty() ? "-" : join(extents, "x");
  }

  void* library_;
  CustomKernel kernel_;
};

inline LoadedKernel::Recording LoadedKernel::recording{};

}  // namespace sylvite::tuner
