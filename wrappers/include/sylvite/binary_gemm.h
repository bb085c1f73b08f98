// XNOR GEMM: the exact product of two matrices of +1 and -1, held as bits (see pack_bits.h).
//
// `a` is [M, L] and `b` is [L, N], where L = packed_words(depth). With
//     dot[m][n] = sum over k < depth of a[m][k] * b[k][n],
// each function writes an [M, N] output, which must not overlap an input. Bits past `depth` are
// ignored, whatever they hold.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "sylvite/context.h"
#include "sylvite/view.h"

namespace sylvite {

inline constexpr int64_t max_depth = int64_t{1} << 24;
/// The limit on the size of the row stride of `a` and `b`, in words.
inline constexpr int64_t max_word_stride = max_extent / 4;

using Words = View<const uint32_t, 2>;

class PackedWeights;

/// The right operand: [L, N] words, `transposed` [N, L] words, or PackedWeights. It only borrows.
class Weights {
 public:
  Weights(const Words& words, bool transposed = false) : words_(words), transposed_(transposed) {}
  Weights(const View<uint32_t, 2>& words) : words_(words) {}
  Weights(const PackedWeights& packed) : packed_(&packed) {}

  /// N.
  [[nodiscard]] int64_t columns() const;

  /// Null unless this is PackedWeights, in which case the other two mean nothing.
  [[nodiscard]] const PackedWeights* packed() const { return packed_; }
  [[nodiscard]] const Words& words() const { return words_; }
  [[nodiscard]] bool is_transposed() const { return transposed_; }

 private:
  Words words_;
  const PackedWeights* packed_ = nullptr;
  bool transposed_ = false;
};

/// Marks [N, L] words, which is what pack_bits makes of a layer's [outputs, inputs] weights.
inline Weights transposed(const Words& words) { return {words, true}; }

/// A copy of the right operand, laid out once for the kernels. It serves every CPU context, or
/// if a CUDA context made it, that device. It is immutable, so copies share their memory and any
/// threads may use it. It is not a file format.
class PackedWeights {
 public:
  PackedWeights(const Weights& b, int64_t depth, const Context& context = {});
  // A move would leave weights without their words.
  PackedWeights(const PackedWeights&) = default;
  PackedWeights& operator=(const PackedWeights&) = default;
  ~PackedWeights() = default;

  [[nodiscard]] int64_t columns() const { return columns_; }
  [[nodiscard]] int64_t depth() const { return depth_; }
  [[nodiscard]] Memory memory() const { return memory_; }
  [[nodiscard]] int device() const { return device_; }

  /// Writes the weights as [N, L] words with zero spare bits, a form that is safe to store.
  /// `context` must run where the weights are.
  void copy_transposed(const View<uint32_t, 2>& out, const Context& context = {}) const;

 private:
  friend struct PackedLayout;

  std::shared_ptr<const uint32_t> words_;
  int64_t columns_ = 0, depth_ = 0;
  int device_ = 0;
  Memory memory_ = Memory::host;
};

inline int64_t Weights::columns() const {
  return packed_ != nullptr ? packed_->columns() : words_.extent(transposed_ ? 0 : 1);
}

/// The shape of the product. Throws if the operands and the depth do not fit together.
Words::Extents binary_gemm_shape(const Words& a, const Weights& b, int64_t depth);
Words::Extents binary_gemm_q8_8_shape(const Words& a, const Weights& b, int64_t depth);

/// out = dot.
void binary_gemm(const Words& a, const Weights& b, int64_t depth, const View<int32_t, 2>& out,
                 const Context& context = {});

struct FloatOutput {
  std::optional<View<const float, 1>> row_scale = std::nullopt;     ///< [M]
  std::optional<View<const float, 1>> column_scale = std::nullopt;  ///< [N]
  std::optional<View<const float, 1>> bias = std::nullopt;          ///< [N]
  bool accumulate = false;
};

/// t = ((dot * row_scale[m]) * column_scale[n]) + bias[n], each step rounded to float and absent
/// ones skipped. Then out = t, or out += t if `accumulate`; otherwise the old output is not read.
void binary_gemm(const Words& a, const Weights& b, int64_t depth, const View<float, 2>& out,
                 const FloatOutput& options = {}, const Context& context = {});

/// Q8.8 fixed point: out = 256 * float(dot * row_scale[m]), rounded to nearest with ties to even
/// and saturated. Every scale must be finite. A GPU cannot refuse one without a wait, and fills
/// that row with -32768, the code of an overflow.
void binary_gemm_q8_8(const Words& a, const Weights& b, int64_t depth,
                      const View<const float, 1>& row_scale, const View<int16_t, 2>& out,
                      const Context& context = {});

}  // namespace sylvite
