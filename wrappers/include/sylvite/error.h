#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace sylvite {

enum class ErrorCode : uint8_t {
  bad_type,     ///< An element type that the operator does not take.
  bad_shape,    ///< Ranks or extents that do not fit together.
  bad_layout,   ///< Null or misaligned data, or strides that the operator does not take.
  bad_value,    ///< An option, an element or an environment variable outside its range.
  overlap,      ///< An output shares memory with an input or with itself.
  too_large,    ///< A size past a stated limit.
  unsupported,  ///< A device that has no driver, or that this build has no kernels for.
  kernel_failed,
};

/// The message names the operator, the argument, its value and the rule. Unless the code is
/// kernel_failed, no output has been written. A failed allocation throws std::bad_alloc instead.
class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

  [[nodiscard]] ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace sylvite
