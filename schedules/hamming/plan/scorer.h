// Scores a block of queries against one tile of the database.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <functional>
#include <span>
#include <vector>

#include "generators/binary_conv/layout.h"
#include "generators/bit_layout.h"
#include "generators/hamming/layout.h"
#include "kernels/binary_conv.h"
#include "kernels/binary_gemm.h"
#include "kernels/hamming.h"
#include "kernels/pack_bits.h"
#include "kernels/pack_weights.h"
#include "runtime/call.h"
#include "runtime/machine.h"
#include "schedules/hamming/plan.h"
#include "schedules/pack_weights/plan.h"
#include "schedules/plan/aligned_bytes.h"
#include "schedules/plan/rounding.h"

namespace sylvite::hamming {

/// Copies the rows row_of(0) to row_of(count - 1). A call of memcpy would take longer than
/// searching a short row, so that is moved as two pieces of a fixed size, which may overlap.
template <int64_t Piece = 32, class RowOf>
void copy_rows(Rows from, int64_t count, RowOf row_of, uint8_t* to, int64_t to_stride) {
  const int64_t bytes = from.extent(1);
  if (bytes < Piece) {
    if constexpr (Piece > 1) {
      copy_rows<Piece / 2>(from, count, row_of, to, to_stride);
    }
    return;
  }
  for (int64_t i = 0; i < count; ++i, to += to_stride) {
    const uint8_t* row = &from(row_of(i), 0);
    if (bytes > 2 * Piece) {
      std::memcpy(to, row, bytes);
    } else {
      std::memcpy(to, row, Piece);
      std::memcpy(to + bytes - Piece, row + bytes - Piece, Piece);
    }
  }
}

enum class Method : uint8_t {
  scan,    ///< Each query reads the rows as they lie.
  gemm,    ///< The XNOR GEMM, on a tile that is laid out in panels. This is the generic route.
  counts,  ///< The same with binary_conv's kernel, which stores 16-bit distances, not dot products.
};

inline Method choose_method(int64_t queries, int64_t row_bytes, Isa isa, bool may_count) {
  const int64_t most_scanning = row_bytes <= 8 ? thresholds::hamming::short_row_scan_queries(isa)
                                               : thresholds::hamming::scan_queries(isa);
  if (queries <= most_scanning && routes::hamming::scan.take()) {
    return Method::scan;
  }
  if (may_count && ceil_div(row_bytes, word_bytes) <= max_counted_words &&
      routes::hamming::counts.take()) {
    return Method::counts;
  }
  routes::hamming::generic.note();
  return Method::gemm;
}

/// Holds the queries and one tile of rows, in the form that the method's kernels read.
class TileScorer {
 public:
  TileScorer(const Rows& database, Method method)
      : database_(database),
        method_(method),
        row_bytes_(database.extent(1)),
        padded_bytes_(padded_bytes(row_bytes_, method)),
        max_rows_(
            std::min(tile_rows(padded_bytes_, method), round_up(database.extent(0), group_rows))) {}

  [[nodiscard]] Method method() const { return method_; }
  /// The most rows of a tile: a number of whole groups.
  [[nodiscard]] int64_t max_rows() const { return max_rows_; }

  void load_queries(const Rows& queries) {
    queries_.assign(queries.extent(0) * padded_bytes_, 0);
    copy_rows(queries, queries.extent(0), std::identity(), queries_.data(), padded_bytes_);
  }

  /// Makes the tile `count` consecutive rows, which are copied only if no kernel can read them.
  void load_range(runtime::Call& call, int64_t first, int64_t count) {
    if (readable_in_place(first, count)) {
      set_tile(call, {&database_(first, 0), {count, padded_bytes_}, database_.strides()});
    } else {
      gather(call, count, [first](int64_t i) { return first + i; });
    }
  }

  /// Makes the tile a copy of the listed rows.
  void load_rows(runtime::Call& call, std::span<const int32_t> rows) {
    gather(call, std::ssize(rows), [rows](int64_t i) { return rows[i]; });
  }

  /// Fills `dots`, which is [query][row of the tile] in whole groups, from the query `first` on.
  void multiply(runtime::Call& call, int64_t first, const View<int32_t, 2>& dots) const {
    const auto depth = static_cast<int32_t>(8 * row_bytes_);
    const Rows queries(&queries_[first * padded_bytes_], {dots.extent(0), padded_bytes_});
    if (method_ == Method::gemm) {
      const View<const uint8_t, 3> panels(
          panels_.data(),
          {panel_count(dots.extent(1)), padded_bytes_ / word_bytes, panel_columns * word_bytes});
      call.run(kernels::binary_gemm_i32, runtime::ShapeClass::general, queries, panels, depth,
               dots);
      return;
    }
    const auto kernel = scan_kernel();
    for (int64_t m = 0; m < dots.extent(0); ++m) {
      call.run(kernel, runtime::ShapeClass::general,
               View<const uint8_t, 1>(&queries(m, 0), {padded_bytes_}), rows_, depth,
               View<int32_t, 1>(&dots(m, 0), {dots.extent(1)}));
    }
  }

