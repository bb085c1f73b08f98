#pragma once

#include <array>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "runtime/fail.h"
#include "runtime/halide_runtime.h"
#include "sylvite/view.h"

namespace sylvite::runtime {

/// A checked view as a kernel takes it: with its axes reversed, so that the innermost is first.
template <int Rank>
class Buffer {
 public:
  template <class T>
  explicit Buffer(const View<T, Rank>& view) {
    for (int axis = 0; axis < Rank; ++axis) {
      // The stride of a lone element may be anything, but Halide insists on 1 for the innermost.
      const int64_t stride = axis == Rank - 1 && view.extent(axis) == 1 ? 1 : view.stride(axis);
      if (view.extent(axis) > 1 &&
          (view.extent(axis) > INT32_MAX || !std::in_range<int32_t>(stride))) {
        fail(ErrorCode::kernel_failed, "a kernel cannot take an extent of ", view.extent(axis),
             " with a stride of ", stride);
      }
      dimensions_[Rank - 1 - axis] = {0, static_cast<int32_t>(view.extent(axis)),
                                      static_cast<int32_t>(stride)};
    }
    if (view.memory() == Memory::cuda) {
      raw_.device = reinterpret_cast<uintptr_t>(view.data());
      raw_.device_interface = halide_cuda_device_interface();
    } else {
      // Halide's descriptor has no const form; kernels do not write to their inputs.
      raw_.host = reinterpret_cast<uint8_t*>(const_cast<std::remove_const_t<T>*>(view.data()));
    }
    raw_.type = halide_type_of<std::remove_const_t<T>>();
    raw_.dimensions = Rank;
    raw_.dim = dimensions_.data();
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() = default;

  operator halide_buffer_t*() { return &raw_; }

 private:
  std::array<halide_dimension_t, Rank> dimensions_;
  halide_buffer_t raw_{};
};

/// Views become buffers, and scalars pass as they are.
template <class T, int Rank>
Buffer<Rank> kernel_argument(const View<T, Rank>& view) {
  return Buffer<Rank>(view);
}

template <class Scalar>
  requires std::is_arithmetic_v<Scalar>
Scalar kernel_argument(Scalar value) {
  return value;
}

/// A kernel argument as an entry of Halide's argv.
template <int Rank>
const void* address_of(Buffer<Rank>&& buffer) {
  return static_cast<halide_buffer_t*>(buffer);
}

template <class Scalar>
  requires std::is_arithmetic_v<Scalar>
const void* address_of(const Scalar& value) {
  return &value;
}

}  // namespace sylvite::runtime
