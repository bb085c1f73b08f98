#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sylvite/hamming.h"
#include "tests/cases/case.h"
#include "tests/cases/guarded_array.h"
#include "tests/reference/hamming.h"

namespace sylvite::cases {

enum class SearchRows : uint8_t {
  random,
  duplicated,   ///< Copies of seven rows.
  opposite,     ///< Every bit differs from every query's, which fills the counters.
  worst_first,  ///< The distance falls steadily from the whole length to 0.
  best_first,
  near_copies,  ///< A quarter of the rows and half the queries differ from a row in up to 7 bits.
};

struct SearchSpec {
  int64_t queries, rows;
  int64_t length;  ///< In elements of `type`.
  int64_t k;       ///< For a RangeCase or a PairsCase, the distance.
  Type type = type_of<uint8_t>;
  SearchRows contents = SearchRows::random;
  /// If set, a mask allows about this share of the rows, with runs of all and of none.
  std::optional<float> allowed = std::nullopt;
  Placement placement = Placement::at_start;
  uint64_t seed = 0;
  bool mask_per_query = false;
};

std::string to_string(const SearchSpec& spec);

/// The inputs of any search.
class CodesCase : public Case {
 public:
  explicit CodesCase(const SearchSpec& spec);

  [[nodiscard]] double work() const override;

 protected:
  template <class Options>
  [[nodiscard]] Options with_mask() const;
  /// The reference's distances from one of `codes` to the allowed rows from `first` on.
  [[nodiscard]] std::vector<reference::Neighbour> neighbours(const GuardedArray& codes, int64_t m,
                                                             int64_t first = 0) const;
  /// Of a huge search, only one query in this many is compared.
  [[nodiscard]] int64_t checked_step() const { return 1 + static_cast<int64_t>(work() / 0x1p29); }

  SearchSpec spec_;
  GuardedArray queries_, database_, masks_;
};

class SearchCase : public CodesCase {
 public:
  explicit SearchCase(const SearchSpec& spec);

  void run(const Context& context) override;
  [[nodiscard]] std::string check(const Context& context) override;

 private:
  GuardedArray distances_, indices_;
};

class RangeCase : public CodesCase {
 public:
  using CodesCase::CodesCase;

  void run(const Context& context) override;
  [[nodiscard]] std::string check(const Context& context) override;

 private:
  RangeResults found_;
};

/// It has no use for queries or a mask.
class PairsCase : public CodesCase {
 public:
  using CodesCase::CodesCase;

  void run(const Context& context) override;
  [[nodiscard]] std::string check(const Context& context) override;
  [[nodiscard]] double work() const override;

 private:
  PairResults found_;
};

struct RescoreSpec {
  int64_t queries, rows, length, candidates, k;
  Type type = type_of<float>;  ///< That of the rows.
  bool holds_signs = false;
  bool scaled = false, biased = false;
  Type index_type = type_of<int64_t>;
  bool all_finite = true;  ///< Otherwise some rows of floats hold a NaN or an infinity.
  Placement placement = Placement::at_start;
  uint64_t seed = 0;

  [[nodiscard]] int64_t row_length() const {
    return holds_signs ? (length - 1 + 8 * type.bytes) / (8 * type.bytes) : length;
  }
};

/// The products sum exactly in double precision, in any order, but not in single. Some rows are
/// equal, some candidates are repeats or no_index, and spare bits are random.
class RescoreCase : public Case {
 public:
  explicit RescoreCase(const RescoreSpec& spec);

  void run(const Context& context) override;
  [[nodiscard]] std::string check(const Context& context) override;
  [[nodiscard]] double work() const override;

 private:
  [[nodiscard]] double value(int64_t row, int64_t j) const;
  [[nodiscard]] float score(int64_t query, int64_t row) const;

  RescoreSpec spec_;
  GuardedArray queries_, rows_, candidates_, scale_, bias_, scores_, indices_;
};

struct PackBytesSpec {
  Shape shape;
  Type out_type = type_of<uint8_t>;
  PackBytesOptions options = {};
  Placement placement = Placement::at_start;
};

/// The input is floats, some of them zeros and NaNs.
class PackBytesCase : public Case {
 public:
  explicit PackBytesCase(const PackBytesSpec& spec);

  void run(const Context& context) override;
  [[nodiscard]] std::string check(const Context& context) override;
  [[nodiscard]] double work() const override;

 private:
  PackBytesSpec spec_;
  GuardedArray x_, out_;
};

}  // namespace sylvite::cases
