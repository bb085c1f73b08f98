// Views borrow the caller's memory. Shapes are outermost first, and strides count elements.
//
// An operator requires of each view that its last axis is dense, that its data is aligned to its
// element type, and that it is within the limits below. Other strides may be padded or negative,
// and those of an input may be 0, which broadcasts. Nothing outside a view is read or written.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <initializer_list>
#include <ranges>
#include <span>
#include <string>
#include <type_traits>

#include "sylvite/error.h"
#include "sylvite/type.h"

namespace sylvite {

inline constexpr int max_rank = 8;
/// The limit on each extent, and on the size of each stride in elements.
inline constexpr int64_t max_extent = 2'000'000'000;
inline constexpr int64_t max_elements = int64_t{1} << 40;

enum class Memory : uint8_t { host, cuda };

/// Up to max_rank extents or strides.
class Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<int64_t> values) : Shape(std::span(values.begin(), values.size())) {}
  explicit Shape(std::span<const int64_t> values) {
    for (const int64_t value : values) {
      push_back(value);
    }
  }

  void push_back(int64_t value) {
    if (rank_ == max_rank) {
      throw Error(ErrorCode::too_large, "an array has more axes than the limit of 8");
    }
    values_[rank_++] = value;
  }

  [[nodiscard]] int size() const { return rank_; }
  [[nodiscard]] const int64_t* begin() const { return values_.data(); }
  [[nodiscard]] const int64_t* end() const { return begin() + rank_; }
  int64_t& operator[](int axis) { return values_[axis]; }
  int64_t operator[](int axis) const { return values_[axis]; }

  friend bool operator==(const Shape& a, const Shape& b) { return std::ranges::equal(a, b); }

 private:
  std::array<int64_t, max_rank> values_{};
  int rank_ = 0;
};

/// For example "[2, 3]".
std::string to_string(const Shape& shape);

/// The strides of a dense array. Extents past the limits wrap here, and operators refuse them.
template <class Extents>
constexpr Extents dense_strides(const Extents& extents) {
  Extents strides = extents;
  uint64_t stride = 1;
  for (int axis = static_cast<int>(extents.size()) - 1; axis >= 0; --axis) {
    strides[axis] = static_cast<int64_t>(stride);
    stride *= static_cast<uint64_t>(extents[axis]);
  }
  return strides;
}

/// Whether no two elements share memory, each being `width` units of the strides. Every axis must
/// step over all that the axes with smaller strides cover, so a few exotic layouts fail though they
/// do not overlap, as with any test that is quick.
inline bool is_one_to_one(std::span<const int64_t> extents, std::span<const int64_t> strides,
                          int64_t width = 1) {
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    if (extents[axis] <= 1) {
      continue;
    }
    int64_t covered = width;
    for (size_t other = 0; other < extents.size(); ++other) {
      if (other != axis && extents[other] > 1 &&
          std::abs(strides[other]) <= std::abs(strides[axis])) {
        covered += (extents[other] - 1) * std::abs(strides[other]);
      }
    }
    if (std::abs(strides[axis]) < covered) {
      return false;
    }
  }
  return true;
}

/// An array whose element type and rank are known at compile time. Inputs have a const T.
template <class T, int Rank>
class View {
 public:
  static_assert(Rank >= 1 && Rank <= max_rank);
  using Extents = std::array<int64_t, Rank>;

  View() = default;
  View(T* data, const Extents& extents, Memory memory = Memory::host)
      : View(data, extents, dense_strides(extents), memory) {}
  View(T* data, const Extents& extents, const Extents& strides, Memory memory = Memory::host)
      : data_(data), extents_(extents), strides_(strides), memory_(memory) {}

  /// A vector, an array or a span is a view of rank 1.
  template <std::ranges::contiguous_range Range>
    requires(Rank == 1 && std::convertible_to<Range, std::span<T>>)
  View(Range&& range)  // NOLINT(*-missing-std-forward): only borrowed.
      : View(std::ranges::data(range), Extents{std::ranges::ssize(range)}) {}

  template <class Mutable>
    requires std::same_as<const Mutable, T>
  View(const View<Mutable, Rank>& other)
      : View(other.data(), other.extents(), other.strides(), other.memory()) {}

  [[nodiscard]] T* data() const { return data_; }
  [[nodiscard]] static constexpr Type type() { return type_of<T>; }
  [[nodiscard]] static constexpr int rank() { return Rank; }
  [[nodiscard]] const Extents& extents() const { return extents_; }
  [[nodiscard]] const Extents& strides() const { return strides_; }
  [[nodiscard]] int64_t extent(int axis) const { return extents_[axis]; }
  [[nodiscard]] int64_t stride(int axis) const { return strides_[axis]; }
  [[nodiscard]] Memory memory() const { return memory_; }

  /// One element of host memory. The indices are not checked.
  template <std::integral... Index>
    requires(sizeof...(Index) == Rank)
  T& operator()(Index... index) const {
    int64_t offset = 0;
    int axis = 0;
    ((offset += static_cast<int64_t>(index) * strides_[axis++]), ...);
    return data_[offset];
  }

  /// The `count` positions of `axis` that start at `first`. They are not checked.
  [[nodiscard]] View slice(int axis, int64_t first, int64_t count) const {
    View part = *this;
    part.data_ += first * strides_[axis];
    part.extents_[axis] = count;
    return part;
  }

 private:
  T* data_ = nullptr;
  Extents extents_{}, strides_{};
  Memory memory_ = Memory::host;
};

/// An array whose element type and rank are known only at run time. Every View converts to one.
template <class Void>
class BasicAnyView {
 public:
  BasicAnyView(Void* data, Type type, const Shape& extents, const Shape& strides,
               Memory memory = Memory::host)
      : data_(data), extents_(extents), strides_(strides), type_(type), memory_(memory) {
    if (extents.size() != strides.size()) {
      throw Error(ErrorCode::bad_shape, "extents " + to_string(extents) + " and strides " +
                                            to_string(strides) + " must have the same length");
    }
  }

  template <class T, int Rank>
    requires std::convertible_to<T*, Void*>
  BasicAnyView(const View<T, Rank>& view)
      : BasicAnyView(view.data(), view.type(), Shape(view.extents()), Shape(view.strides()),
                     view.memory()) {}

  template <class Mutable>
    requires std::same_as<const Mutable, Void>
  BasicAnyView(const BasicAnyView<Mutable>& other)
      : BasicAnyView(other.data(), other.type(), other.extents(), other.strides(), other.memory()) {
  }

  [[nodiscard]] Void* data() const { return data_; }
  [[nodiscard]] Type type() const { return type_; }
  [[nodiscard]] int rank() const { return extents_.size(); }
  [[nodiscard]] const Shape& extents() const { return extents_; }
  [[nodiscard]] const Shape& strides() const { return strides_; }
  [[nodiscard]] int64_t extent(int axis) const { return extents_[axis]; }
  [[nodiscard]] int64_t stride(int axis) const { return strides_[axis]; }
  [[nodiscard]] Memory memory() const { return memory_; }

 private:
  Void* data_;
  Shape extents_, strides_;
  Type type_;
  Memory memory_;
};

using AnyView = BasicAnyView<void>;
using AnyConstView = BasicAnyView<const void>;

}  // namespace sylvite
