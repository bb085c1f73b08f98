// What the bindings of the operators that only move data share.
#pragma once

#include "wrappers/python/binding.h"

namespace sylvite::python {

/// Tells that the work is one pass over `array`, a few elements at a time.
inline void expect_pass_over(Call& call, const AnyConstView& array) {
  double operations = 0.25;
  for (const int64_t extent : array.extents()) {
    operations *= static_cast<double>(extent);
  }
  call.expect_operations(operations);
}

}  // namespace sylvite::python
