#pragma once

#include <array>
#include <complex>
#include <cstdint>
#include <string>

#include "tests/cases/case.h"
#include "tests/cases/guarded_array.h"

namespace sylvite::cases {

inline constexpr std::array one_type_of_each_size = {type_of<int8_t>, type_of<Float16>,
                                                     type_of<float>, type_of<double>,
                                                     type_of<std::complex<double>>};

struct PermuteSpec {
  Shape shape;  ///< Of the input.
  Shape axes;
  Type type = type_of<float>;
  Placement in_placement = Placement::at_start, out_placement = Placement::at_start;
  /// The input's last axis takes every such element of its array; from the end, if negative.
  int64_t step = 1;
};

std::string to_string(const PermuteSpec& spec);

/// The input is random bit patterns.
class PermuteCase : public Case {
 public:
  explicit PermuteCase(const PermuteSpec& spec);

  void run(const Context& context) override;
  [[nodiscard]] std::string check(const Context& context) override;
  [[nodiscard]] double work() const override;

 private:
  PermuteSpec spec_;
  GuardedArray storage_, out_;
  AnyConstView x_;
};

}  // namespace sylvite::cases
