// Runs a search, or encodes its rows, on checked arrays, which may be empty.
#pragma once

#include <cstdint>
#include <functional>

#include "sylvite/context.h"
#include "sylvite/hamming.h"
#include "sylvite/view.h"

namespace sylvite::hamming {

/// [row][byte]
using Rows = View<const uint8_t, 2>;

/// The operands of a search, which every thread shares.
struct Search {
  Rows queries, database;
  const uint8_t* mask;         ///< Null if every row is allowed.
  int64_t k;                   ///< At most the number of rows. The results may have more places.
  View<int32_t, 2> distances;  ///< [query][place]
  View<int64_t, 2> indices;

  [[nodiscard]] int64_t rows() const { return database.extent(0); }
  [[nodiscard]] int64_t row_bytes() const { return database.extent(1); }
  [[nodiscard]] int32_t depth() const { return static_cast<int32_t>(8 * row_bytes()); }
};

/// `checkpoint` is that of SearchOptions.
void run_search(const Search& search, const std::function<void()>& checkpoint,
                const Context& context);

void run_pack_bytes(const AnyConstView& x, const AnyView& out, const PackBytesOptions& options,
                    const Context& context);

}  // namespace sylvite::hamming
