// Every kind of Python array, seen as a NumPy array over the same memory.
#pragma once

#include <cstdint>
#include <span>
#include <utility>

#include "sylvite/view.h"
#include "wrappers/python/object.h"

namespace sylvite::python {

enum class Access : uint8_t { read, write };

void import_numpy();

class Array {
 public:
  Array() = default;
  /// Borrows the argument's memory, unless it is not an array but a list, say.
  Array(const Object& argument, Access access);

  /// New, dense and not initialised.
  static Array empty(Type type, std::span<const int64_t> shape);

  explicit operator bool() const { return numpy_.is_valid(); }
  [[nodiscard]] Type type() const { return type_; }
  [[nodiscard]] bool needs_grad() const { return needs_grad_; }

  /// Whether operators can use the memory as it is: aligned, with a dense last axis, and in this
  /// machine's byte order. A few operators take any strides.
  [[nodiscard]] bool is_viewable(bool any_strides = false) const;
  [[nodiscard]] std::span<const int64_t> extents() const;

  /// The array must be viewable, and for the second form have this size of element and this rank.
  [[nodiscard]] AnyView view() const;
  template <class T, int Rank>
  [[nodiscard]] View<T, Rank> view() const {
    typename View<T, Rank>::Extents sizes, strides;
    return {static_cast<T*>(describe(sizes.data(), strides.data())), sizes, strides};
  }

  [[nodiscard]] bool may_overlap(const Array& other) const;
  [[nodiscard]] bool may_overlap_itself() const;

  /// A viewable copy. `type` is type(), or float32 for real values.
  [[nodiscard]] Array copy_as(Type type) const;
  void assign(const Array& source) const;

  /// This array as the same kind of object as `first`.
  [[nodiscard]] nb::object like(nb::handle first) const;

 private:
  Array(nb::object numpy, Type type) : numpy_(std::move(numpy)), type_(type) {}

  /// Writes the extents and the strides in elements, and returns the data.
  void* describe(int64_t* sizes, int64_t* strides) const;
  void wrap_dlpack(const Object& argument, nb::handle capsule, Access access);

  nb::object numpy_;  ///< It holds bfloat16 as uint16.
  Type type_{};
  bool needs_grad_ = false;
};

}  // namespace sylvite::python
