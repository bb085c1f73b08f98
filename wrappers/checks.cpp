#include "wrappers/checks.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <optional>
#include <string>

namespace sylvite {
namespace {

std::string text(std::span<const int64_t> values) { return to_string(Shape(values)); }

/// No address space is larger, and sums of max_rank such spans cannot overflow.
constexpr int64_t max_span_elements = int64_t{1} << 56;

unsigned alignment_of(Type type) {
  return type.kind == TypeKind::complex_float ? type.bytes / 2 : type.bytes;
}

}  // namespace

int64_t Checks::extents(const char* name, std::span<const int64_t> extents) const {
  int64_t elements = 1;
  for (const int64_t extent : extents) {
    if (extent < 0 || extent > max_extent) {
      fail(extent < 0 ? ErrorCode::bad_shape : ErrorCode::too_large, name, " has shape ",
           text(extents), " but each extent must be from 0 to ", max_extent);
    }
    // It saturates, as a later extent may be 0.
    elements = __builtin_mul_overflow(elements, extent, &elements) ? INT64_MAX : elements;
  }
  if (elements > max_elements) {
    fail(ErrorCode::too_large, name, " has shape ", text(extents), " but must have at most ",
         max_elements, " elements");
  }
  return elements;
}

void Checks::shape(const Argument& argument, std::span<const int64_t> expected) const {
  if (!std::ranges::equal(argument.extents, expected, std::equal_to())) {
    fail(ErrorCode::bad_shape, argument.name, " has shape ", text(argument.extents),
         " but must have shape ", text(expected));
  }
}

int Checks::axis(int axis, const char* array_name, int rank) const {
  if (rank == 0) {
    fail(ErrorCode::bad_shape, array_name, " has no axes but must have at least one");
  }
  if (axis < -rank || axis >= rank) {
    fail(ErrorCode::bad_value, "axis is ", axis, " but must be from ", -rank, " to ", rank - 1,
         ", as ", array_name, " has rank ", rank);
  }
  return axis < 0 ? axis + rank : axis;
}

void Checks::place(const char* name, Memory memory, int device) const {
  if (memory != memory_) {
    fail(ErrorCode::bad_layout, name, " is in ", memory == Memory::cuda ? "CUDA" : "host",
         " memory but must be where the context runs");
  }
  if (memory == Memory::cuda && device != queue_.device) {
    fail(ErrorCode::bad_layout, name, " is on device ", device, " but must be on device ",
         queue_.device, ", where the context runs");
  }
}

inline uintptr_t Checks::plain_bytes(const Argument& argument) const {
  const auto& [name, address, sizes, strides, type, memory] = argument;
  const int64_t elements = dense_elements(sizes, strides);
  const bool is_plain = elements <= max_extent && memory == Memory::host && memory_ == memory &&
                        address != 0 && (address & (alignment_of(type) - 1)) == 0;
  return is_plain ? static_cast<uintptr_t>(elements * type.bytes) : 0;
}

Checks::Footprint Checks::layout(const Argument& argument, LastAxis last_axis) const {
  const auto& [name, address, sizes, strides, type, memory] = argument;
  place(name, memory, queue_.device);
  if (extents(name, sizes) == 0) {
    return {};
  }
  if (address == 0) {
    fail(ErrorCode::bad_layout, name, " has null data but is not empty: its shape is ",
         text(sizes));
  }
  // A kernel that touched such memory would break the device's context for the whole process.
  if (memory == Memory::cuda) {
    const std::optional<int> holder = runtime::cuda::device_holding(address, queue_);
    place(name, holder.has_value() ? Memory::cuda : Memory::host, holder.value_or(0));
  }
  const unsigned alignment = alignment_of(type);
  if ((address & (alignment - 1)) != 0) {
    fail(ErrorCode::bad_layout, name, " is at address 0x", std::hex, address, std::dec,
         " but must be aligned to ", alignment, " bytes");
  }
  if (last_axis == LastAxis::dense && !sizes.empty() && sizes.back() > 1 && strides.back() != 1) {
    fail(ErrorCode::bad_layout, name, " has strides ", text(strides), " but the last must be 1");
  }

  int64_t before = 0, after = 1;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const int64_t stride = sizes[axis] > 1 ? strides[axis] : 0;
    if (stride < -max_extent || stride > max_extent) {
      fail(ErrorCode::too_large, name, " has strides ", text(strides), " but none may exceed ",
           max_extent, " in size");
    }
    (stride < 0 ? before : after) += (sizes[axis] - 1) * std::abs(stride);
    if (before + after > max_span_elements) {
      fail(ErrorCode::too_large, name, " has shape ", text(sizes), " and strides ", text(strides),
           ", which span more than any memory");
    }
  }
  return {address - static_cast<uintptr_t>(before * type.bytes),
          address + static_cast<uintptr_t>(after * type.bytes), sizes, strides, type.bytes};
}

/// Whether the rows of two views keep to different parts of a common period, as do two ranges of
/// columns of one matrix.
bool Checks::interleave(const Footprint& a, const Footprint& b) {
  int64_t period = 0;
  for (const Footprint* view : {&a, &b}) {
    for (size_t axis = 0; axis + 1 < view->extents.size(); ++axis) {
      if (view->extents[axis] > 1) {
        period = std::gcd(period, view->strides[axis] * view->element_bytes);
      }
    }
  }
  if (period == 0) {
    return false;
  }
  const auto row_bytes = [](const Footprint& view) {
    const int64_t steps = view.extents.empty() ? 0 : view.extents.back() - 1;
    return (steps == 0 ? 1 : steps * std::abs(view.strides.back()) + 1) * view.element_bytes;
  };
  const int64_t distance = (static_cast<int64_t>(b.first - a.first) % period + period) % period;
  return distance >= row_bytes(a) && distance + row_bytes(b) <= period;
}

void Checks::output(const Argument& out) {
  if (const uintptr_t bytes = plain_bytes(out); bytes > 0) {
    output_ = {out.address, out.address + bytes, out.extents, out.strides, out.type.bytes};
    return;
  }
  output_ = layout(out);
  if (output_.first != output_.end && !is_one_to_one(out.extents, out.strides)) {
    fail(ErrorCode::overlap, out.name, " has shape ", text(out.extents), " and strides ",
         text(out.strides), " but its elements must not overlap");
  }
}

void Checks::input(const Argument& in, LastAxis last_axis) const {
  if (const uintptr_t bytes = plain_bytes(in);
      bytes > 0 && (in.address >= output_.end || output_.first >= in.address + bytes)) {
    return;
  }
  const Footprint input = layout(in, last_axis);
  if (input.first < output_.end && output_.first < input.end && !interleave(input, output_)) {
    fail(ErrorCode::overlap, "out shares memory with ", in.name, " but must not overlap an input");
  }
}

}  // namespace sylvite
