// The selection of the k nearest rows for one query.
#pragma once

#include <algorithm>
#include <bit>
#include <compare>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "generators/hamming/layout.h"
#include "runtime/call.h"
#include "schedules/hamming/plan.h"

namespace sylvite::hamming {

/// Ordered as results are.
struct Neighbour {
  int32_t distance;
  int32_t row;

  auto operator<=>(const Neighbour&) const = default;
};

/// How many are sorted or written between checkpoints.
inline constexpr int64_t piece_neighbours = 1 << 20;

/// Writes one query's neighbours, and marks the places that are left.
inline void write_results(const runtime::Call& call, const Search& search, int64_t query,
                          std::span<const Neighbour> found) {
  int32_t* distance = &search.distances(query, 0);
  int64_t* index = &search.indices(query, 0);
  call.in_pieces(std::ssize(found), piece_neighbours, [&](int64_t first, int64_t count) {
    for (const Neighbour& neighbour : found.subspan(first, count)) {
      *distance++ = neighbour.distance;
      *index++ = neighbour.row;
    }
  });
  const int64_t left = search.distances.extent(1) - std::ssize(found);
  call.in_pieces(left, piece_neighbours, [&](int64_t first, int64_t count) {
    std::fill_n(distance + first, count, no_distance);
    std::fill_n(index + first, count, no_index);
  });
}

/// A row's score is a dot product in 32 bits, or a distance in 16.
inline int32_t distance_of(int32_t dot, int32_t depth) { return (depth - dot) >> 1; }
inline int32_t distance_of(uint16_t distance, int32_t /*depth*/) { return distance; }

/// Distances are small integers, so counting how many rows have each one finds the k-th nearest
/// and sorts the result. Unlike a heap, this takes constant time for a row, in whatever order the
/// distances come. Rows must be offered in ascending order, which settles ties.
class Nearest {
 public:
  /// `k` is at least 1, and at most the number of `rows`.
  Nearest(int64_t k, int64_t rows, int32_t depth)
      : k_(k),
        room_(room(k, rows)),
        depth_(depth),
        kept_(std::make_unique_for_overwrite<Uninitialised>(room_ + group_rows)) {}

  static int64_t bytes(int64_t k, int64_t rows, int32_t depth) {
    return (room(k, rows) + group_rows) * int64_t{sizeof(Neighbour)} +
           depth * int64_t{sizeof(uint32_t)};
  }

  void clear() {
    counts_.assign(depth_ + 1, 0);
    size_ = nearer_ = 0;
    bound_ = depth_ + 1;
  }

  /// Only a row whose dot product is above this can still be among the nearest.
  [[nodiscard]] int32_t floor() const { return depth_ - 2 * bound_; }

  /// Considers row_of(i), which has scores[i] with the query, for each bit i of `hits`.
  template <class Score, class RowOf>
  void offer(uint64_t hits, const Score* scores, const RowOf& row_of) {
    if (size_ > room_) {
      drop_beaten();
    }
    // Copies, since the compiler must assume that the stores below change the members.
    const int32_t depth = depth_, bound = bound_;
    Neighbour* const first = kept_.get() + size_;
    Neighbour* next = first;
    for (uint32_t* counts = counts_.data(); hits != 0; hits &= hits - 1) {
      const int i = std::countr_zero(hits);
      const int32_t distance = distance_of(scores[i], depth);
      ++counts[distance];
      *next = {distance, row_of(i)};
      next += distance < bound ? 1 : 0;
    }
    size_ += next - first;
    nearer_ += next - first;
    if (nearer_ >= k_) {
      tighten();
    }
  }

  /// Sets `out` to the nearest rows, in order. Only clear() may follow.
  void finish(const runtime::Call& call, std::vector<Neighbour>& out) {
    drop_beaten();
    out.clear();
    out.reserve(size_);
    // Even zeroing a huge vector takes too long between checkpoints.
    call.in_pieces(size_, piece_neighbours,
                   [&](int64_t first, int64_t count) { out.resize(first + count); });
    if (size_ > 0) {
      const auto [nearest, farthest] = kept_range();
      uint32_t position = 0;
      for (int32_t distance = nearest; distance <= farthest; ++distance) {
        position += std::exchange(counts_[distance], position);
      }
      call.in_pieces(size_, piece_neighbours, [&](int64_t first, int64_t count) {
        for (const Neighbour& neighbour : kept().subspan(first, count)) {
          out[counts_[neighbour.distance]++] = neighbour;
        }
      });
    }
  }

 private:
  /// Unlike a vector's, its pages are not touched before they are needed.
  using Uninitialised = Neighbour[];  // NOLINT(modernize-avoid-c-arrays)

  /// With room for several times k, the cost of dropping rows is spread over many new ones.
  static int64_t room(int64_t k, int64_t rows) { return std::min(4 * k + group_rows, rows); }

  [[nodiscard]] std::span<const Neighbour> kept() const {
    return {kept_.get(), static_cast<size_t>(size_)};
  }

  [[nodiscard]] std::pair<int32_t, int32_t> kept_range() const {
    int32_t nearest = depth_, farthest = 0;
    for (const Neighbour& neighbour : kept()) {
      nearest = std::min(nearest, neighbour.distance);
      farthest = std::max(farthest, neighbour.distance);
    }
    return {nearest, farthest};
  }

  /// Lowers the bound to the k-th smallest distance.
  void tighten() {
    int32_t bound = bound_ > depth_ ? kept_range().second + 1 : bound_;
    while (nearer_ >= k_) {
      nearer_ -= counts_[--bound];
    }
    bound_ = bound;
  }

  /// Keeps the rows below the bound, and as many of the first at the bound as make k.
  void drop_beaten() {
    const int32_t bound = bound_;
    int64_t ties = k_ - nearer_;
    auto* next = kept_.get();
    for (const Neighbour neighbour : kept()) {
      *next = neighbour;
      ties -= neighbour.distance == bound ? 1 : 0;
      next += neighbour.distance < bound + (ties >= 0 ? 1 : 0) ? 1 : 0;
    }
    size_ = next - kept_.get();
  }

  int64_t k_, room_;
  int32_t depth_;
  int32_t bound_ = 0;   ///< The k-th smallest distance so far, or depth + 1 until there is one.
  int64_t nearer_ = 0;  ///< How many rows are below the bound. It stays under k.
  int64_t size_ = 0;
  std::unique_ptr<Uninitialised> kept_;  ///< Neighbours, in the order offered.
  std::vector<uint32_t> counts_;         ///< By distance. Only those below the bound mean anything.
};

}  // namespace sylvite::hamming
