// What tests and benchmarks share: one call of an operator, with its inputs and its check.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>

#include "sylvite/context.h"

namespace sylvite::cases {

class Case {
 public:
  Case() = default;
  Case(const Case&) = delete;
  Case& operator=(const Case&) = delete;
  virtual ~Case() = default;

  /// Calls the operator and nothing else, so that it can be timed.
  virtual void run(const Context& context) = 0;

  /// Calls the operator once and compares with the reference. Returns the first difference, if any.
  [[nodiscard]] virtual std::string check(const Context& context) = 0;

  /// The multiply-adds of one call, or its bytes if it only moves data.
  [[nodiscard]] virtual double work() const = 0;
};

/// For example "3x4x5".
inline std::string shape_name(std::initializer_list<int64_t> sizes) {
  std::string name;
  for (const int64_t size : sizes) {
    name += name.empty() ? "" : "x";
    name += std::to_string(size);
  }
  return name;
}

/// SplitMix64, which is quick under emulation and the same with every standard library.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t operator()() {
    uint64_t z = state_ += 0x9E37'79B9'7F4A'7C15;
    z = (z ^ (z >> 30)) * 0xBF58'476D'1CE4'E5B9;
    z = (z ^ (z >> 27)) * 0x94D0'49BB'1331'11EB;
    return z ^ (z >> 31);
  }

  /// Both ends are included.
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>((*this)() % static_cast<uint64_t>(high - low + 1));
  }

  float between_floats(float low, float high) {
    return low + (high - low) * static_cast<float>((*this)() >> 40) * 0x1p-24F;
  }

 private:
  uint64_t state_;
};

}  // namespace sylvite::cases
