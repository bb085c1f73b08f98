// Arrays that fault on an access past either end, and notice a write into their gaps.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "sylvite/view.h"

namespace sylvite::cases {

/// Where an array lies in its pages, and with what strides.
enum class Placement : uint8_t {
  at_start,  ///< Dense and page-aligned, with an unmapped page just before it.
  at_end,    ///< Dense, with an unmapped page just after it.
  padded,    ///< With gaps after every row and plane, and an unmapped page just after it.
  reversed,  ///< Padded, with negative outer strides, and an unmapped page just before it.
};

inline constexpr std::array all_placements = {Placement::at_start, Placement::at_end,
                                              Placement::padded, Placement::reversed};

/// Calls `visit` with the index of the start of each row, in order.
void for_each_row(const Shape& extents, const std::function<void(const Shape&)>& visit);

int64_t offset_of(const Shape& index, const Shape& strides);

/// Zeroed address space in which only the touched pages take memory.
class SparsePages {
 public:
  explicit SparsePages(size_t bytes);
  SparsePages(const SparsePages&) = delete;
  SparsePages& operator=(const SparsePages&) = delete;
  ~SparsePages();

  [[nodiscard]] void* data() const { return data_; }

 private:
  void* data_;
  size_t bytes_;
};

class GuardedArray {
 public:
  GuardedArray(Type type, const Shape& extents, Placement placement);
  GuardedArray(const GuardedArray&) = delete;
  GuardedArray& operator=(const GuardedArray&) = delete;
  ~GuardedArray();

  [[nodiscard]] const AnyView& any() const { return view_; }

  template <class T, int Rank>
  [[nodiscard]] View<T, Rank> view() const {
    typename View<T, Rank>::Extents extents{}, strides{};
    std::copy_n(view_.extents().begin(), Rank, extents.begin());
    std::copy_n(view_.strides().begin(), Rank, strides.begin());
    return {static_cast<T*>(view_.data()), extents, strides};
  }

  template <class T>
  [[nodiscard]] T& at(const Shape& index) const {
    return static_cast<T*>(view_.data())[offset_of(index, view_.strides())];
  }

  /// Sets the elements, in order, to the results of `next`.
  template <class T, class Next>
  void fill(Next next) {
    const int64_t length = view_.extent(view_.rank() - 1);
    for_each_row(view_.extents(), [&](const Shape& index) {
      std::generate_n(&at<T>(index), length, std::ref(next));
    });
  }

  /// Sets every byte, of elements and gaps alike, to a marker.
  void reset();
  /// Whether every byte still holds the marker.
  [[nodiscard]] bool untouched() const;
  /// Whether every byte that belongs to no element still holds the marker.
  [[nodiscard]] bool gaps_untouched() const;

 private:
  std::span<std::byte> mapping_, usable_;
  AnyView view_;
};

}  // namespace sylvite::cases
