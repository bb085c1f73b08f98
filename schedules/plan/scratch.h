// The working memory of a call, or of one thread's share of it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "generators/cache_layout.h"
#include "schedules/plan/aligned_bytes.h"
#include "sylvite/view.h"

namespace sylvite {

/// Uninitialised elements that start on a cache line. Up to `Inline` of them lie in the object
/// itself, and so on the stack; more are on the heap.
template <class T, int64_t Inline = 0>
class Scratch {
 public:
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): only what is written is read.
  explicit Scratch(int64_t count) : heap_(count > Inline ? count * int64_t{sizeof(T)} : 0) {}

  [[nodiscard]] T* data() { return heap_.is_empty() ? inline_.data() : heap_.data<T>(); }

  /// The first elements, as a dense array.
  template <size_t Rank>
  [[nodiscard]] View<T, static_cast<int>(Rank)> view(const std::array<int64_t, Rank>& extents) {
    return {data(), extents};
  }

 private:
  alignas(Inline > 0 ? line_bytes : alignof(T)) std::array<T, Inline> inline_;
  AlignedBytes heap_;
};

}  // namespace sylvite
