// What the bindings of the operators that only move data share.
#pragma once

#include <algorithm>
#include <cmath>

#include "wrappers/python/binding.h"

namespace sylvite::python {

/// Tells that the work is one pass over two arrays, a few elements at a time. What counts is the
/// memory that they span, as a few elements far apart may each wait for a page from a file.
inline void expect_pass_over(Call& call, const AnyConstView& in, const AnyConstView& out) {
  const auto span = [](const AnyConstView& array) {
    double elements = 1;
    for (int axis = 0; axis < array.rank(); ++axis) {
      elements += static_cast<double>(array.extent(axis) - 1) *
                  std::abs(static_cast<double>(array.stride(axis)));
    }
    return elements;
  };
  call.expect_operations(std::max(span(in), span(out)) / 4);
}

}  // namespace sylvite::python
