// The checks that every operator makes before it writes anything.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <span>
#include <string_view>

#include "runtime/cuda.h"
#include "runtime/fail.h"
#include "sylvite/context.h"
#include "sylvite/view.h"

namespace sylvite {

/// The layout of a named argument. It borrows from a View or an AnyView, which must outlive it.
struct Argument {
  template <class AnyKindOfView>
  Argument(const char* argument_name, const AnyKindOfView& view)
      : name(argument_name),
        address(reinterpret_cast<uintptr_t>(view.data())),
        extents(view.extents()),
        strides(view.strides()),
        type(view.type()),
        memory(view.memory()) {}

  const char* name;
  uintptr_t address;
  std::span<const int64_t> extents, strides;
  Type type;
  Memory memory;
};

template <class AnyKindOfView>
bool is_empty(const AnyKindOfView& view) {
  return std::ranges::find(view.extents(), 0) != view.extents().end();
}

/// The number of elements if they follow each other in memory, and otherwise 0. `axes` may give
/// another order of the axes, the outermost first.
inline int64_t dense_elements(std::span<const int64_t> extents, std::span<const int64_t> strides,
                              std::span<const int64_t> axes = {}) {
  int64_t elements = 1;
  for (size_t position = extents.size(); position-- > 0;) {
    const size_t axis = axes.empty() ? position : static_cast<size_t>(axes[position]);
    const int64_t extent = extents[axis];
    if (extent != 1 && (extent < 1 || strides[axis] != elements ||
                        __builtin_mul_overflow(elements, extent, &elements))) {
      return 0;
    }
  }
  return elements;
}

enum class LastAxis : uint8_t { dense, any_stride };

/// Checks the arguments of one call, and words the errors.
class Checks {
 public:
  /// Views must be where `context` runs.
  explicit Checks(const char* operator_name, const Context& context = {})
      : operator_name_(operator_name),
        queue_{context.device(), context.stream()},
        memory_(context.memory()) {}

  template <class... Parts>
  [[noreturn]] void fail(ErrorCode code, const Parts&... parts) const {
    runtime::fail(code, operator_name_, ": ", parts...);
  }

  /// For an operator that has no GPU kernels.
  void require_cpu() const {
    if (memory_ != Memory::host) {
      fail(ErrorCode::unsupported,
           "the call is on a CUDA device but must be on the CPU, as there are no GPU kernels for "
           "this");
    }
  }

  /// Extents that are not negative and within the limits. Returns the number of elements.
  int64_t extents(const char* name, std::span<const int64_t> extents) const;

  void shape(const Argument& argument, std::span<const int64_t> expected) const;

  /// A negative axis counts from the end. Returns the one from the start.
  [[nodiscard]] int axis(int axis, const char* array_name, int rank) const;

  /// Checks that something in `memory`, and on `device` if that is CUDA's, is where the call runs.
  void place(const char* name, Memory memory, int device) const;

  /// Checks the output's layout, and that it does not overlap itself. Call this before input().
  void output(const Argument& out);

  /// Checks an input's layout, and that it does not overlap the output if there is one.
  void input(const Argument& in, LastAxis last_axis = LastAxis::dense) const;

 private:
  /// The bytes that a view can touch: rows of `row_bytes` between `first` and `end`.
  struct Footprint {
    uintptr_t first = 0, end = 0;
    std::span<const int64_t> extents = {}, strides = {};
    int64_t element_bytes = 0;
  };

  /// The size of a dense view in host memory whose layout is right, and 0 for any other. Such a
  /// view is the usual one, and a tiny call would notice the time that layout() takes.
  [[nodiscard]] uintptr_t plain_bytes(const Argument& argument) const;
  [[nodiscard]] Footprint layout(const Argument& argument,
                                 LastAxis last_axis = LastAxis::dense) const;
  static bool interleave(const Footprint& a, const Footprint& b);

  const char* operator_name_;
  runtime::cuda::Queue queue_;
  Memory memory_;
  Footprint output_;
};

}  // namespace sylvite
