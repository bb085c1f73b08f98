// Exact nearest neighbours among binary codes, by Hamming distance.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "sylvite/context.h"
#include "sylvite/view.h"

namespace sylvite {

/// What fills a result once the rows have run out. faiss uses the same values.
inline constexpr int32_t no_distance = INT32_MAX;
inline constexpr int64_t no_index = -1;

struct SearchOptions {
  /// [N]. Only the rows whose element is true are searched.
  std::optional<View<const bool, 1>> mask = std::nullopt;
  /// A long search calls this on the caller's thread many times a second, while no other thread is
  /// at work for it. To stop the search, throw; the outputs are then written in part.
  std::function<void()> checkpoint = nullptr;
};

/// The shape of both outputs of hamming_topk: [Q, k], or [k] for a query of one axis. Throws if the
/// operands do not fit together.
Shape hamming_topk_shape(const AnyConstView& queries, const AnyConstView& database, int64_t k);

/// For each query, finds the k rows of `database` that differ from it in the fewest bits. They come
/// in ascending order of distance, and of index among equal distances.
///
/// `queries` is [Q, L] or [L], and `database` is [N, L]. Both have the same type: uint8 or int8 for
/// bytes, uint32 or int32 for words. Every bit counts, and a row has at most max_depth of them.
/// `distances` is int32 and `indices` int64. There are only CPU kernels.
void hamming_topk(const AnyConstView& queries, const AnyConstView& database, int64_t k,
                  const AnyView& distances, const AnyView& indices,
                  const SearchOptions& options = {}, const Context& context = {});

struct PackBytesOptions {
  /// The bit is x >= 0 if set, else x > 0. Either way -0 counts as 0, and NaN gives 0.
  bool zero_is_positive = false;
};

/// The shape of the output of pack_bytes.
Shape pack_bytes_shape(const Shape& x);

/// Encodes signs along the last axis as numpy.packbits does: element j is bit j % 8, counted from
/// the most significant, of byte j / 8, and spare bits are 0. `x` has any real type. `out` is
/// uint8, or int8 to hold each byte minus 128, as sentence-transformers does. There are only CPU
/// kernels.
void pack_bytes(const AnyConstView& x, const AnyView& out, const PackBytesOptions& options = {},
                const Context& context = {});

}  // namespace sylvite
