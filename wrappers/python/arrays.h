// Every kind of Python array, seen as a NumPy array over the same memory. For a CUDA array that is
// only a header: NumPy must never read its elements, and Python code must never keep it.
#pragma once

#include <nanobind/ndarray.h>

#include <cstdint>
#include <span>
#include <string>
#include <utility>

#include "sylvite/view.h"
#include "wrappers/python/object.h"

namespace sylvite::python {

enum class Access : uint8_t {
  read,
  write,
  fresh,  ///< An array that this call has just had its library make.
};

/// The number of a CUDA device, or this.
inline constexpr int host_device = -1;

/// "cpu" or, for example, "cuda:0".
std::string device_name(int device);

/// It shows in the type stubs as a tuple of ints.
using Extents = nb::typed<nb::tuple, int, nb::ellipsis>;
Extents to_tuple(std::span<const int64_t> values);

void import_numpy();

class Array {
 public:
  Array() = default;
  /// Borrows the argument's memory, unless it is not an array but a list, say.
  Array(const Object& argument, Access access);

  /// New, dense and not initialised.
  static Array empty(Type type, std::span<const int64_t> shape);
  /// The same on this array's device, to stand for `argument`. CUDA memory comes from its library.
  [[nodiscard]] Array empty_beside(const Object& argument, Type type,
                                   std::span<const int64_t> shape) const;

  explicit operator bool() const { return numpy_.is_valid(); }
  [[nodiscard]] Type type() const { return type_; }
  [[nodiscard]] bool needs_grad() const { return needs_grad_; }

  [[nodiscard]] int device() const { return device_; }
  /// The stream that orders the work of a CUDA array's library.
  [[nodiscard]] void* stream() const { return stream_; }
  /// Whether it is a CUDA array whose library has an unknown stream. stream() then stands in.
  [[nodiscard]] bool is_foreign() const { return is_foreign_; }
  /// What keeps the memory alive.
  [[nodiscard]] nb::handle owner() const;

  /// Whether operators can use the memory as it is: aligned, with a dense last axis, and in this
  /// machine's byte order. A few operators take any strides.
  [[nodiscard]] bool is_viewable(bool any_strides = false) const;
  [[nodiscard]] std::span<const int64_t> extents() const;

  /// The array must be viewable, and for the second form have this size of element and this rank.
  [[nodiscard]] AnyView view() const;
  template <class T, int Rank>
  [[nodiscard]] View<T, Rank> view() const {
    typename View<T, Rank>::Extents sizes, strides;
    return {static_cast<T*>(describe(sizes.data(), strides.data())), sizes, strides, memory()};
  }

  [[nodiscard]] bool may_overlap(const Array& other) const;
  [[nodiscard]] bool may_overlap_itself() const;

  /// A viewable copy. `type` is type(), or float32 or float64 for real values.
  [[nodiscard]] Array copy_as(const Object& argument, Type type) const;
  void assign(const Array& source) const;

  /// Makes a foreign array's library wait for stream(), and returns the array.
  [[nodiscard]] nb::object hand_back() const;
  /// This array as the same kind of object as `first`.
  [[nodiscard]] nb::object like(nb::handle first) const;

 private:
  Array(nb::object numpy, Type type) : numpy_(std::move(numpy)), type_(type) {}

  [[nodiscard]] bool on_cuda() const { return device_ != host_device; }
  [[nodiscard]] Memory memory() const { return on_cuda() ? Memory::cuda : Memory::host; }
  /// Writes the extents and the strides in elements, and returns the data.
  void* describe(int64_t* sizes, int64_t* strides) const;
  void wrap_capsule(const Object& argument, nb::handle capsule, Access access);
  void wrap(const Object& argument, const nb::dlpack::dltensor& tensor, nb::handle owner);

  nb::object numpy_;   ///< It holds bfloat16 as uint16.
  nb::object source_;  ///< A CUDA array as its library knows it.
  void* stream_ = nullptr;
  int device_ = host_device;
  Type type_{};
  bool needs_grad_ = false, is_foreign_ = false;
};

/// Tells autograd, if `out` is a tensor, that its values have changed.
void note_write(nb::handle out);

/// Refuses more axes than a Shape holds.
void check_rank(const Object& argument, size_t rank);

}  // namespace sylvite::python
