// The sweep through C++. benchmarks/sweep/shapes.py draws the shapes, and sends a line for each,
// such as "binary_gemm kind=tiny m=6 n=4 depth=396 weights=packed".
#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "benchmarks/contest.h"
#include "sylvite/window.h"
#include "tests/cases/guarded_array.h"

namespace sylvite::benchmarks {

class Sizes {
 public:
  explicit Sizes(const std::string& text);

  int64_t operator[](const std::string& name) const { return std::stoll(text(name)); }
  [[nodiscard]] const std::string& text(const std::string& name) const { return values_.at(name); }
  /// Also false if there is no such name.
  [[nodiscard]] bool is(const std::string& name, std::string_view value) const;

  [[nodiscard]] bool strided() const { return is("kind", "strided"); }
  [[nodiscard]] cases::Placement placement() const;
  [[nodiscard]] Type type() const;
  [[nodiscard]] Window window() const;
  /// [N, H, W, C]
  [[nodiscard]] Shape images() const;
  /// The windows on all the images.
  [[nodiscard]] int64_t positions() const;

 private:
  std::map<std::string, std::string> values_;
};

/// What to time on one shape.
struct Field {
  MakeCase make_case;
  std::vector<Rival> limits;
  std::vector<Rival> peers = {};  ///< On OpenMP's threads.
};

/// An operator in the sweep: `const Swept swept("name", [](const Sizes& s) { return Field{}; });`
struct Swept {
  Swept(const std::string& name, std::function<Field(const Sizes&)> enter);
};

/// Registers a contest for each line, with sylvite and its peers on one thread and on two. Lines
/// of unknown operators are skipped.
void add_sweep(std::istream& lines);

/// Prints, before each line, how far one call on two threads raises the peak of resident memory,
/// in bytes. Its inputs and outputs are resident beforehand.
void print_working_memory(std::istream& lines, std::ostream& out);

int64_t elements(const Shape& shape);

}  // namespace sylvite::benchmarks
