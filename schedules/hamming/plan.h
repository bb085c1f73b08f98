// Runs a search, rescores its results or encodes its rows, on checked arrays, which may be empty.
#pragma once

#include <cstdint>
#include <functional>
#include <variant>

#include "sylvite/context.h"
#include "sylvite/hamming.h"
#include "sylvite/view.h"

namespace sylvite::hamming {

/// [row][byte]
using Rows = View<const uint8_t, 2>;

struct Operands {
  Rows queries, database;
  View<const bool, 2> masks = {};  ///< [query][row], or null. A shared mask has a stride of 0.

  [[nodiscard]] int64_t rows() const { return database.extent(0); }
  [[nodiscard]] int64_t row_bytes() const { return database.extent(1); }
  [[nodiscard]] int32_t depth() const { return static_cast<int32_t>(8 * row_bytes()); }
  [[nodiscard]] bool is_masked() const { return masks.data() != nullptr; }
  /// As in NumPy, any byte but 0 is true.
  [[nodiscard]] bool allows(int64_t query, int64_t row) const {
    return *reinterpret_cast<const uint8_t*>(&masks(query, row)) != 0;
  }
};

/// The outputs are [query][place]. `checkpoint` is that of SearchOptions.
void run_topk(const Operands& operands, const View<int32_t, 2>& distances,
              const View<int64_t, 2>& indices, const std::function<void()>& checkpoint,
              const Context& context);

/// In these two, `max_distance` is at most the depth.
RangeResults run_range(const Operands& operands, int32_t max_distance, int64_t max_results,
                       const Context& context);
PairResults run_pairs(const Rows& database, int32_t max_distance, int64_t max_results,
                      const Context& context);

/// [query][place]
using Candidates = std::variant<View<const int64_t, 2>, View<const int32_t, 2>>;

struct Rescoring {
  View<const float, 2> queries;
  Rows rows;
  Type row_type;
  bool holds_signs;  ///< Otherwise the rows hold values.
  Candidates candidates;
  const float *row_scale, *row_bias;  ///< Either may be null.
  View<float, 2> scores;              ///< [query][place]
  View<int64_t, 2> indices;
};

/// Checks the candidates before it writes anything.
void run_rescore(const Rescoring& rescoring, const Context& context);

void run_pack_bytes(const AnyConstView& x, const AnyView& out, const PackBytesOptions& options,
                    const Context& context);

}  // namespace sylvite::hamming
