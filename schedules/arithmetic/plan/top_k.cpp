// Selection has no formula that Halide could vectorise, so it is plain C++.
#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>

#include "kernels/arithmetic.h"
#include "runtime/call.h"
#include "schedules/arithmetic/plan.h"
#include "schedules/plan/tiling.h"

namespace sylvite::arithmetic {
namespace {

constexpr double nanoseconds_per_element = 0.7;

/// Gives each element of a row a different rank, which is higher for a better one.
class Ranks {
 public:
  Ranks(const float* row, bool largest) : row_(row), flip_(largest ? 0 : -1) {}

  /// The order of the value, and below that the index, reversed. Both zeros are equal.
  [[nodiscard]] int64_t of(int64_t index) const {
    constexpr int32_t infinity = 0x7F80'0000;
    const auto bits = std::bit_cast<int32_t>(row_[index]);
    const int32_t size = bits & INT32_MAX, sign = bits >> 31;
    const int32_t order = size > infinity ? INT32_MAX : (size ^ sign) - sign;
    return int64_t{order ^ flip_} * max_ranked_columns + (max_ranked_columns - 1 - index);
  }

  static int64_t index_in(int64_t rank) { return ~rank & (max_ranked_columns - 1); }

 private:
  const float* row_;
  int32_t flip_;
};

/// With no branch to mispredict.
int64_t index_of_best(const Ranks& ranks, int64_t count) {
  int64_t best = ranks.of(0);
  for (int64_t index = 1; index < count; ++index) {
    best = std::max(best, ranks.of(index));
  }
  return Ranks::index_in(best);
}

/// `kept` is a heap of indices with the worst on top, which most elements need only be compared to.
void list_best(const Ranks& ranks, int64_t count, std::span<float> kept) {
  const auto rank_of = [&](float index) { return ranks.of(static_cast<int64_t>(index)); };
  const auto is_better = [&](float a, float b) { return rank_of(a) > rank_of(b); };
  int64_t index = 0;
  std::ranges::generate(kept, [&] { return static_cast<float>(index++); });
  std::ranges::make_heap(kept, is_better);
  for (int64_t worst = rank_of(kept[0]); index < count; ++index) {
    if (ranks.of(index) > worst) {
      std::ranges::pop_heap(kept, is_better);
      kept.back() = static_cast<float>(index);
      std::ranges::push_heap(kept, is_better);
      worst = rank_of(kept[0]);
    }
  }
  std::ranges::sort_heap(kept, is_better);
}

}  // namespace

void top_k(const FloatRows& x, Ranking ranking, const View<float, 2>& out, const Context& context) {
  const int64_t rows = x.extent(0), count = x.extent(1);
  if (rows == 0) {
    return;
  }
  runtime::Call call(context, nanoseconds_per_element * static_cast<double>(rows * count));
  const int64_t room = thresholds::arithmetic::tile_elements(call.isa()) / count;
  Tiling<1>({rows}, {room}).for_each(call, [&](const auto& tile, runtime::Call& /*inner*/) {
    for (int64_t row = tile[0].first; row < tile[0].end(); ++row) {
      const Ranks ranks(&x(row, 0), ranking.largest);
      const std::span<float> best(&out(row, 0), out.extent(1));
      if (best.size() == 1) {
        best[0] = static_cast<float>(index_of_best(ranks, count));
      } else {
        list_best(ranks, count, best);
      }
      if (!ranking.gives_indices) {
        for (float& index : best) {
          index = x(row, static_cast<int64_t>(index));
        }
      }
    }
  });
}

}  // namespace sylvite::arithmetic