  /// Takes the place of multiply() in Method::counts, and gives the distances. After an odd number
  /// of queries it may fill one more.
  void count(runtime::Call& call, int64_t first, const View<uint16_t, 2>& counts) const {
    const int64_t queries = counts.extent(0), panels = counts.extent(1) / panel_filters;
    call.run(kernels::binary_conv_counts, runtime::ShapeClass::general,
             Rows(&queries_[first * padded_bytes_], {queries, padded_bytes_}),
             View<const uint8_t, 3>(
                 panels_.data(), {panels, padded_bytes_ / word_bytes, panel_filters * word_bytes}),
             static_cast<int32_t>(8 * row_bytes_),
             View<uint16_t, 3>(counts.data(), {queries, panels, panel_filters}));
  }

 private:
  static constexpr int64_t step_bytes = int64_t{max_step_words} * word_bytes;

  static int64_t padded_bytes(int64_t row_bytes, Method method) {
    if (method == Method::scan && row_bytes < step_bytes) {
      return static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max<int64_t>(row_bytes, 8)));
    }
    return round_up(std::max<int64_t>(row_bytes, 1), word_bytes);
  }

  /// A scan wants long runs of memory. A tile of panels is read once for each few queries, so it
  /// stays in the L2 cache; the GEMM's widest tile is two panels.
  static int64_t tile_rows(int64_t padded_bytes, Method method) {
    const int64_t cache = runtime::caches().second;
    const auto rows_in = [&](int64_t bytes, int64_t unit, int64_t most) {
      return std::min(round_up(ceil_div(bytes, padded_bytes), unit), most);
    };
    return method == Method::scan ? rows_in(cache / 2, group_rows, 4096)
                                  : rows_in(cache / 8, 2 * panel_columns, 512);
  }

  /// Rows of 8 or 16 bytes are always dense here, and too short for hamming_scan.
  [[nodiscard]] decltype(kernels::hamming_scan) scan_kernel() const {
    const bool dense =
        rows_.stride(0) == padded_bytes_ && (row_bytes_ == padded_bytes_ || copied());
    switch (dense ? padded_bytes_ : 0) {
      case 8:
        return kernels::hamming_scan_64;
      case 16:
        return kernels::hamming_scan_128;
      case 32:
        return routes::hamming::scan_256.take() ? kernels::hamming_scan_256 : kernels::hamming_scan;
      default:
        return kernels::hamming_scan;
    }
  }

  [[nodiscard]] bool copied() const { return rows_.data() == copies_.data(); }

  [[nodiscard]] bool readable_in_place(int64_t first, int64_t count) const {
    const int64_t stride = database_.stride(0);
    const bool unpadded = row_bytes_ == padded_bytes_;
    if (count % group_rows != 0 || stride < -max_extent || stride > max_extent) {
      return false;
    }
    if (method_ != Method::scan) {
      return unpadded && stride % word_bytes == 0 &&
             reinterpret_cast<uintptr_t>(database_.data()) % word_bytes == 0;
    }
    if (padded_bytes_ < step_bytes) {
      return unpadded && stride == row_bytes_;
    }
    // The scan ignores the bits past the depth, so the padding may run on into the next row.
    return unpadded || (stride == row_bytes_ && first + count < database_.extent(0));
  }

  template <class RowOf>
  void gather(runtime::Call& call, int64_t count, const RowOf& row_of) {
    // Only the bytes of rows are ever written, so the padding stays 0.
    const int64_t whole = round_up(count, group_rows);
    copies_.resize(std::max<size_t>(copies_.size(), whole * padded_bytes_));
    copy_rows(database_, count, row_of, copies_.data(), padded_bytes_);
    set_tile(call, {copies_.data(), {whole, padded_bytes_}});
  }

  /// Makes `rows` the tile, and lays them out in panels if the method reads those.
  void set_tile(runtime::Call& call, const Rows& rows) {
    rows_ = rows;
    if (method_ == Method::scan) {
      return;
    }
    const int64_t count = rows.extent(0), words = padded_bytes_ / word_bytes;
    if (panels_.is_empty()) {
      panels_ = AlignedBytes(max_rows_ * padded_bytes_);
    }
    const Words as_words(reinterpret_cast<const uint32_t*>(rows.data()), {count, words},
                         {rows.stride(0) / word_bytes, 1});
    if (method_ == Method::gemm) {
      fill_panels(call, transposed(as_words), 0, count, panels_.data<uint32_t>());
      return;
    }
    // A convolution's panels are halves of the GEMM's.
    for (int64_t first = 0; first < panel_columns; first += panel_filters) {
      call.run(kernels::pack_weights_transposed, runtime::ShapeClass::general,
               as_words.slice(0, first, count - first),
               View<uint32_t, 3>(panels_.data<uint32_t>() + first * words,
                                 {panel_count(count), words, panel_filters},
                                 {panel_columns * words, panel_filters, 1}));
    }
  }

  static_assert(group_rows % panel_columns == 0);

  Rows database_;
  Method method_;
  int64_t row_bytes_, padded_bytes_, max_rows_;
  std::vector<uint8_t> queries_, copies_;
  Rows rows_;
  AlignedBytes panels_;
};

}  // namespace sylvite::hamming
