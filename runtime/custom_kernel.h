// What a library made by sylvite_add_kernel tells libsylvite; see cmake/custom_kernel.cpp.in.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "runtime/halide_runtime.h"

namespace sylvite {

struct CustomKernel {
  /// An extent or a scalar that was fixed at compile time.
  struct Constant {
    static constexpr int scalar = -1;

    std::string_view name;
    int argument;  ///< Its index in argv.
    int axis;      ///< From the outermost, as in a View; or `scalar`.
    int32_t value;
  };

  std::string_view name;
  std::string_view target;
  /// The kernel of the table that it replaces, and the others that its generator makes.
  std::string_view kernel;
  std::span<const std::string_view> siblings;
  std::span<const Constant> constants;
  /// Whether a sibling or another shape runs the built-in kernel, or is an error.
  bool falls_back;

  /// Gives our hooks to its copy of Halide's runtime. Returns `can_run(target)`, which it asks
  /// once.
  bool (*prepare)(halide_do_par_for_t do_par_for, halide_error_handler_t on_error,
                  bool (*can_run)(std::string_view target));
  int (*run)(void** argv);
};

}  // namespace sylvite
