// The two layouts in which the XNOR GEMM kernels read their right operand.
#pragma once

#include <cstdint>

#include "generators/bit_layout.h"
#include "runtime/call.h"
#include "sylvite/binary_gemm.h"
#include "sylvite/pack_bits.h"
#include "wrappers/checks.h"

namespace sylvite {

/// [panel][word][column]. The columns that pad the last panel are 0.
using Panels = View<const uint32_t, 3>;

constexpr int64_t panel_count(int64_t columns) {
  return (columns + panel_columns - 1) / panel_columns;
}

/// So few columns would leave a panel mostly empty, and are better read as [N, L] rows.
constexpr bool prefers_rows(int64_t columns, int64_t words) {
  return words >= max_step_words && columns <= 8;
}

/// Checks the depth, and that `b` has the words for it.
void check_weights_shape(const Checks& checks, const Weights& b, int64_t depth);

/// Checks the layout of `a` or of unpacked `b`.
void check_words(const Checks& checks, const char* name, const Words& words);

/// Lays `count` columns of unpacked `b`, from `first` on, out in `storage`.
Panels fill_panels(runtime::Call& call, const Weights& b, int64_t first, int64_t count,
                   uint32_t* storage);

/// The inside of PackedWeights: rows on a GPU or if prefers_rows, else panels.
struct PackedLayout {
  /// A GPU copies rows 16 bytes at a time if they start on such a boundary.
  static int64_t row_stride(int64_t words, Memory memory) {
    return memory == Memory::cuda ? (words + 3) / 4 * 4 : words;
  }
  static Words rows(const PackedWeights& b) {
    const int64_t words = packed_words(b.depth());
    return {b.words_.get(), {b.columns(), words}, {row_stride(words, b.memory()), 1}, b.memory()};
  }
  static Panels panels(const PackedWeights& b) {
    return {b.words_.get(), {panel_count(b.columns()), packed_words(b.depth()), panel_columns}};
  }
};

}  // namespace sylvite
