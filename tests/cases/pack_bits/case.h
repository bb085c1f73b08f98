#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "sylvite/pack_bits.h"
#include "tests/cases/case.h"
#include "tests/cases/guarded_array.h"

namespace sylvite::cases {

inline constexpr std::array one_real_type_of_each_size = {type_of<int8_t>, type_of<Float16>,
                                                          type_of<float>, type_of<double>};

struct PackSpec {
  Shape shape;
  Type type = type_of<float>;
  PackOptions options = {};
  Placement placement = Placement::at_start;
  uint64_t seed = 0;
};

std::string to_string(const PackSpec& spec);

/// The input is random bit patterns, a quarter of them zeros, infinities, NaNs and their
/// neighbours.
class PackBitsCase : public Case {
 public:
  explicit PackBitsCase(const PackSpec& spec);

  void run(const Context& context) override;
  [[nodiscard]] std::string check(const Context& context) override;
  [[nodiscard]] double work() const override;

 private:
  PackSpec spec_;
  GuardedArray x_, out_;
};

/// The spec's shape is that of the output, and its type is not used.
class UnpackBitsCase : public Case {
 public:
  explicit UnpackBitsCase(const PackSpec& spec);

  void run(const Context& context) override;
  [[nodiscard]] std::string check(const Context& context) override;
  [[nodiscard]] double work() const override;

 private:
  PackSpec spec_;
  GuardedArray bits_, out_;
};

}  // namespace sylvite::cases
