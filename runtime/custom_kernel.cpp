#include "runtime/custom_kernel.h"

#include <algorithm>

#include "runtime/call.h"
#include "runtime/cpu_features.h"
#include "runtime/fail.h"

namespace sylvite {

Context Context::with_kernel(const CustomKernel& kernel) const {
  const auto can_run = [](std::string_view target) {
    return runtime::missing_feature(target).name.empty();
  };
  if (!kernel.prepare(halide_do_par_for, halide_error, can_run)) {
    const runtime::MissingFeature missing = runtime::missing_feature(kernel.target);
    runtime::fail(ErrorCode::unsupported, "Context::with_kernel: ", kernel.name,
                  " was compiled for ", kernel.target,
                  ", which this CPU cannot run: ", missing.name,
                  missing.is_unknown ? " cannot be checked" : " is missing");
  }
  Context context = *this;
  context.kernel_ = &kernel;
  return context;
}

namespace runtime {
namespace {

int32_t extent(const halide_buffer_t& buffer, int axis) {
  return buffer.dim[buffer.dimensions - 1 - axis].extent;
}

}  // namespace

// Both refusals are kernel_failed, because an earlier part of the call may have written its output.

bool Call::custom_replaces(std::string_view variant) const {
  const std::string_view kernel = variant.substr(0, variant.find('/'));
  // Falling back unasked would let users believe that they are running their own kernel.
  if (!custom_->falls_back &&
      std::ranges::find(custom_->siblings, kernel) != custom_->siblings.end()) {
    fail(ErrorCode::kernel_failed, custom_->name, ": this call needs the kernel ", kernel, " but ",
         custom_->name, " was compiled from ", custom_->kernel, ", without FALLBACK");
  }
  return kernel == custom_->kernel;
}

bool Call::run_custom(std::initializer_list<const void*> arguments) const {
  for (const CustomKernel::Constant& constant : custom_->constants) {
    const void* argument = std::data(arguments)[constant.argument];
    const bool is_scalar = constant.axis == CustomKernel::Constant::scalar;
    const int32_t value =
        is_scalar ? *static_cast<const int32_t*>(argument)
                  : extent(*static_cast<const halide_buffer_t*>(argument), constant.axis);
    if (value == constant.value) {
      continue;
    }
    if (custom_->falls_back) {
      return false;
    }
    if (is_scalar) {
      fail(ErrorCode::kernel_failed, custom_->name, ": ", constant.name, " is ", value,
           " but the kernel was compiled for ", constant.value);
    }
    fail(ErrorCode::kernel_failed, custom_->name, ": ", constant.name, " has extent ", value,
         " along axis ", constant.axis, " but the kernel was compiled for ", constant.value);
  }
  if (const int status = custom_->run(const_cast<void**>(std::data(arguments))); status != 0) {
    throw_failure(status);
  }
  return true;
}

}  // namespace runtime
}  // namespace sylvite
