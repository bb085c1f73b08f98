// Plans where values with overlapping lives lie in one block of memory.
#pragma once

#include <cstdint>
#include <iterator>
#include <map>
#include <set>
#include <utility>

namespace sylvite::network {

/// The gaps in a block that has no end. Each call takes logarithmic time.
class FreeSpace {
 public:
  FreeSpace() { add(0, INT64_MAX); }

  /// Returns the start of the smallest gap that is large enough.
  int64_t take(int64_t bytes) {
    const int64_t start = by_size_.lower_bound({bytes, 0})->second;
    add(start + bytes, remove(start));
    return start;
  }

  void give_back(int64_t start, int64_t bytes) {
    const int64_t end = ends_.contains(start + bytes) ? remove(start + bytes) : start + bytes;
    if (const auto next = ends_.lower_bound(start);
        next != ends_.begin() && std::prev(next)->second == start) {
      start = std::prev(next)->first;
      remove(start);
    }
    add(start, end);
  }

 private:
  void add(int64_t start, int64_t end) {
    if (start < end) {
      ends_.emplace(start, end);
      by_size_.emplace(end - start, start);
    }
  }

  /// Returns the gap's end.
  int64_t remove(int64_t start) {
    const int64_t end = ends_.extract(start).mapped();
    by_size_.erase({end - start, start});
    return end;
  }

  std::map<int64_t, int64_t> ends_;                ///< Of each gap, by its start.
  std::set<std::pair<int64_t, int64_t>> by_size_;  ///< The size and the start of each gap.
};

}  // namespace sylvite::network
