#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "sylvite/binary_gemm.h"
#include "tests/cases/case.h"
#include "tests/cases/guarded_array.h"

namespace sylvite::cases {

enum class WeightForm : uint8_t { packed, plain, transposed, packed_from_transposed };
enum class GemmOutput : uint8_t { i32, f32, q8_8 };
/// Opposite operands differ in every bit, which fills the counters.
enum class GemmBits : uint8_t { random, opposite, equal };

inline constexpr std::array all_weight_forms = {WeightForm::packed, WeightForm::plain,
                                                WeightForm::transposed,
                                                WeightForm::packed_from_transposed};
inline constexpr std::array all_gemm_outputs = {GemmOutput::i32, GemmOutput::f32, GemmOutput::q8_8};

struct GemmSpec {
  int64_t m = 1, n = 1, depth = 1;
  WeightForm weights = WeightForm::packed;
  GemmOutput output = GemmOutput::i32;
  bool row_scale = true, column_scale = true, bias = true, accumulate = false;  // For f32.
  GemmBits bits = GemmBits::random;
  Placement placement = Placement::at_start;
  uint64_t seed = 0;
};

std::string to_string(const GemmSpec& spec);

/// Takes the other choices from the seed.
GemmSpec random_gemm_spec(int64_t m, int64_t n, int64_t depth, GemmOutput output, uint64_t seed);

/// The bits past the depth are always random.
class BinaryGemmCase : public Case {
 public:
  explicit BinaryGemmCase(const GemmSpec& spec);

  void run(const Context& context) override;
  /// Of a product above 2^29 multiply-adds, only an even grid of outputs is compared.
  [[nodiscard]] std::string check(const Context& context) override;
  [[nodiscard]] double work() const override;

 private:
  [[nodiscard]] bool b_is_transposed() const;
  [[nodiscard]] Weights unpacked_b(const Context& context) const;
  [[nodiscard]] bool matches(int64_t m, int64_t n, int32_t dot) const;

  GemmSpec spec_;
  GuardedArray a_, b_, row_scale_, column_scale_, bias_, out_;
  std::optional<PackedWeights> packed_;
};

}  // namespace sylvite::cases
