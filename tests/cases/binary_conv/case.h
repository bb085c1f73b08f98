#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "sylvite/binary_conv.h"
#include "tests/cases/case.h"
#include "tests/cases/guarded_array.h"

namespace sylvite::cases {

enum class ConvOutput : uint8_t { i32, f32, bits };
enum class ConvResidual : uint8_t { none, separate, in_place };

inline constexpr std::array all_conv_outputs = {ConvOutput::i32, ConvOutput::f32, ConvOutput::bits};

struct BinaryConvSpec {
  int64_t images = 1;
  Size2d image = 1;
  int64_t channels = 1, outputs = 1;
  Size2d kernel = 1;
  BinaryConvOptions options = {};
  ConvOutput output = ConvOutput::i32;
  Size2d pool = 1;  ///< For bits.
  bool scale = true, bias = true, flip = true;
  ConvResidual residual = ConvResidual::none;  ///< For f32.
  bool opposite = false;  ///< Images of +1 and filters of -1, which fill the counters.
  Placement placement = Placement::at_start;
  uint64_t seed = 0;
};

std::string to_string(const BinaryConvSpec& spec);

/// A small layer with every choice taken from the seed.
BinaryConvSpec random_binary_conv_spec(uint64_t seed);

/// Spare bits of the inputs are random, or else opposite too.
class BinaryConvCase : public Case {
 public:
  explicit BinaryConvCase(const BinaryConvSpec& spec);

  void run(const Context& context) override;
  /// Of a layer above 2^24 multiply-adds, only an even spread of pixels is compared.
  [[nodiscard]] std::string check(const Context& context) override;
  [[nodiscard]] double work() const override;

 private:
  [[nodiscard]] int32_t pooled_dot(const Shape& pixel, int64_t o) const;
  [[nodiscard]] bool matches(const Shape& pixel, int64_t o) const;

  BinaryConvSpec spec_;
  GuardedArray x_, weights_, scale_, bias_, thresholds_, flip_, out_, residual_;
  std::optional<BinaryFilters> filters_;
  bool may_join_groups_ = true;
};

struct BitPoolSpec {
  int64_t images = 1;
  Size2d image = 1;
  int64_t words = 1;
  Window window = {};
  bool flip = false;
  Placement placement = Placement::at_start;
};

/// A bit is set with a chance of 1 in 8, or 7 in 8 where it is flipped, so that results vary.
class BitPoolCase : public Case {
 public:
  explicit BitPoolCase(const BitPoolSpec& spec);

  void run(const Context& context) override;
  [[nodiscard]] std::string check(const Context& context) override;
  [[nodiscard]] double work() const override;

 private:
  BitPoolSpec spec_;
  GuardedArray x_, flip_, out_;
};

}  // namespace sylvite::cases
