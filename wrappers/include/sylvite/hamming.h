// Exact search among binary codes by Hamming distance, and the rescoring of what it finds.
// There are only CPU kernels.
//
// A database is [N, L], and its queries are [Q, L] or [L]. Both have the same integer type, of any
// width. Every bit counts, and a row has at most max_depth of them. Codes of one element of 16 bits
// or more, such as hashes, may also come as a database [N], with queries [Q] or of no axes.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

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
  /// [Q, N], in place of `mask`.
  std::optional<View<const bool, 2>> mask_per_query = std::nullopt;
};

/// The shape of both outputs of hamming_topk: [Q, k], or [k] for a lone query. Throws if the
/// operands do not fit together.
Shape hamming_topk_shape(const AnyConstView& queries, const AnyConstView& database, int64_t k);

/// For each query, finds the k rows of `database` that differ from it in the fewest bits. They come
/// in ascending order of distance, and of index among equal distances. `distances` is int32 and
/// `indices` int64.
void hamming_topk(const AnyConstView& queries, const AnyConstView& database, int64_t k,
                  const AnyView& distances, const AnyView& indices,
                  const SearchOptions& options = {}, const Context& context = {});

/// So that a distance that is too generous ends in an error before it fills the memory.
inline constexpr int64_t default_max_results = 50'000'000;

struct RangeOptions {
  /// As in SearchOptions.
  std::optional<View<const bool, 1>> mask = std::nullopt;
  std::optional<View<const bool, 2>> mask_per_query = std::nullopt;
  /// For all the queries together. A search that finds more stops, and throws too_large.
  int64_t max_results = default_max_results;
};

/// The results of query q are those from offsets[q] up to offsets[q + 1].
struct RangeResults {
  std::vector<int64_t> offsets;
  std::vector<int32_t> distances;
  std::vector<int64_t> indices;
};

/// For each query, finds every row that differs from it in at most `max_distance` bits, in the
/// order of hamming_topk.
RangeResults hamming_range(const AnyConstView& queries, const AnyConstView& database,
                           int64_t max_distance, const RangeOptions& options = {},
                           const Context& context = {});

struct PairOptions {
  /// A search that finds more stops, and throws too_large.
  int64_t max_results = default_max_results;
};

struct PairResults {
  std::vector<int64_t> first, second;
  std::vector<int32_t> distances;
};

/// Finds every pair of rows that differ in at most `max_distance` bits. Each comes once, with
/// first < second, in ascending order of `first` and then of `second`.
PairResults hamming_pairs(const AnyConstView& database, int64_t max_distance,
                          const PairOptions& options = {}, const Context& context = {});

struct RescoreOptions {
  /// [N]. The score of row i is row_scale[i] * product + row_bias[i].
  std::optional<View<const float, 1>> row_scale = std::nullopt, row_bias = std::nullopt;
};

/// The shape of both outputs of rescore: [Q, k], or [k] for a query of one axis. Throws if the
/// operands do not fit together.
Shape rescore_shape(const AnyConstView& queries, const AnyConstView& rows,
                    const AnyConstView& candidates, int64_t k);

/// For each query, finds the k candidates whose rows have the largest inner product with it.
///
/// `queries` is float32, [Q, D] or [D]. `candidates` is int64 or int32, [Q, C] or [C], and holds
/// indices of `rows`; no_index and repeats are skipped. Only those rows are read. `rows` is
///  - values: [N, D] of int8 or of any float type; or
///  - signs, which count as +1 and -1: [N, ceil(D / 8)] bytes from pack_bytes, or
///    [N, ceil(D / 32)] words from pack_bits.
///
/// A score is computed in double precision and rounded once. `scores` is float32 and descends, with
/// NaN last; `indices` is int64, and ascends among equal scores. Places that no candidate fills
/// hold minus infinity and no_index.
void rescore(const AnyConstView& queries, const AnyConstView& rows, const AnyConstView& candidates,
             int64_t k, const AnyView& scores, const AnyView& indices,
             const RescoreOptions& options = {}, const Context& context = {});

struct PackBytesOptions {
  /// The bit is x >= 0 if set, else x > 0. Either way -0 counts as 0, and NaN gives 0.
  bool zero_is_positive = false;
};

/// The shape of the output of pack_bytes.
Shape pack_bytes_shape(const Shape& x);

/// Encodes signs along the last axis as numpy.packbits does: element j is bit j % 8, counted from
/// the most significant, of byte j / 8, and spare bits are 0. `x` has any real type. `out` is
/// uint8, or int8 to hold each byte minus 128, as sentence-transformers does.
void pack_bytes(const AnyConstView& x, const AnyView& out, const PackBytesOptions& options = {},
                const Context& context = {});

}  // namespace sylvite
