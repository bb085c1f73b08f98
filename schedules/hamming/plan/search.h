// What the parts of a search share: its terms, and where its results go.
#pragma once

#include <atomic>
#include <compare>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "runtime/call.h"
#include "runtime/fail.h"
#include "schedules/hamming/plan.h"

namespace sylvite::hamming {

/// Ordered as results are.
struct Neighbour {
  int32_t distance;
  int32_t row;

  auto operator<=>(const Neighbour&) const = default;
};

/// How many results are sorted or written between checkpoints.
inline constexpr int64_t piece_results = 1 << 20;

/// Resizes a vector in pieces, since even zeroing a huge one takes too long between checkpoints.
template <class T>
void resize_in_pieces(const runtime::Call& call, std::vector<T>& vector, int64_t size) {
  vector.clear();
  vector.reserve(size);
  call.in_pieces(size, piece_results,
                 [&](int64_t first, int64_t count) { vector.resize(first + count); });
}

/// Stops a search within a distance once its threads together have found too much.
class ResultLimit {
 public:
  ResultLimit(const char* operator_name, int32_t max_distance, int64_t max_results)
      : operator_name_(operator_name), max_distance_(max_distance), max_results_(max_results) {}

  void count(int64_t more) {
    // A thread that finds nothing stops too, without writing to memory that all of them share.
    const int64_t found = more > 0 ? found_.fetch_add(more) + more : found_.load();
    if (found > max_results_) {
      runtime::fail(ErrorCode::too_large, operator_name_, ": max_results is ", max_results_,
                    " but there are more results within a distance of ", max_distance_,
                    "; raise max_results, or lower max_distance");
    }
  }

  [[nodiscard]] int64_t found() const { return found_; }

 private:
  const char* operator_name_;
  int32_t max_distance_;
  int64_t max_results_;
  std::atomic<int64_t> found_{0};
};

/// Finds each query's k nearest rows among those within a distance. A top k leaves the distance
/// open, and a radius search k.
struct Search : Operands {
  int64_t k;           ///< At most the number of rows.
  int64_t expected_k;  ///< How many results a query is taken to have until it proves to have more.
  int32_t max_distance;
  ResultLimit* limit;  ///< Null for a top k.
  /// Takes one query's results, in order. Threads call it at the same time for different queries.
  std::function<void(const runtime::Call&, int64_t query, std::span<const Neighbour>)> deliver;

  void count(int64_t more) const {
    if (limit != nullptr) {
      limit->count(more);
    }
  }
};

}  // namespace sylvite::hamming
