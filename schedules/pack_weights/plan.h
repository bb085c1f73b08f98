// The two layouts in which the XNOR GEMM kernels read their right operand.
#pragma once

#include <cstdint>
#include <memory>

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

/// So few columns would leave a panel mostly empty, and are better read as [N, L] rows. This is no
/// threshold, since weights that one context packed serve every other.
constexpr bool prefers_rows(int64_t columns, int64_t words) {
  return words >= max_step_words && columns <= 8;
}

/// Copies [column][word] between any strides. It is for columns so few that no kernel would be
/// faster.
void copy_columns(const Words& from, const View<uint32_t, 2>& out);

/// Lays `count` columns of unpacked `b`, from `first` on, out in `storage`.
Panels fill_panels(runtime::Call& call, const Weights& b, int64_t first, int64_t count,
                   uint32_t* storage);

/// The inside of PackedWeights: rows on a GPU or if prefers_rows, else panels.
struct PackedLayout {
  /// Lays unpacked `b` out where `context` runs. Null if it is empty.
  static std::shared_ptr<const uint32_t> pack(const Weights& b, int64_t depth,
                                              const Context& context);
  /// Writes [N, L] words with zero spare bits.
  static void copy_rows(const PackedWeights& b, const View<uint32_t, 2>& out,
                        const Context& context);

  static bool is_in_panels(const PackedWeights& b) {
    return b.memory() == Memory::host && !prefers_rows(b.columns(), packed_words(b.depth()));
  }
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

/// `b` as [N, L] with any strides, unless it is packed in panels.
inline Words weight_rows(const Weights& b) {
  if (b.packed() != nullptr) {
    return PackedLayout::rows(*b.packed());
  }
  const Words& words = b.words();
  return b.is_transposed() ? words
                           : Words(words.data(), {words.extent(1), words.extent(0)},
                                   {1, words.stride(0)}, words.memory());
}

/// The same for columns that lie within one panel, from `b` in any layout.
inline Words weight_rows_in_panel(const Weights& b, int64_t first, int64_t count) {
  if (b.packed() == nullptr || !PackedLayout::is_in_panels(*b.packed())) {
    return weight_rows(b).slice(0, first, count);
  }
  const Panels panels = PackedLayout::panels(*b.packed());
  return {&panels(first / panel_columns, 0, first % panel_columns),
          {count, panels.extent(1)},
          {1, panel_columns}};
}

}  // namespace sylvite
