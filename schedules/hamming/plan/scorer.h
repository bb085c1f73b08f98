// Scores a block of queries against one tile of the database.
#pragma once

#include <algorithm>
#include <cstdint>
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
#include "schedules/hamming/plan/copy_rows.h"
#include "schedules/pack_weights/plan.h"
#include "schedules/plan/aligned_bytes.h"
#include "schedules/plan/rounding.h"

namespace sylvite::hamming {

enum class Method : uint8_t {
  scan,    ///< Each query reads the rows as they lie.
  gemm,    ///< The XNOR GEMM, on a tile that is laid out in panels. This is the generic route.
  counts,  ///< The same with binary_conv's kernel, which stores 16-bit distances, not dot products.
};

inline Method choose_method(int64_t queries, int64_t row_bytes, Isa isa, bool may_count) {
  int64_t most_scanning = thresholds::hamming::scan_queries(isa);
  if (row_bytes <= 8) {
    most_scanning = thresholds::hamming::short_row_scan_queries(isa);
  } else if (row_bytes < 16) {  // Most of the scan's step is padding.
    most_scanning = std::min<int64_t>(most_scanning, 4);
  }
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
        max_rows_(std::min(tile_rows(), round_up(database.extent(0), group_rows))),
        is_beyond_cache_(database.extent(0) * row_bytes_ >=
                         std::min(runtime::caches().last / 4, most_cached_bytes)) {}

  [[nodiscard]] Method method() const { return method_; }
  [[nodiscard]] int32_t depth() const { return static_cast<int32_t>(8 * row_bytes_); }
  /// The most rows of a tile: a number of whole groups.
  [[nodiscard]] int64_t max_rows() const { return max_rows_; }

  /// Makes the queries the rows row_of(0) to row_of(count - 1) of `from`.
  template <class RowOf>
  void load_queries(const Rows& from, int64_t count, const RowOf& row_of) {
    queries_.assign(count * padded_bytes_, 0);
    copy_rows(from, count, row_of, queries_.data(), padded_bytes_);
  }

  void load_queries(const Rows& queries) {
    load_queries(queries, queries.extent(0), std::identity());
  }

  /// Makes the tile `count` consecutive rows, which are copied only if no kernel can read them.
  void load_range(runtime::Call& call, int64_t first, int64_t count) {
    if (readable_in_place(first, count)) {
      // Laying out panels jumps about in the tile, which memory serves slowly.
      if (method_ != Method::scan && database_.stride(0) == row_bytes_ && is_beyond_cache_) {
        touch(&database_(first, 0), count * row_bytes_);
      }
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
    const Rows queries(&queries_[first * padded_bytes_], {dots.extent(0), padded_bytes_});
    if (method_ == Method::gemm) {
      const View<const uint8_t, 3> panels(
          panels_.data(),
          {panel_count(dots.extent(1)), padded_bytes_ / word_bytes, panel_columns * word_bytes});
      call.run(kernels::binary_gemm_i32, runtime::ShapeClass::general, queries, panels, depth(),
               dots);
      return;
    }
    const auto kernel = scan_kernel();
    for (int64_t m = 0; m < dots.extent(0); ++m) {
      // Only the first query waits for memory.
      const bool streams = first + m == 0 && is_beyond_cache_ && !copied();
      call.run(kernel, streams ? runtime::ShapeClass::streaming : runtime::ShapeClass::general,
               View<const uint8_t, 1>(&queries(m, 0), {padded_bytes_}), rows_, depth(),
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
             depth(), View<uint16_t, 3>(counts.data(), {queries, panels, panel_filters}));
  }

 private:
  static constexpr int64_t step_bytes = int64_t{max_step_words} * word_bytes;

  /// Other cores share the last cache, so only a part of it counts, however large it is.
  static constexpr int64_t most_cached_bytes = int64_t{16} << 20;

  static int64_t padded_bytes(int64_t row_bytes, Method method) {
    if (method == Method::scan && row_bytes < step_bytes) {
      // A longer step costs less than a copy, and only the scan of any stride reads rows in place.
      const bool has_dense_scan = row_bytes <= 8 || row_bytes == 16;
      return has_dense_scan ? round_up(std::max<int64_t>(row_bytes, 1), word_bytes) : step_bytes;
    }
    return round_up(std::max<int64_t>(row_bytes, 1), word_bytes);
  }

  /// A scan wants long runs of memory. A tile of panels is read once for each few queries, so it
  /// stays in the L2 cache; the GEMM's widest tile is two panels.
  [[nodiscard]] int64_t tile_rows() const {
    const int64_t cache = runtime::caches().second;
    const auto rows_in = [&](int64_t bytes, int64_t unit, int64_t most) {
      return std::min(round_up(ceil_div(bytes, padded_bytes_), unit), most);
    };
    if (method_ != Method::scan) {
      return rows_in(cache / 8, 2 * panel_columns, 512);
    }
    return rows_in(cache / 2, group_rows, 4096);
  }

  /// Rows of 4, 8 or 16 bytes are always dense here, and too short for hamming_scan.
  [[nodiscard]] decltype(kernels::hamming_scan) scan_kernel() const {
    const bool dense =
        rows_.stride(0) == padded_bytes_ && (row_bytes_ == padded_bytes_ || copied());
    switch (dense ? padded_bytes_ : 0) {
      case 4:
        return kernels::hamming_scan_32;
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
    // The scan ignores the bits past the depth, so the padding may run on into the next rows.
    const int64_t bytes_after = (database_.extent(0) - first - count) * row_bytes_;
    return unpadded || (stride == row_bytes_ && padded_bytes_ - row_bytes_ <= bytes_after);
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
  bool is_beyond_cache_;
  std::vector<uint8_t> queries_, copies_;
  Rows rows_;
  AlignedBytes panels_;
};

}  // namespace sylvite::hamming
