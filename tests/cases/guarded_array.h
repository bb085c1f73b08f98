// Arrays that fault on an access past either end, and notice a write into their gaps.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "sylvite/context.h"
#include "sylvite/view.h"
#include "tests/cases/device_pages.h"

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

/// A hash of every GuardedArray that this thread destroys while it lives, in any order. Around the
/// life of a case, it tells whether two builds give the same bits.
class ContentHash {
 public:
  ContentHash();
  ContentHash(const ContentHash&) = delete;
  ContentHash& operator=(const ContentHash&) = delete;
  ~ContentHash();

  /// Adds to this thread's hash, if it has one.
  static void add(std::span<const std::byte> bytes);
  /// What benchmarks/against/bits.py reads.
  [[nodiscard]] std::string line(const std::string& name) const;

 private:
  size_t value_ = 0;
};

class GuardedArray {
 public:
  GuardedArray(Type type, const Shape& extents, Placement placement);
  GuardedArray(const GuardedArray&) = delete;
  GuardedArray& operator=(const GuardedArray&) = delete;
  ~GuardedArray();

  /// For a CUDA context, these two give a mirror on its device, guarded and placed in the same way.
  /// It is copied from the host when first asked for, and again after fill() or reset().
  [[nodiscard]] const AnyView& any(const Context& context = {}) const {
    return context.memory() == Memory::host ? view_ : mirror(context);
  }

  template <class T, int Rank>
  [[nodiscard]] View<T, Rank> view(const Context& context = {}) const {
    typename View<T, Rank>::Extents extents{}, strides{};
    std::copy_n(view_.extents().begin(), Rank, extents.begin());
    std::copy_n(view_.strides().begin(), Rank, strides.begin());
    return {static_cast<T*>(any(context).data()), extents, strides, context.memory()};
  }

  /// Waits for the device, and copies the mirror back, if there is one.
  void fetch();

  template <class T>
  [[nodiscard]] T& at(const Shape& index) const {
    return static_cast<T*>(view_.data())[offset_of(index, view_.strides())];
  }

  /// Sets the elements, in order, to the results of `next`.
  template <class T, class Next>
  void fill(Next next) {
    mirror_.reset();
    const int64_t length = view_.extent(view_.rank() - 1);
    for_each_row(view_.extents(), [&](const Shape& index) {
      std::generate_n(&at<T>(index), length, std::ref(next));
    });
  }

  /// For working memory, whose size and contents are no part of a result.
  void leave_out_of_hash() { is_hashed_ = false; }

  /// Sets every byte, of elements and gaps alike, to a marker.
  void reset();
  /// Whether every byte still holds the marker.
  [[nodiscard]] bool untouched() const;
  /// Whether every byte that belongs to no element still holds the marker.
  [[nodiscard]] bool gaps_untouched() const;

 private:
  struct Mirror {
    Mirror(const GuardedArray& host, const Context& context);

    DevicePages pages;
    std::byte* usable;
    AnyView view;
  };

  const AnyView& mirror(const Context& context) const;

  std::span<std::byte> usable_;
  AnyView view_;
  bool at_end_;
  bool is_hashed_ = true;
  mutable std::optional<Mirror> mirror_;
};

}  // namespace sylvite::cases
