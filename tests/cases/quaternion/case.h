#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "sylvite/quaternion.h"
#include "tests/cases/case.h"
#include "tests/cases/guarded_array.h"

namespace sylvite::cases {

enum class QuaternionOperator : uint8_t {
  conv,
  conv_input_grad,
  transposed,
  transposed_input_grad,
  weight_grad,
  transposed_weight_grad,
};

inline constexpr std::array all_quaternion_operators = {
    QuaternionOperator::conv,        QuaternionOperator::conv_input_grad,
    QuaternionOperator::transposed,  QuaternionOperator::transposed_input_grad,
    QuaternionOperator::weight_grad, QuaternionOperator::transposed_weight_grad};

/// Ramps are TensorShader's test data: one input counts up in steps of 0.001, the other down.
/// With `one_infinity`, each input is random but for one float; with the next, only y is.
/// With `one_giant`, that float is finite but dwarfs the others.
enum class QuaternionData : uint8_t { random, ramps, one_infinity, infinity_in_y, one_giant };

/// The sizes are those of x. Channels count quaternions.
struct QuaternionSpec {
  int64_t images = 1, height = 1, width = 1, in_channels = 1, out_channels = 1;
  Size2d kernel = 1;
  QuaternionOptions options = {};
  QuaternionOperator op = QuaternionOperator::weight_grad;
  QuaternionData data = QuaternionData::random;
  Placement placement = Placement::at_start;
  uint64_t seed = 0;

  [[nodiscard]] Shape x_shape() const { return {images, height, width, in_channels, 4}; }
  [[nodiscard]] Shape y_shape() const;
  [[nodiscard]] Shape w_shape() const {
    return {kernel.y, kernel.x, out_channels, in_channels / options.groups, 4};
  }
  /// Eight for each product of quaternions.
  [[nodiscard]] double multiply_adds() const;
};

std::string to_string(const QuaternionSpec& spec);

/// Any window, stride and padding, on images and channels up to these sizes.
QuaternionSpec random_quaternion_layer(Random& random, int64_t max_size, int64_t max_channels);

/// Small layers with any dilation, groups and padding mode. They take turns through the operators,
/// sides, precisions and placements.
std::vector<QuaternionSpec> random_general_quaternion_layers(int64_t count);

/// Both operators that compute x, on both sides, from a y with fewer pixels than the kernel.
std::vector<QuaternionSpec> small_transposed_images();

/// Both operators that compute x, with an infinity in each input.
std::vector<QuaternionSpec> transposed_infinities();

/// The ramps on which TensorShader tests its weight gradient: all 11664 with SYLVITE_FULL_TESTS,
/// and otherwise every 29th.
std::vector<QuaternionSpec> tensorshader_grid();

class QuaternionCase : public Case {
 public:
  explicit QuaternionCase(const QuaternionSpec& spec);

  void run(const Context& context) override;
  /// Double sums must meet TensorShader's tolerance, and both kinds their documented bounds. Above
  /// 2^23 products of quaternions, only an even sample of the outputs is compared.
  [[nodiscard]] std::string check(const Context& context) override;
  [[nodiscard]] double work() const override { return spec_.multiply_adds(); }

  [[nodiscard]] GuardedArray& output();

 private:
  QuaternionSpec spec_;
  GuardedArray x_, y_, w_;
};

}  // namespace sylvite::cases
