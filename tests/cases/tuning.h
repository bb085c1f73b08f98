// What an operator offers the tuner: shapes, written as for `--shape`, and the cases that they
// name.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sylvite/view.h"
#include "tests/cases/case.h"
#include "tests/cases/guarded_array.h"

namespace sylvite::cases {

/// Sizes, then any options: "1x56x56x64,k=3,layout=nchw". Each reader throws
/// std::invalid_argument for text that does not fit.
class ShapeText {
 public:
  explicit ShapeText(std::string_view text);

  /// There must be `count` of them.
  [[nodiscard]] Shape sizes(int count) const;
  [[nodiscard]] const Shape& sizes() const { return sizes_; }

  [[nodiscard]] int64_t number(const std::string& key, int64_t absent);
  [[nodiscard]] std::string text(const std::string& key, const std::string& absent);

  /// The first is the default.
  template <class T>
  [[nodiscard]] T choice(const std::string& key,
                         const std::vector<std::pair<std::string, T>>& choices) {
    std::vector<std::string> names;
    names.reserve(choices.size());
    for (const auto& [name, value] : choices) {
      names.push_back(name);
    }
    return choices[index_among(key, names)].second;
  }

  /// Throws if the text has an option that no reader asked for.
  void check_all_read() const;

 private:
  size_t index_among(const std::string& key, const std::vector<std::string>& names);

  Shape sizes_;
  std::map<std::string, std::string> unread_;
};

/// The best that the machine can do for one unit of Case::work().
struct Limit {
  enum Kind : uint8_t { none, read, copy, popcount, multiply_add };

  Kind kind = none;
  double per_work = 1;  ///< Bytes, bit products or float multiply-adds.
};

/// The tuner leaves out the shapes whose calls do not reach the variant, so lists may be shared.
struct TuningSuite {
  std::string syntax;  ///< Shown when a shape is refused.
  /// Three to five shapes that users bring, with calls of at most a few milliseconds.
  std::vector<std::string> search;
  /// As many others, on which a winner must also gain.
  std::vector<std::string> held_out;
  /// Sizes around the edge of every tile that the choices allow, and inputs that fill the counters.
  /// Each candidate is checked on all of them, in every placement, so they must be small.
  std::vector<std::string> edges;
  Limit limit;
  std::function<std::unique_ptr<Case>(ShapeText& shape, Placement placement)> make_case;
};

struct TunedVariant {
  std::string_view kernel, shape_class;
  bool on_gpu = false;

  /// Whether the kernel's name has this in it.
  [[nodiscard]] bool has(std::string_view part) const {
    return kernel.find(part) != std::string_view::npos;
  }

  /// A type with the number of bits that the kernel's name has in it, or else float.
  [[nodiscard]] Type sized_type() const {
    if (has("64")) {
      return type_of<double>;
    }
    if (has("16")) {
      return type_of<Float16>;
    }
    return has("8") ? type_of<int8_t> : type_of<float>;
  }
};

/// Each tests/cases/<operator>_tuning.cpp defines one of these.
class TuningSuites {
 public:
  using Make = TuningSuite (*)(const TunedVariant&);

  TuningSuites(std::string_view operator_name, Make make);

  /// Throws std::invalid_argument if the operator has none.
  static TuningSuite find(std::string_view operator_name, const TunedVariant& variant);

 private:
  std::string_view operator_name_;
  Make make_;
  const TuningSuites* next_;
};

}  // namespace sylvite::cases
