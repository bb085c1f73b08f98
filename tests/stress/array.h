// The memory of an operand, in any layout that its operator takes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tests/stress/operation.h"

namespace sylvite::stress {

using Bytes = std::string;

int64_t element_count(const Shape& shape);

/// Valid elements for the operand, in order. Floats are small whole numbers, so that sums are
/// exact in any order.
Bytes random_elements(const Operand& operand, cases::Random& random);

/// Whether two runs of elements have the same values, which for floats takes -0 as 0.
bool same_values(Type type, const Bytes& a, const Bytes& b);

struct Layout {
  Shape strides;
  int far_axis = -1;  ///< One whose positions lie on pages of their own, gigabytes apart.
  bool at_end = true;
};

/// Axes in any order, with gaps, reversals, broadcasts and a far axis, as the traits allow.
Layout random_layout(const Operand& operand, cases::Random& random);

/// Address space that faults until parts of it are opened.
class Reservation {
 public:
  explicit Reservation(int64_t bytes);
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;
  ~Reservation();

  [[nodiscard]] char* data() const { return data_; }
  /// Opens the pages that hold these bytes, and returns them.
  std::span<char> open(const char* first, int64_t bytes) const;

 private:
  char* data_;
  int64_t bytes_;
};

/// Unlike a GuardedArray it takes any strides, and only the pages with elements are mapped.
class Array {
 public:
  Array(const Operand& operand, const Layout& layout);
  Array(const Array&) = delete;
  Array& operator=(const Array&) = delete;
  ~Array();

  [[nodiscard]] const AnyView& view() const { return view_; }
  [[nodiscard]] Bytes elements() const;
  void assign(const Bytes& elements);
  /// Every byte that is mapped, of elements and gaps alike.
  [[nodiscard]] Bytes pages() const;

 private:
  template <class Visit>
  void for_each_run(const Visit& visit) const;

  AnyView view_;
  std::optional<Reservation> far_memory_;
  std::vector<std::span<char>> pages_;
};

/// An array for each operand of an operation.
class Arrays {
 public:
  /// They hold random elements, and are dense unless `rearranged`.
  Arrays(const std::vector<Operand>& operands, cases::Random& random, bool rearranged = false);
  /// Dense arrays with the same elements.
  [[nodiscard]] Arrays dense_copy() const;

  Array& operator[](size_t index) { return arrays_[index]; }
  [[nodiscard]] Arguments arguments(const Context& context) const;
  [[nodiscard]] Bytes pages() const;

  /// The elements of each array that is an output, and nothing for the others.
  using Outputs = std::vector<Bytes>;
  [[nodiscard]] Outputs outputs() const;
  void assign(const Outputs& outputs);
  [[nodiscard]] bool hold(const Outputs& outputs) const;

 private:
  explicit Arrays(const std::vector<Operand>& operands) : operands_(&operands) {}

  const std::vector<Operand>* operands_;
  std::deque<Array> arrays_;
};

}  // namespace sylvite::stress
