// The plans of pack_bits and unpack_bits. Their arrays have been checked, and `axis` counts from
// the start.
#pragma once

#include <cstdint>

#include "runtime/call.h"
#include "sylvite/view.h"

namespace sylvite {

/// What the kernels need to know of a type to find its signs from bit patterns.
struct SignPatterns {
  uint64_t largest_positive, negative_zero;
};

/// A low estimate of the time to encode or decode `values`, which have at least one axis.
inline double encoding_nanoseconds(const AnyConstView& values) {
  constexpr double bytes_per_nanosecond = 50, nanoseconds_per_row = 1;
  double rows = 1;
  for (int axis = 0; axis + 1 < values.rank(); ++axis) {
    rows *= static_cast<double>(values.extent(axis));
  }
  const auto row_bytes =
      static_cast<double>(values.extent(values.rank() - 1) * values.type().bytes);
  return rows * (nanoseconds_per_row + row_bytes / bytes_per_nanosecond);
}

void encode_signs(const AnyConstView& x, const AnyView& out, int axis, const SignPatterns& patterns,
                  bool zero_is_positive, const Context& context);
void decode_signs(const AnyConstView& bits, const AnyView& out, int axis, const Context& context);

/// Their parts for a CUDA context. The arrays are not empty.
void pack_bits_on_gpu(runtime::Call& call, const AnyConstView& x, const AnyView& out, int axis,
                      const SignPatterns& patterns, bool zero_is_positive);
void unpack_bits_on_gpu(runtime::Call& call, const AnyConstView& bits, const AnyView& out,
                        int axis);

}  // namespace sylvite
