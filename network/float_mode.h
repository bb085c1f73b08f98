#pragma once

#include <cfenv>
#include <limits>
#include <optional>

namespace sylvite::network {

/// Rounds to nearest and keeps subnormals while it lives. x >= 0 is held as x > the float just
/// below zero, which would be wrong in a process that some library has set to flush to zero.
class DefaultFloatMode {
 public:
  DefaultFloatMode() {
    // Changing the mode takes far longer than this test.
    const volatile float tiny = std::numeric_limits<float>::denorm_min();
    const volatile float twice = tiny + tiny;
    if (twice == 0 || std::fegetround() != FE_TONEAREST) {
      std::fegetenv(&saved_.emplace());
      std::fesetenv(FE_DFL_ENV);
    }
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() {
    if (saved_.has_value()) {
      std::fesetenv(&*saved_);
    }
  }

 private:
  std::optional<std::fenv_t> saved_;
};

}  // namespace sylvite::network
