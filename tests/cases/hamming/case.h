#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "sylvite/hamming.h"
#include "tests/cases/case.h"
#include "tests/cases/guarded_array.h"

namespace sylvite::cases {

enum class SearchRows : uint8_t {
  random,
  duplicated,   ///< Copies of seven rows.
  opposite,     ///< Every bit differs from every query's, which fills the counters.
  worst_first,  ///< The distance falls steadily from the whole length to 0.
  best_first,
};

struct SearchSpec {
  int64_t queries, rows;
  int64_t length;  ///< In elements of `type`.
  int64_t k;
  Type type = type_of<uint8_t>;
  SearchRows contents = SearchRows::random;
  /// If set, a mask allows about this share of the rows, with runs of all and of none.
  std::optional<float> allowed = std::nullopt;
  Placement placement = Placement::at_start;
  uint64_t seed = 0;
};

std::string to_string(const SearchSpec& spec);

class SearchCase : public Case {
 public:
  explicit SearchCase(const SearchSpec& spec);

  void run(const Context& context) override;
  [[nodiscard]] std::string check(const Context& context) override;
  [[nodiscard]] double work() const override;

 private:
  SearchSpec spec_;
  GuardedArray queries_, database_, mask_, distances_, indices_;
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
