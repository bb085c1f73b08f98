// The selection of the k nearest rows for one query.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "generators/hamming/layout.h"
#include "runtime/call.h"
#include "schedules/hamming/plan/search.h"
#include "schedules/hamming/plan/sieve.h"

namespace sylvite::hamming {

/// Distances are small integers, so counting how many rows have each one finds the k-th nearest
/// and sorts the result. Unlike a heap, this takes constant time for a row, in whatever order the
/// distances come. Rows must be offered in ascending order, which settles ties.
class Nearest {
 public:
  /// The search's k is at least 1.
  explicit Nearest(const Search& search)
      : k_(search.k),
        room_(room(search.expected_k, search.rows())),
        most_room_(room(search.k, search.rows())),
        depth_(search.depth()),
        max_distance_(search.max_distance),
        kept_(allocate(room_)) {}

  /// What one takes at first.
  static int64_t bytes(const Search& search) {
    return (room(search.expected_k, search.rows()) + group_rows) * int64_t{sizeof(Neighbour)} +
           search.max_distance * int64_t{sizeof(uint32_t)};
  }

  void clear() {
    counts_.assign(max_distance_ + 1, 0);
    size_ = nearer_ = 0;
    bound_ = max_distance_ + 1;
  }

  /// Only a row whose dot product is above this can still be among the nearest.
  [[nodiscard]] int32_t floor() const { return depth_ - 2 * bound_; }

  /// Considers row_of(i), which has scores[i] with the query, for each bit i of `hits`. None may
  /// be beyond the search's distance. Returns how many it keeps for now.
  template <class Score, class RowOf>
  int64_t offer(uint64_t hits, const Score* scores, const RowOf& row_of) {
    if (size_ > room_) {
      room_ < most_room_ ? grow() : drop_beaten();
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
    return next - first;
  }

  /// Sets `out` to the nearest rows, in order. Only clear() may follow.
  void finish(const runtime::Call& call, std::vector<Neighbour>& out) {
    drop_beaten();
    resize_in_pieces(call, out, size_);
    if (size_ > 0) {
      const auto [nearest, farthest] = kept_range();
      uint32_t position = 0;
      for (int32_t distance = nearest; distance <= farthest; ++distance) {
        position += std::exchange(counts_[distance], position);
      }
      call.in_pieces(size_, piece_results, [&](int64_t first, int64_t count) {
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

  /// One more offer may come when the room is full.
  static std::unique_ptr<Uninitialised> allocate(int64_t room) {
    return std::make_unique_for_overwrite<Uninitialised>(room + group_rows);
  }

  void grow() {
    room_ = std::min(2 * room_, most_room_);
    auto larger = allocate(room_);
    std::ranges::copy(kept(), larger.get());
    kept_ = std::move(larger);
  }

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
    int32_t bound = bound_ > max_distance_ ? kept_range().second + 1 : bound_;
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

  int64_t k_, room_, most_room_;
  int32_t depth_, max_distance_;
  int32_t bound_ = 0;   ///< The k-th smallest distance so far, or else max_distance_ + 1.
  int64_t nearer_ = 0;  ///< How many rows are below the bound. It stays under k.
  int64_t size_ = 0;
  std::unique_ptr<Uninitialised> kept_;  ///< Neighbours, in the order offered.
  std::vector<uint32_t> counts_;         ///< By distance. Only those below the bound mean anything.
};

}  // namespace sylvite::hamming
